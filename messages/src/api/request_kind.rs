//! The names of the API's requests.

use serde::Serialize;

use super::event::Action;
use crate::value::display_as_serialized;

/// A request that the coordinator serves. Its name is the last token of its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestKind {
    /// Stores a job, and returns its id.
    Submit,
    /// Returns a job with a page of its tasks.
    Status,
    /// Returns a page of a job's events.
    Watch,
    /// Returns the encrypted user-data of a `Render` job.
    Userdata,
    /// Returns a page of the output of an `Exec` job.
    Output,
    /// Returns the key to which a client encrypts the command of an `Exec` job.
    Sealkey,
    /// Pauses a job.
    Pause,
    /// Resumes a paused job.
    Resume,
    /// Runs a job's failed tasks again.
    Retry,
    /// Cancels a job.
    Cancel,
    /// Lists the jobs.
    Jobs,
    /// Lists the agents.
    Agents,
    /// Lists the sites, with their health.
    Sites,
    /// Retires or restores some sites, or changes their settings.
    Site,
    /// Stores the sites that a deployment has enrolled.
    Register,
    /// Lists the host records.
    Hosts,
    /// Lists the keys to which secrets for each role are encrypted.
    Keys,
    /// Lists the messages that agents have refused.
    Refused,
    /// Gives a host record a new SSH key.
    Pin,
    /// Checks NATS, the agents and the clusters.
    Doctor,
    /// Lists a cluster's pending CSRs.
    Csrs,
    /// Lists a cluster's nodes.
    Nodes,
    /// Lists the clusters, and those that they manage.
    Clusters,
    /// Finds the sources of a `Logs` job.
    Sources,
    /// Stores manifests, or one part of a transfer.
    Upload,
    /// Returns one part of a transfer.
    Download,
    /// Returns a job as a job file, without its secrets.
    Settings,
    /// Returns the SSH host keys that are pinned to some hosts.
    Pins,
    /// Lists all pinned SSH host keys.
    Pinned,
    /// Deletes a pinned SSH host key.
    Unpin,
    /// Returns a node with its host record and its unfinished replacement.
    Replacement,
    /// Stores a node's replacement.
    Replacing,
    /// Forgets a node's replacement.
    Replaced,
    /// Does the same as `Doctor`, but makes no agent connect to an address that the caller chose.
    Health,
    /// Lists what is known of each node of a cluster, without reading any kubelet.
    Fleet,
    /// Returns a page of the audit log.
    Audit,
    /// Grants a session on one host, for `muster ssh` or `muster proxy`.
    Session,
}

impl RequestKind {
    /// Every request that this build knows.
    pub const ALL: &[Self] = &[
        Self::Submit,
        Self::Status,
        Self::Watch,
        Self::Userdata,
        Self::Output,
        Self::Sealkey,
        Self::Pause,
        Self::Resume,
        Self::Retry,
        Self::Cancel,
        Self::Jobs,
        Self::Agents,
        Self::Sites,
        Self::Site,
        Self::Register,
        Self::Hosts,
        Self::Keys,
        Self::Refused,
        Self::Pin,
        Self::Doctor,
        Self::Csrs,
        Self::Nodes,
        Self::Clusters,
        Self::Sources,
        Self::Upload,
        Self::Download,
        Self::Settings,
        Self::Pins,
        Self::Pinned,
        Self::Unpin,
        Self::Replacement,
        Self::Replacing,
        Self::Replaced,
        Self::Health,
        Self::Fleet,
        Self::Audit,
        Self::Session,
    ];

    /// Returns the request that asks for `action`.
    pub fn for_action(action: Action) -> Self {
        match action {
            Action::Pause => Self::Pause,
            Action::Resume => Self::Resume,
            Action::Retry => Self::Retry,
            Action::Cancel => Self::Cancel,
        }
    }

    /// Returns whether a subscriber may send the request: it changes no job, host or cluster.
    pub fn is_read_only(self) -> bool {
        matches!(
            self,
            Self::Status
                | Self::Watch
                | Self::Jobs
                | Self::Agents
                | Self::Sites
                | Self::Hosts
                | Self::Nodes
                | Self::Clusters
                | Self::Csrs
                | Self::Health
                | Self::Fleet
        )
    }
}

display_as_serialized!(RequestKind);
