//! What a host has recorded of one upgrade.

use crate::host::Reply;

/// How far an upgrade has come. The host keeps it as the name of a file, which it renames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// The rollback has never been armed, so nothing has been changed.
    Unarmed,
    /// The host may have the new version, and waits for a confirmation.
    Armed,
    Confirmed,
    /// The rollback has been decided, and has not ended.
    Restoring,
    Restored,
}

/// Why a host has rolled back without being asked by this run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    /// The old version could not be saved, or the new one could not be installed.
    Failed,
    Timeout,
    Reboot,
    /// An administrator ran the script on the host.
    Manual,
}

/// A host's record of an upgrade that has begun.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) phase: Phase,
    pub(crate) reason: Option<Reason>,
    /// The version that the node had before.
    pub(crate) from: String,
    /// The installation's exit status, if it has left one.
    pub(crate) status: Option<u32>,
    /// Whether the host has booted since the upgrade began.
    pub(crate) has_rebooted: bool,
    /// The last lines that the installation printed.
    pub(crate) output: Vec<String>,
    /// The service's journal, from the installation until the rollback.
    pub(crate) journal: Vec<String>,
}

impl Record {
    /// Parses the reply to `record.sh`. Returns `None` if the upgrade has not begun.
    pub(super) fn read(reply: &Reply) -> Option<Self> {
        if !reply.has("begun") {
            return None;
        }

        let phase = match reply.all("phase").last() {
            Some("armed") => Phase::Armed,
            Some("confirmed") => Phase::Confirmed,
            Some("restoring") => Phase::Restoring,
            Some("restored") => Phase::Restored,
            _ => Phase::Unarmed,
        };
        let reason = match reply.get("reason") {
            Some("failed") => Some(Reason::Failed),
            Some("timeout") => Some(Reason::Timeout),
            Some("reboot") => Some(Reason::Reboot),
            Some("manual") => Some(Reason::Manual),
            _ => None,
        };

        Some(Self {
            phase,
            reason,
            from: reply.text("from"),
            status: reply.text("status").parse().ok(),
            has_rebooted: reply.has("rebooted"),
            output: reply.list("output"),
            journal: reply.list("journal"),
        })
    }

    /// Returns whether the new version is installed, and the host has no cause to remove it.
    pub(crate) fn is_installed(&self) -> bool {
        match self.phase {
            Phase::Armed => self.status == Some(0) && !self.has_rebooted,
            Phase::Confirmed => true,
            Phase::Unarmed | Phase::Restoring | Phase::Restored => false,
        }
    }
}
