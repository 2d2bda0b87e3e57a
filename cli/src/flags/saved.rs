//! The flags that an embedded command saves, so that `muster resume` needs none.

use muster_messages::task::QueueScope;
use serde::{Deserialize, Serialize};

use super::cluster::ClusterFlags;
use super::sources::SourceFlags;
use super::ssh::SshFlags;
use crate::error::{Error, Result, with_file};
use crate::state::StateDir;

/// How a job's command reached its cluster, its hosts and its artifacts.
///
/// It is stored as JSON, so the names of the flags' fields must not change.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SavedFlags {
    #[serde(rename = "place")]
    pub(crate) cluster: ClusterFlags,
    pub(crate) ssh: SshFlags,
    pub(crate) sources: SourceFlags,
}

impl SavedFlags {
    pub(crate) fn new(cluster: &ClusterFlags, ssh: &SshFlags, sources: &SourceFlags) -> Self {
        Self {
            cluster: cluster.to_absolute(),
            ssh: ssh.to_absolute(),
            sources: sources.to_absolute(),
        }
    }

    /// Reads the flags of the job in `scope`. Without a readable file, no flag is set.
    pub(crate) fn load(state: &StateDir, scope: &QueueScope) -> Result<Self> {
        let json = std::fs::read(state.scope_file(scope)?).unwrap_or_default();
        Ok(serde_json::from_slice(&json).unwrap_or_default())
    }

    pub(crate) fn save(&self, state: &StateDir, scope: &QueueScope) -> Result<()> {
        let path = state.scope_file(scope)?;
        // JSON has no form for a path that is not UTF-8. `resume` then needs its flags again.
        let json = serde_json::to_vec(self).unwrap_or_default();
        std::fs::write(&path, json).map_err(with_file(&path))
    }

    /// Replaces each saved flag that is given again.
    pub(crate) fn overridden_by(
        self,
        cluster: &ClusterFlags,
        ssh: &SshFlags,
        sources: &SourceFlags,
    ) -> Result<Self> {
        if let (Some(earlier), Some(user)) = (&self.ssh.user, &ssh.user)
            && earlier != user
        {
            return Err(Error::bad_input(format!(
                "the SSH user {earlier} is part of the job and can't be changed; cancel the \
                 job, and run its original command with --user {user}"
            )));
        }

        Ok(Self::new(
            &cluster.or(self.cluster),
            &ssh.clone().or(self.ssh),
            &sources.clone().or(self.sources),
        ))
    }
}
