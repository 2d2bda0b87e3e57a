//! The questions that every kind of job must answer.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;

use super::common::Common;
use super::feature::Feature;
use super::step::Step;
use super::target::{Host, Target};
use crate::document::Problem;
use crate::failure::Code;
use crate::host::Route;
use crate::value::ids::Role;
use crate::value::ssh_access::SshAccess;
use crate::value::{
    ClusterName, HostKey, Managed, NodeName, Period, SiteName, TransferId, WindowChoice,
};

/// What the coordinator and clients need to know about a job, whatever its kind.
///
/// Targets are named by their position, which is also the number of their task. Only this crate can
/// implement the trait, so it may gain methods.
pub trait JobSpec: Sealed + Send + Sync {
    /// Returns the fields that every kind has.
    fn common(&self) -> &Common;

    /// Returns the fields that every kind has, to change them.
    fn common_mut(&mut self) -> &mut Common;

    /// Returns how the coordinator runs jobs of this kind.
    fn policy(&self) -> Policy;

    /// Returns the conflicts between the fields of this kind.
    fn problems(&self) -> Vec<Problem>;

    /// Returns one target for each task. `recorded` has the sites that host records name.
    fn targets(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target>;

    /// Removes the targets whose positions `is_kept` refuses, for a retry.
    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool);

    /// Returns which agents the target at `index` needs. It may be `None` past the last target.
    fn placement(&self, index: usize) -> Option<Placement>;

    /// Returns the host that the target at `index` connects to over SSH.
    ///
    /// `recorded` comes from the node's host record. Returns `None` if the kind uses no SSH, or if
    /// neither the job nor the record has an address.
    fn host(&self, index: usize, recorded: Option<&Route>) -> Option<Host>;

    /// Returns the fields that the CLI's SSH flags go into, or `None` if the kind never logs in.
    fn ssh_mut(&mut self) -> Option<SshSettings<'_>>;

    /// Returns whether the job trusts a host whose SSH key is not known yet.
    fn accepts_new_host_keys(&self) -> bool {
        false
    }

    /// Returns how the job takes nodes out of service for a while, if it does.
    fn disruption(&self) -> Option<Disruption> {
        None
    }

    /// Returns the name of the cluster under which the job's events are published.
    fn cluster(&self) -> ClusterName {
        self.common().cluster_name()
    }

    /// Returns every cluster whose UID the job must be bound to.
    fn clusters(&self) -> BTreeSet<ClusterName> {
        BTreeSet::from([self.cluster()])
    }

    /// Returns a feature for each setting in use that was added after the kind itself.
    ///
    /// An older agent would ignore such a setting, so it must not get the task.
    fn newer_settings(&self) -> Vec<Feature> {
        Vec::new()
    }

    /// Returns the uploads that the target at `index` may fetch for as long as the job runs, each
    /// with its number of parts.
    fn uploads(&self, _index: usize) -> Vec<(TransferId, u64)> {
        Vec::new()
    }

    /// Returns a host list that may be too long for one message, and is then stored in chunks.
    fn inventory_mut(&mut self) -> Option<&mut Vec<Host>> {
        None
    }

    /// Clears the fields that Muster fills in, which differ between submissions of the same job.
    fn clear_generated_fields(&mut self) {}
}

/// Keeps other crates from implementing [`JobSpec`].
pub trait Sealed {}

/// How the coordinator runs the jobs of one kind.
///
/// It has no default, so that each kind answers each question.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Policy {
    /// How many targets are worked on at once, unless the job says.
    pub concurrency: usize,
    /// How long the job may take, unless it says.
    pub timeout: Period,
    /// Whether the job may have canaries, waves and a start time.
    pub has_rollout: bool,
    /// Whether the targets are joined nodes, whose sites and addresses come from host records.
    pub targets_nodes: bool,
    /// Whether a task takes its node's lease, so that no other job works on the node meanwhile.
    pub takes_node_lease: bool,
    /// Whether the job is bound to the management cluster, even when it names a managed one.
    ///
    /// Such a job can start while the managed cluster is down.
    pub binds_to_manager: bool,
    /// Whether the [`Placement`] may differ between two targets of one site.
    pub placement_varies: bool,
    /// Whether a task restarts the agent that runs it. Such a task keeps its slot and its wave while
    /// the agent is offline, and is queued as soon as the agent is back.
    pub restarts_agent: bool,
    /// The failures after which no further target starts.
    pub halts_on: &'static [Code],
    /// The step that a task is at when an agent has claimed it.
    pub first_step: Step,
    /// What ends a task with success.
    pub completion: Completion,
}

