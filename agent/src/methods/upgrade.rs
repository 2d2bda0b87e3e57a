//! What a join method must provide to upgrade a node.
//!
//! A method only says what to save and how to install. The kind `upgrade` runs that under a
//! rollback, which is the same for every method.

use futures::future::BoxFuture;
use muster_messages::check::Check;
use muster_messages::cluster_op::Survey;
use muster_messages::job::UpgradeSettings;
use muster_messages::value::NodeName;

use crate::host::{Facts, Remote, Script};
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim};

/// One method's part in the upgrade of one node.
pub(crate) trait UpgradeMethod: Send + Sync {
    /// Returns the method's own version within a Node's `kubeletVersion`.
    fn version<'a>(&self, kubelet_version: &'a str) -> &'a str;

    /// Checks the node, and changes nothing.
    fn assess<'a>(&'a mut self, node: UpgradeNode<'a>) -> BoxFuture<'a, Result<Forecast, Abort>>;

    /// Puts the new software on the host, without using it yet. It is quick when repeated.
    ///
    /// It follows an [`Self::assess`] whose checks have passed.
    fn stage<'a>(&'a mut self, node: UpgradeNode<'a>) -> BoxFuture<'a, Result<Staged, Abort>>;

    /// Returns a script that deletes what [`Self::stage`] has put on the host.
    fn discard(&self) -> Option<Script> {
        None
    }
}

/// A node that is to be upgraded.
pub(crate) struct UpgradeNode<'a> {
    pub(crate) site: &'a Site,
    pub(crate) claim: &'a Claim,
    pub(crate) host: &'a mut Remote,
    pub(crate) name: &'a NodeName,
    pub(crate) facts: &'a Facts,
    pub(crate) survey: &'a Survey,
    pub(crate) settings: &'a UpgradeSettings,
    /// The version that it runs, such as `v1.33.4`.
    pub(crate) from: &'a str,
    /// The version to upgrade to. It differs from `from`.
    pub(crate) to: &'a str,
}

/// Whether a node can be upgraded, and how.
#[derive(Default)]
pub(crate) struct Forecast {
    pub(crate) checks: Vec<Check>,
    /// What the upgrade would do before the drain, for a dry run.
    pub(crate) download_steps: Vec<String>,
    /// What it would do after the drain.
    pub(crate) steps: Vec<String>,
}

/// An upgrade whose software is on the host.
pub(crate) struct Staged {
    /// The checks that need the new software.
    pub(crate) checks: Vec<Check>,
    pub(crate) change: Change,
}

/// How to replace a node's software, and how to undo that.
///
/// Each script runs in its own `sh -e`, under the host's lock. It may keep files in the directories
/// `$staged` and `$saved`, which are deleted after a confirmation or a rollback.
pub(crate) struct Change {
    /// The files and links that a rollback puts back. It deletes those that did not exist.
    pub(crate) files: Vec<String>,
    /// Whether the service must be stopped while they are copied, as for a database.
    pub(crate) stop_to_save: bool,
    /// Installs the new version and starts it. If it fails, the host rolls back at once.
    pub(crate) apply: Script,
    /// Undoes what [`Self::files`] does not cover, with no network.
    ///
    /// It must be safe to repeat, and must work wherever [`Self::apply`] was interrupted.
    pub(crate) restore: Option<Script>,
}
