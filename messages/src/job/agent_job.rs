//! What the jobs that change agents have in common: `AgentUpgrade` and `AgentRenew`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use super::rules::{note_all, positions_of, read_targets, repeated_agents, retain_at};
use super::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use super::step::Step;
use super::target::{Host, Target};
use crate::document::{Field, Fields, Problem, Read};
use crate::host::Route;
use crate::value::ids::Role;
use crate::value::{ClusterName, Delay, NodeName, Period, SiteName, TransferId};

const DEFAULT_CONFIRM_TIMEOUT: Period = Period::minutes(5);
const DEFAULT_SOAK: Period = Period::seconds(15);

/// A job that restarts each of its agents with a change. An agent that does not confirm the change
/// is reverted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentJob<S> {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// What is changed.
    #[serde(flatten)]
    pub settings: S,
    /// How long a restarted agent has to reach the coordinator. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirm_timeout: Option<Period>,
    /// How long it must then keep running. The default is 15s, and 0 is allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Delay>,
    /// The agents to change.
    #[schemars(length(min = 1))]
    pub agents: Vec<AgentTarget>,
}

/// The agent of one site or one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentTarget {
    /// The site that the agent serves. Give either this or `cluster`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// The cluster that the agent serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    /// The agent's name. It is required if the site or the cluster has several agents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl AgentTarget {
    /// Returns the target for the agent in `role` that has this name, or for its only agent.
    pub fn new(role: Role, name: Option<String>) -> Self {
        let (site, cluster) = match role {
            Role::Site(site) => (Some(site), None),
            Role::Cluster(cluster) => (None, Some(cluster)),
        };
        Self {
            site,
            cluster,
            name,
        }
    }

    fn site_or_default(&self) -> SiteName {
        match &self.site {
            Some(site) => site.clone(),
            None => SiteName::from(&self.cluster.clone().unwrap_or_default()),
        }
    }
}

/// Writes the target's title: `SITE` or `cluster/CLUSTER`, and then `/NAME` if it has a name.
impl fmt::Display for AgentTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.site.is_none() {
            f.write_str("cluster/")?;
        }
        write!(f, "{}", self.site_or_default())?;
        match &self.name {
            Some(name) => write!(f, "/{name}"),
            None => Ok(()),
        }
    }
}

impl Read for AgentTarget {
    fn read(field: Field<'_>) -> Option<Self> {
        let target = field.record(|fields| {
            Some(Self {
                site: fields.optional("site"),
                cluster: fields.optional("cluster"),
                name: fields.optional("name"),
            })
        })?;
        if target.site.is_some() == target.cluster.is_some() {
            return field.refuse("give either a site or a cluster");
        }
        Some(target)
    }
}

/// What an agent needs to change itself.
///
/// This format is frozen, with all that it contains. An agent of any age must be able to read the
/// task that upgrades it, so a field may be added only if an agent can safely ignore it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentOrder<C> {
    /// The only agent that may run the task, if its role has several.
    pub agent: Option<String>,
    /// How long the restarted agent has to reach the coordinator.
    pub confirm_timeout: Period,
    /// How long it must then keep running.
    pub soak: Option<Period>,
    /// What is changed.
    pub change: C,
}

/// The settings of one kind of [`AgentJob`].
pub trait AgentChange: Send + Sync {
    /// The part of the settings that one agent is sent.
    type Order;

    /// Returns that part for `agent`.
    fn order(&self, agent: &AgentTarget) -> Self::Order;

    /// Returns the uploads that `agent` fetches, each with its number of parts.
    fn uploads(&self, agent: &AgentTarget) -> Vec<(TransferId, u64)>;

    /// Returns the problems of these settings in a job with these common fields.
    fn problems(&self, common: &Common) -> Vec<Problem>;
}

impl<S: AgentChange> AgentJob<S> {
    /// Returns a job with the default timeouts.
    pub fn new(settings: S, agents: Vec<AgentTarget>) -> Self {
        Self {
            common: Common::default(),
            settings,
            confirm_timeout: None,
            soak: None,
            agents,
        }
    }

    /// Reads all but the kind's own `settings`, which are `None` if they could not be read.
    pub(super) fn read_with(
        file: &Field<'_>,
        fields: &mut Fields<'_>,
        common: Common,
        settings: Option<S>,
    ) -> Option<Self> {
        let confirm_timeout = fields.optional("confirmTimeout");
        let soak = fields.optional("soak");
        let agents = read_targets(file, fields, "agents")?;

        let job = Self {
            common,
            settings: settings?,
            confirm_timeout,
            soak,
            agents: agents.items,
        };
        note_all(file, job.problems_at(&agents.positions));
        Some(job)
    }

    pub(super) fn order(&self, index: usize) -> Option<AgentOrder<S::Order>> {
        let agent = self.agents.get(index)?;
        Some(AgentOrder {
            agent: agent.name.clone(),
            confirm_timeout: self.confirm_timeout.unwrap_or(DEFAULT_CONFIRM_TIMEOUT),
            soak: self.soak.map_or(Some(DEFAULT_SOAK), |soak| soak.0),
            change: self.settings.order(agent),
        })
    }

    fn problems_at(&self, positions: &[usize]) -> Vec<Problem> {
        let mut problems = self.settings.problems(&self.common);
        problems.extend(repeated_agents(self.agents.iter(), positions));
        problems
    }
}

impl<S> Sealed for AgentJob<S> {}

impl<S: AgentChange> JobSpec for AgentJob<S> {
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
            targets_nodes: false,
            takes_node_lease: false,
            binds_to_manager: true,
            placement_varies: true,
            restarts_agent: true,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Done,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.agents))
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let to_target = |agent: &AgentTarget| Target {
            title: agent.to_string(),
            site: agent.site_or_default(),
            node: None,
        };
        self.agents.iter().map(to_target).collect()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.agents, 0, is_kept);
    }

    fn placement(&self, index: usize) -> Option<Placement> {
        let cluster = self.agents.get(index)?.cluster.clone();
        Some(Placement {
            runs_at_site: cluster.is_none(),
            cluster,
            managed: None,
        })
    }

    fn host(&self, _index: usize, _recorded: Option<&Route>) -> Option<Host> {
        None
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        None
    }

    fn clusters(&self) -> BTreeSet<ClusterName> {
        let of_agents = self.agents.iter().filter_map(|agent| agent.cluster.clone());
        of_agents.chain([self.cluster()]).collect()
    }

    fn uploads(&self, index: usize) -> Vec<(TransferId, u64)> {
        let agent = self.agents.get(index);
        agent.map_or_else(Vec::new, |agent| self.settings.uploads(agent))
    }
}
