//! The `HostKeys` job: reads hosts' SSH keys and pins them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::is_default;
use crate::job::rules::{note_all, positions_of, read_targets, retain_at};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, HostList, HostSettings, Target};
use crate::value::{NodeName, SiteName};

pub(super) const EXAMPLE: &str = "hosts: [{address: 192.0.2.1}]";

/// Reads hosts' SSH keys through their sites' agents, and pins each to its site, address and port.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostKeys {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// Pins a key even if another is expected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: bool,
    /// Settings for every host that lacks its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: HostSettings,
    /// The hosts.
    #[schemars(length(min = 1))]
    pub hosts: Vec<Host>,
}

impl HostKeys {
    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Self> {
        let replace = fields.or_default("replace");
        let defaults = fields.or_default("defaults");
        let hosts = read_targets(file, fields, "hosts")?;

        let job = Self {
            common,
            replace,
            defaults,
            hosts: hosts.items,
        };
        note_all(file, job.host_list().problems(&hosts.positions));
        Some(job)
    }

    fn host_list(&self) -> HostList<'_> {
        HostList {
            common: &self.common,
            defaults: &self.defaults,
            hosts: &self.hosts,
        }
    }
}

impl Sealed for HostKeys {}

impl JobSpec for HostKeys {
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
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Scanned,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.host_list().problems(&positions_of(&self.hosts))
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        self.host_list().targets()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.hosts, 0, is_kept);
    }

    fn placement(&self, _index: usize) -> Option<Placement> {
        Some(Placement::SITE_ONLY)
    }

    fn host(&self, index: usize, _recorded: Option<&Route>) -> Option<Host> {
        self.host_list().get(index)
    }

    /// A server shows its key before the login, so a scan needs no credentials.
    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        None
    }

    fn inventory_mut(&mut self) -> Option<&mut Vec<Host>> {
        Some(&mut self.hosts)
    }
}