/// How a job takes each of its nodes out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disruption {
    /// The longest time that one node is out of service: its drain, the work, the verification and
    /// a rollback.
    pub duration: Period,
    /// How many of the cluster's nodes may be out of service at once, if the job says.
    pub max_unavailable: Option<NonZeroU16>,
}

impl Disruption {
    /// The highest `maxUnavailable`. The record of a cluster's unavailable nodes must fit one message.
    const MOST_UNAVAILABLE: u16 = 1000;

    /// Returns the problems of a job with this disruption and this window.
    pub(super) fn problems(&self, window: Option<WindowChoice>) -> Vec<Problem> {
        let mut problems = Vec::new();
        if let Some(WindowChoice::Weekly(window)) = window
            && !window.has_room_for(self.duration)
        {
            let fix = format!(
                "it is too short, because one node may take {}; use a longer window, or shorter \
                 timeouts",
                self.duration
            );
            problems.push(Problem::new("rollout.window", fix));
        }

        if self.max_unavailable.map(NonZeroU16::get) > Some(Self::MOST_UNAVAILABLE) {
            let fix = format!("it must be at most {}", Self::MOST_UNAVAILABLE);
            problems.push(Problem::new("maxUnavailable", fix));
        }
        problems
    }
}

/// What ends a task with success. A final report of another sort fails the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Completion {
    /// The agent reports `Done`. Every new kind uses this.
    Done,
    /// The site agent reports `Verify`, and then the cluster agent sees the Node Ready.
    Verified,
    /// The cluster agent sees the Node Ready. No agent claims the task, and no site has to be
    /// online.
    Observed,
    /// The agent reports `Left`.
    Left,
    /// The agent reports `Rendered`.
    Rendered,
    /// The agent reports `Scanned`.
    Scanned,
    /// The agent reports `Listed`.
    Listed,
    /// The agent reports `Delivered`.
    Delivered,
}

/// The agents that one task needs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Placement {
    /// Whether an agent of the target's site runs the task. If not, the cluster agent does.
    pub runs_at_site: bool,
    /// The cluster whose agent must be online, if the task needs one.
    pub cluster: Option<ClusterName>,
    /// The cluster to work on, if it is one that `cluster` manages.
    pub managed: Option<Managed>,
}

impl Placement {
    /// The site agent runs the task, and needs no cluster.
    pub(super) const SITE_ONLY: Self = Self {
        runs_at_site: true,
        cluster: None,
        managed: None,
    };

    /// The site agent runs the task, with help from the agent of the job's cluster.
    pub(super) fn site_and_cluster(common: &Common) -> Self {
        Self {
            runs_at_site: true,
            ..Self::cluster_only(common)
        }
    }

    /// The agent of the job's cluster runs the task.
    pub(super) fn cluster_only(common: &Common) -> Self {
        Self {
            runs_at_site: false,
            cluster: Some(common.cluster_name()),
            managed: common.managed.clone(),
        }
    }

    /// Returns the role that runs the task of a target in `site`.
    pub fn role(&self, site: &SiteName) -> Role {
        match &self.cluster {
            Some(cluster) if !self.runs_at_site => Role::Cluster(cluster.clone()),
            _ => Role::Site(site.clone()),
        }
    }
}

/// The fields of a job that the CLI's SSH flags go into.
#[derive(Debug)]
#[non_exhaustive]
pub struct SshSettings<'a> {
    /// The settings for every host that lacks its own.
    pub defaults: &'a mut SshAccess,
    /// Whether to trust a host whose key is not known yet.
    pub accept_new_host_keys: &'a mut bool,
    /// The position and the expected host key of each target that the job logs in to.
    pub host_keys: Vec<(usize, &'a mut Option<HostKey>)>,
}
