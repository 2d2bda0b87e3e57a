//! What the jobs that take a node out of service for a while have in common.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use super::is_default;
use super::node_target::{NodeTarget, NodeTargets};
use super::rules::{note_all, positions_of, read_targets, retain_at};
use super::spec::{Completion, Disruption, JobSpec, Placement, Policy, Sealed, SshSettings};
use super::step::Step;
use super::target::{Host, Target};
use crate::document::{Field, Fields, Problem};
use crate::host::Route;
use crate::value::ssh_access::SshAccess;
use crate::value::{Delay, NodeName, Period, ShellCommand, SiteName};

/// A server can spend several minutes in its firmware.
pub(super) const DEFAULT_REBOOT_TIMEOUT: Period = Period::minutes(10);

const MAX_CHECK_BYTES: usize = 4096;

/// A job that drains each of its nodes, changes it as `settings` say, verifies it and uncordons it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Maintenance<S> {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// What is done to each node.
    #[serde(flatten)]
    pub settings: S,
    /// How the nodes are drained and verified.
    #[serde(flatten)]
    pub maintenance: MaintenanceSettings,
    /// Settings for every node that lacks its own. They come before those in its host record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: SshAccess,
    /// The nodes to work on.
    #[schemars(length(min = 1))]
    pub nodes: Vec<NodeTarget>,
}

/// How the nodes of a [`Maintenance`] job are drained and verified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MaintenanceSettings {
    /// Leaves the Node schedulable and its pods in place, as suits a site with one node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_drain: bool,
    /// How long a node's pods have to go. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain_timeout: Option<Period>,
    /// How long a node has to become Ready again. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_timeout: Option<Period>,
    /// How long it must then stay Ready. The default is 30s, and 0 is allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Delay>,
    /// A shell command that must then succeed on the host, as root, within 5m. The CLI encrypts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<ShellCommand>,
    /// No node starts while this many of the cluster's nodes are out of service for any job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<NonZeroU16>,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
    /// The check, encrypted to each site's key. The CLI fills this in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed_settings: BTreeMap<SiteName, String>,
}

impl MaintenanceSettings {
    /// How long the check may run.
    pub const CHECK_TIMEOUT: Period = Period::minutes(5);

    /// Returns how long the drain of one node may take.
    pub fn drain_timeout(&self) -> Period {
        self.drain_timeout.unwrap_or(Period::minutes(5))
    }

    /// Returns how long a node has to become Ready.
    pub fn ready_timeout(&self) -> Period {
        self.ready_timeout.unwrap_or(Period::minutes(5))
    }

    /// Returns how long a node must stay Ready, unless it need not.
    pub fn soak(&self) -> Option<Period> {
        self.soak.map_or(Some(Period::seconds(30)), |soak| soak.0)
    }

    /// Returns whether the job has a check, encrypted or not.
    pub fn has_check(&self) -> bool {
        self.check.is_some() || !self.sealed_settings.is_empty()
    }

    /// Returns the longest time from a node's change until it has passed or failed.
    pub fn verification_limit(&self) -> Period {
        let check = self.has_check().then_some(Self::CHECK_TIMEOUT);
        let later_steps = self.soak().into_iter().chain(check);
        later_steps.fold(self.ready_timeout(), Period::saturating_add)
    }

    fn read_from(fields: &mut Fields<'_>) -> Self {
        Self {
            no_drain: fields.or_default("noDrain"),
            drain_timeout: fields.optional("drainTimeout"),
            ready_timeout: fields.optional("readyTimeout"),
            soak: fields.optional("soak"),
            check: fields.optional("check"),
            max_unavailable: fields.optional("maxUnavailable"),
            accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
            sealed_settings: fields.or_default("sealedSettings"),
        }
    }
}

/// What an agent needs to work on one node of a [`Maintenance`] job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MaintenanceOrder<S> {
    /// The node, with the job's defaults filled in.
    pub node: NodeTarget,
    /// What is done to it.
    pub settings: S,
    /// How it is drained and verified.
    pub maintenance: MaintenanceSettings,
    /// When the job was accepted. A Node that is newer is not the one that the user meant.
    pub since: Timestamp,
}

/// The settings of one kind of [`Maintenance`] job.
pub trait Change: Clone + Send + Sync {
    /// Returns the longest time that the change and undoing it may take on one node.
    fn time_limit(&self) -> Period;
}

