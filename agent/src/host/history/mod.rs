//! What Muster has done on a host, as recorded in `/var/lib/muster`.

use std::fmt;

use muster_messages::failure::Failure;
use muster_messages::job::Method;

use super::remote::Remote;
use super::script::{Reply, Script};

pub(super) const READ_SCRIPT: &str = include_str!("read.sh");
pub(super) const RECHECK_SCRIPT: &str = include_str!("recheck.sh");

/// The first word of the marker that a reset leaves.
const RESET_MARKER: &str = "left";

/// What Muster's own files on a host say.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// The text of the marker file, or an empty string.
    pub(crate) marker: String,
    /// Whether the host has registered a Node since the marker was written, by whatever means.
    pub(crate) was_member: bool,
    /// The id of an upgrade that is neither confirmed nor rolled back. It starts with a run id.
    pub(crate) unconfirmed_upgrade: Option<String>,
}

impl History {
    pub(super) fn read(reply: &Reply) -> Self {
        Self {
            marker: reply.text("marker"),
            was_member: reply.has("was_member"),
            unconfirmed_upgrade: reply.get("unconfirmed_upgrade").map(str::to_owned),
        }
    }

    /// Returns the join that Muster started here, unless the host has been a node since.
    ///
    /// Only the leftovers of such a join are Muster's to clear.
    pub(crate) fn unfinished_join(&self) -> Option<JoinMarker> {
        if self.was_member {
            return None;
        }
        JoinMarker::parse(&self.marker)
    }

    /// Returns whether Muster has reset the host, and has not joined it since.
    pub(crate) fn was_reset(&self) -> bool {
        self.marker.starts_with(RESET_MARKER)
    }
}

/// Says which attempt started a join on a host. It is on the disk before the join starts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JoinMarker {
    pub(crate) cluster_uid: String,
    pub(crate) attempt: String,
    pub(crate) method: Method,
}

impl JoinMarker {
    fn parse(text: &str) -> Option<Self> {
        let field = |key: &str| {
            text.split_whitespace()
                .find_map(|pair| pair.strip_prefix(key))
        };
        Some(Self {
            cluster_uid: field("cluster=")?.into(),
            attempt: field("attempt=")?.into(),
            method: field("method=")?.parse().ok()?,
        })
    }
}

impl fmt::Display for JoinMarker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cluster={} attempt={} method={}",
            self.cluster_uid, self.attempt, self.method
        )
    }
}

impl Remote {
    /// Records that the host's Node has been Ready. After that, no join clears anything on it.
    pub(crate) async fn mark_ready(&mut self) -> Result<(), Failure> {
        let script = Script::new("mark the host as joined", include_str!("mark_ready.sh"));
        self.run(&script).await?;
        Ok(())
    }
}
