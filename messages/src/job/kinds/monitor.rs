//! The `Monitor` job: follows machines that join by other means, such as user-data.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem, Read};
use crate::host::Route;
use crate::job::common::Common;
use crate::job::feature::Feature;
use crate::job::is_default;
use crate::job::rules::{
    Location, control_plane_labels, note_all, positions_of, read_targets, repeated_locations,
    repeated_names, retain_at, under,
};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, Target};
use crate::value::ssh_access::SshAccess;
use crate::value::{Address, Invalid, Ip, KubeUser, Labels, NodeName, Period, SiteName, choice};

pub(super) const EXAMPLE: &str = "machines: [{name: till-1, address: 192.0.2.1}]";

/// Follows machines that join by other means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Monitor {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How far each machine is followed. The default is ready, and with approveCsrs serving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
    /// Approves the machines' CSRs that pass every rule. Each machine then needs its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_csrs: bool,
    /// The user who asks for the machines' first client certificates. Without it, only serving CSRs
    /// are approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bootstrapper: Option<KubeUser>,
    /// The site whose agents probe a machine that names none. The default is named after the
    /// cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// The machines to follow.
    #[schemars(length(min = 1))]
    pub machines: Vec<MonitorTarget>,
}

choice!(
    /// How far a machine is followed.
    Until, "a stage to wait for" {
        /// Until its Node is Ready.
        Ready = "ready",
        /// Until it also has its serving certificate.
        Serving = "serving",
    }
);

impl Monitor {
    /// Returns how far each machine is followed.
    ///
    /// A kubelet asks for its serving certificate at about the time that it becomes Ready, so a job
    /// that approves CSRs waits for that certificate too.
    pub fn until(&self) -> Until {
        match self.until {
            Some(until) => until,
            None if self.approve_csrs => Until::Serving,
            None => Until::Ready,
        }
    }

    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Self> {
        let until = fields.optional("until");
        let approve_csrs = fields.or_default("approveCsrs");
        let bootstrapper = fields.optional("bootstrapper");
        let site = fields.optional("site");
        let machines = read_targets(file, fields, "machines")?;

        let job = Self {
            common,
            until,
            approve_csrs,
            bootstrapper,
            site,
            machines: machines.items,
        };
        note_all(file, job.problems_at(&machines.positions));
        Some(job)
    }

    fn target(&self, machine: &MonitorTarget) -> Target {
        let default_site = self.site.clone();
        let default_site = default_site.unwrap_or_else(|| self.common.default_site());
        let address = machine.address.unwrap_or(Ip(Ipv4Addr::UNSPECIFIED.into()));
        let access = SshAccess {
            site: machine.site.clone(),
            ..SshAccess::default()
        };
        Target::at(
            &(&address).into(),
            machine.name.as_ref(),
            &access,
            &default_site,
        )
    }

    /// Returns the job's problems, given each machine's position in the file.
    fn problems_at(&self, positions: &[usize]) -> Vec<Problem> {
        let mut problems = self.unused_settings();
        problems.extend(self.missing_names(positions));
        for (machine, position) in self.machines.iter().zip(positions) {
            let own = control_plane_labels(&machine.labels);
            problems.extend(under(&format!("machines[{position}]"), own));
        }

        let names = self.machines.iter().map(|machine| machine.name.as_ref());
        problems.extend(repeated_names("machines", names, positions));

        let locations = self.machines.iter().map(|machine| {
            let Target { title, site, .. } = self.target(machine);
            Location {
                site,
                address: machine.address.map_or(title, |ip| ip.to_string()),
                port: 0,
            }
        });
        problems.extend(repeated_locations("machines", locations, positions));
        problems
    }

    fn unused_settings(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.common.concurrency.is_some() {
            let fix = "a Monitor job watches all machines at once; remove this";
            problems.push(Problem::new("concurrency", fix));
        }
        if self.common.dry_run {
            let fix = "a Monitor job has no dry run; without approveCsrs and labels it sets only the site label";
            problems.push(Problem::new("dryRun", fix));
        }
        if self.bootstrapper.is_some() && !self.approve_csrs {
            let fix =
                "this applies only with approveCsrs; set approveCsrs: true, or pass --approve-csrs";
            problems.push(Problem::new("bootstrapper", fix));
        }
        problems
    }

