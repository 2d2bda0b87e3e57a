//! What an agent supports, so that it is never sent a task that it would misread.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::check::{self, Waiver};

/// The name of a kind of job, a setting or a waiver that an agent may or may not support.
///
/// Agents announce their features with each heartbeat. A task waits until the agents that it needs
/// have all of [`Job::required_features`](super::Job::required_features).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Feature(String);

/// The features of the first release, whose agents announce none. This list never changes.
const FIRST_RELEASE: [&str; 8] = [
    "Join", "Leave", "Monitor", "Render", "Nodes", "Apply", "Logs", "HostKeys",
];

/// The settings that were added after their kind, each as `KIND.FIELD`.
///
/// [`JobSpec::newer_settings`](super::JobSpec::newer_settings) returns those that a job uses.
pub(super) const NEWER_SETTINGS: &[&str] = &[
    "Join.defaults.ignorePreflightErrors",
    "Join.defaults.kubeletArgs",
    "Join.defaults.nodeIp",
    "Join.hosts.ignorePreflightErrors",
    "Join.hosts.kubeletArgs",
    "Join.hosts.nodeIp",
    "Join.keadm.noMqtt",
    "Join.kubernetesBinaries",
    "Join.kubernetesFrom",
    "Join.sealedSettings",
    "Monitor.machines.labels",
    "Render.ignorePreflightErrors",
    "Render.keadm.noMqtt",
    "Render.kubeletArgs",
    "Render.machines.ignorePreflightErrors",
    "Render.machines.kubeletArgs",
    "Render.machines.nodeIp",
    "Render.sealedSettings",
];

/// The Secret with a workload cluster's user-data is stored in that cluster's manager.
pub(super) const SECRET_IN_MANAGER: &str = "render.secret_in_manager";

/// A join's labels that a kubelet may not set itself are set through the API.
pub(super) const LABELS_THROUGH_API: &str = "join.labels_through_api";

/// What a job can ask for with released fields, though an agent of the first release would not do it.
const NEWER_BEHAVIORS: &[&str] = &[LABELS_THROUGH_API, SECRET_IN_MANAGER];

impl Feature {
    /// Returns the features of an agent that announces none.
    pub fn of_first_release() -> BTreeSet<Self> {
        FIRST_RELEASE.into_iter().map(Self::named).collect()
    }

    /// Returns the features of this build that are not kinds of job: its newer settings and
    /// waivers.
    pub fn settings_and_waivers() -> BTreeSet<Self> {
        let settings = NEWER_SETTINGS
            .iter()
            .chain(NEWER_BEHAVIORS)
            .map(Self::named);
        let waivers = check::newer_waivable().iter().map(Self::waiver_named);
        settings.chain(waivers).collect()
    }

    /// Returns the feature of a site agent that measures its nodes, and of a cluster agent that
    /// takes those readings.
    pub fn site_stats() -> Self {
        Self::named("stats.from_site")
    }

    /// Returns the feature of a site agent that relays `muster ssh` and `muster proxy`.
    pub fn sessions() -> Self {
        Self::named("sessions")
    }

    /// Returns the feature that a waiver needs, or `None` if every agent can read the waiver.
    pub(super) fn for_waiver(waiver: &Waiver) -> Option<Self> {
        check::newer_waivable()
            .iter()
            .find(|code| code.to_string() == **waiver)
            .map(Self::waiver_named)
    }

    /// Returns a feature for each of the fields below `parent`, such as `Join.hosts`.
    pub(super) fn for_fields(
        parent: &str,
        fields: impl Iterator<Item = &'static str>,
    ) -> Vec<Self> {
        let fields: BTreeSet<_> = fields.collect();
        let feature = |field| Self(format!("{parent}.{field}"));
        fields.into_iter().map(feature).collect()
    }

    pub(super) fn named(name: impl fmt::Display) -> Self {
        Self(name.to_string())
    }

    fn waiver_named(code: impl fmt::Display) -> Self {
        Self(format!("waive.{code}"))
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