impl<S> Maintenance<S> {
    /// Returns a job with the default drain and verification.
    pub fn new(settings: S, nodes: Vec<NodeTarget>) -> Self {
        Self {
            common: Common::default(),
            settings,
            maintenance: MaintenanceSettings::default(),
            defaults: SshAccess::default(),
            nodes,
        }
    }

    /// Reads all but the kind's own `settings`, which are `None` if they could not be read.
    pub(super) fn read_with(
        file: &Field<'_>,
        fields: &mut Fields<'_>,
        common: Common,
        settings: Option<S>,
    ) -> Option<Self> {
        let maintenance = MaintenanceSettings::read_from(fields);
        let defaults = fields.or_default("defaults");
        let nodes = read_targets(file, fields, "nodes")?;

        let job = Self {
            common,
            settings: settings?,
            maintenance,
            defaults,
            nodes: nodes.items,
        };
        note_all(file, job.problems_at(&nodes.positions));
        Some(job)
    }

    pub(super) fn order(&self, index: usize, accepted: Timestamp) -> Option<MaintenanceOrder<S>>
    where
        S: Clone,
    {
        let node = self.node_targets().get(index)?;
        let site = node.reach.site.clone();
        let site = site.unwrap_or_else(|| self.common.default_site());

        let mut maintenance = self.maintenance.clone();
        maintenance.sealed_settings.retain(|key, _| *key == site);
        Some(MaintenanceOrder {
            node,
            settings: self.settings.clone(),
            maintenance,
            since: accepted,
        })
    }

    fn problems_at(&self, positions: &[usize]) -> Vec<Problem> {
        let settings = &self.maintenance;
        let mut problems = self.node_targets().problems(positions);

        if settings.no_drain && settings.drain_timeout.is_some() {
            let fix = "the job does not drain; remove this";
            problems.push(Problem::new("drainTimeout", fix));
        }
        if settings.check.as_deref().unwrap_or_default().len() > MAX_CHECK_BYTES {
            let fix = "it must be at most 4 KiB; put a script on the hosts, and name that";
            problems.push(Problem::new("check", fix));
        }

        let sealed = &settings.sealed_settings;
        let lacks_copy = |target: &Target| !sealed.contains_key(&target.site);
        let targets = || self.node_targets().targets(&BTreeMap::new());
        if !sealed.is_empty() && targets().iter().any(lacks_copy) {
            let fix = "this has no entry for the site of at least one node; remove it, and put \
                       the command in check";
            problems.push(Problem::new("sealedSettings", fix));
        }
        problems
    }

    fn node_targets(&self) -> NodeTargets<'_> {
        NodeTargets {
            common: &self.common,
            defaults: &self.defaults,
            nodes: &self.nodes,
        }
    }
}

impl<S> Sealed for Maintenance<S> {}

impl<S: Change> JobSpec for Maintenance<S> {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }

    fn policy(&self) -> Policy {
        Policy {
            concurrency: DEFAULT_CONCURRENCY,
            timeout: DEFAULT_TIMEOUT,
            has_rollout: true,
            targets_nodes: true,
            takes_node_lease: true,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Done,
        }
    }

    fn disruption(&self) -> Option<Disruption> {
        let settings = &self.maintenance;
        let drain = (!settings.no_drain).then(|| settings.drain_timeout());
        let other_steps = drain.into_iter().chain([settings.verification_limit()]);

        Some(Disruption {
            duration: other_steps.fold(self.settings.time_limit(), Period::saturating_add),
            max_unavailable: settings.max_unavailable,
        })
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.nodes))
    }

    fn targets(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        self.node_targets().targets(recorded)
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.nodes, 0, is_kept);
    }

    fn placement(&self, _index: usize) -> Option<Placement> {
        Some(Placement::site_and_cluster(&self.common))
    }

    fn host(&self, index: usize, recorded: Option<&Route>) -> Option<Host> {
        self.node_targets().get(index)?.host(recorded, None)
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        let keys = self.nodes.iter_mut().map(|node| &mut node.host_key);
        Some(SshSettings {
            defaults: &mut self.defaults,
            accept_new_host_keys: &mut self.maintenance.accept_new_host_keys,
            host_keys: keys.enumerate().collect(),
        })
    }

    fn accepts_new_host_keys(&self) -> bool {
        self.maintenance.accept_new_host_keys
    }

    fn clear_generated_fields(&mut self) {
        self.maintenance.sealed_settings.clear();
    }
}