    /// Returns a problem for each machine that cannot be followed without its name.
    fn missing_names(&self, positions: &[usize]) -> Vec<Problem> {
        let mut sites_by_address: HashMap<_, HashSet<_>> = HashMap::new();
        for machine in &self.machines {
            let sites = sites_by_address.entry(machine.address).or_default();
            sites.insert(&machine.site);
        }

        let mut problems = Vec::new();
        for (machine, position) in self.machines.iter().zip(positions) {
            if machine.name.is_some() {
                continue;
            }
            let field = format!("machines[{position}]");
            if machine.address.is_none() {
                problems.push(Problem::new(field, "set its address, its name or both"));
            } else if self.approve_csrs {
                let fix = "approving CSRs requires the Node's name; pass NAME=IP, or set name";
                problems.push(Problem::new(field + ".name", fix));
            } else if !machine.labels.is_empty() {
                let fix = "setting labels requires the Node's name; pass NAME=IP, or set name";
                problems.push(Problem::new(field + ".name", fix));
            } else if sites_by_address[&machine.address].len() > 1 {
                // Sites reuse addresses, and a Node does not say which site it is in.
                let fix = "a machine in another site has the same address; set this machine's name";
                problems.push(Problem::new(field + ".name", fix));
            }
        }
        problems
    }
}

impl Sealed for Monitor {}

impl JobSpec for Monitor {
    fn common(&self) -> &Common {
        &self.common
    }

    fn common_mut(&mut self) -> &mut Common {
        &mut self.common
    }

    fn policy(&self) -> Policy {
        Policy {
            concurrency: self.machines.len(),
            timeout: Period::minutes(90),
            has_rollout: false,
            targets_nodes: false,
            takes_node_lease: false,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Observed,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.machines))
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let target = |machine| self.target(machine);
        self.machines.iter().map(target).collect()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.machines, 0, is_kept);
    }

    /// The site agent probes the machine, and the cluster agent watches for its Node.
    fn placement(&self, _index: usize) -> Option<Placement> {
        Some(Placement::site_and_cluster(&self.common))
    }

    fn host(&self, _index: usize, _recorded: Option<&Route>) -> Option<Host> {
        None
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        None
    }

    fn newer_settings(&self) -> Vec<Feature> {
        if self
            .machines
            .iter()
            .all(|machine| machine.labels.is_empty())
        {
            return Vec::new();
        }
        vec![Feature::named("Monitor.machines.labels")]
    }
}

/// A machine that is joining.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields, rename = "Newcomer")]
#[non_exhaustive]
pub struct MonitorTarget {
    /// Its Node's name. The default is that of the Node with its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<NodeName>,
    /// Its IP address. Without one it is not probed, and only a Node that is newer than the job
    /// counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Ip>,
    /// Further IP addresses and DNS names that its serving certificate may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_addresses: Vec<Address>,
    /// The site whose agents probe it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    /// Labels to set on its Node once that is Ready. The machine then needs its name.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl MonitorTarget {
    /// Returns a machine that is known by its name, and perhaps by its address.
    pub fn named(name: NodeName, address: Option<Ip>) -> Self {
        Self {
            name: Some(name),
            address,
            other_addresses: Vec::new(),
            site: None,
            labels: Labels::new(),
        }
    }
}

impl Read for MonitorTarget {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                name: fields.optional("name"),
                address: fields.optional("address"),
                other_addresses: fields.or_default("otherAddresses"),
                site: fields.optional("site"),
                labels: fields.or_default("labels"),
            })
        })
    }
}

impl FromStr for MonitorTarget {
    type Err = Invalid;

    /// Reads `[NAME=]IP[,ADDRESS]...`, or `NAME=` alone.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (name, rest) = match text.split_once('=') {
            Some((name, "")) => return Ok(Self::named(name.parse()?, None)),
            Some((name, rest)) => (Some(name.parse()?), rest),
            None => (None, text),
        };

        let mut addresses = rest.split(',');
        Ok(Self {
            name,
            address: addresses.next().map(str::parse).transpose()?,
            other_addresses: addresses.map(str::parse).collect::<Result<_, _>>()?,
            site: None,
            labels: Labels::new(),
        })
    }
}
