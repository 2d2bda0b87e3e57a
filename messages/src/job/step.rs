//! The steps that a task goes through.

use serde::{Deserialize, Serialize};

use crate::value::display_as_serialized;

/// What a task is doing, or was doing when it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Step {
    /// Logging in to the host.
    Connect,
    /// Reading the host and the cluster, and running the checks.
    Check,
    /// Copying keadm or container images to the host.
    Upload,
    /// Installing and configuring what the host lacks.
    Install,
    /// Running `kubeadm join` or `keadm join`.
    Join,
    /// Waiting for the Node to become Ready.
    Verify,
    /// Cordoning the Node and evicting its pods.
    Drain,
    /// Stopping the kubelet or edgecore, and removing its credentials.
    Reset,
    /// Deleting the Node.
    Remove,
    /// Applying objects.
    Apply,
    /// Collecting logs.
    Collect,
    /// Running a user's command.
    Run = 12,
    /// Getting new software to the host, which does not use it yet.
    Download,
    /// Installing another version of the kubelet or edgecore, and waiting for the Node to be Ready.
    Upgrade,
    /// Rebooting the host, and waiting for the Node to be Ready.
    Reboot,
    /// Installing operating system updates, and waiting for the Node to be Ready.
    Patch,
    /// Watching that a changed node or agent keeps working, and running the user's check.
    Soak,
    /// Restoring the version that the node had before.
    Rollback,
    /// Making the Node schedulable again.
    Uncordon,
    /// Restarting an agent with a new binary or new credentials.
    Restart,
    /// A step that only a newer agent knows.
    #[serde(other)]
    Other = 11,
}

impl Step {
    /// Every step that this build knows, without [`Step::Other`].
    pub const ALL: &[Self] = &[
        Self::Connect,
        Self::Check,
        Self::Upload,
        Self::Install,
        Self::Join,
        Self::Verify,
        Self::Drain,
        Self::Reset,
        Self::Remove,
        Self::Apply,
        Self::Collect,
        Self::Run,
        Self::Download,
        Self::Upgrade,
        Self::Reboot,
        Self::Patch,
        Self::Soak,
        Self::Rollback,
        Self::Uncordon,
        Self::Restart,
    ];

    /// Returns whether the step changes the target in a way that must be finished or undone.
    ///
    /// A pause lets such a task go on, and a lost connection leaves its result unknown.
    /// [`Step::Upload`] writes files to the host, but stopping after it harms nothing. A step that
    /// this build does not know counts as a change, which is the safe assumption.
    pub fn changes_target(self) -> bool {
        match self {
            Self::Connect
            | Self::Check
            | Self::Upload
            | Self::Verify
            | Self::Collect
            | Self::Download => false,
            Self::Install
            | Self::Join
            | Self::Drain
            | Self::Reset
            | Self::Remove
            | Self::Apply
            | Self::Run
            | Self::Upgrade
            | Self::Reboot
            | Self::Patch
            | Self::Soak
            | Self::Rollback
            | Self::Uncordon
            | Self::Restart
            | Self::Other => true,
        }
    }
}

display_as_serialized!(Step);
