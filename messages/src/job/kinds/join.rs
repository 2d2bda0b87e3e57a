//! The `Join` job: joins hosts to a cluster over SSH.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields, Problem};
use crate::fleet::set_site_label;
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::feature::{Feature, LABELS_THROUGH_API};
use crate::job::is_default;
use crate::job::join_settings::JoinSettings;
use crate::job::rules::{note_all, positions_of, read_targets, retain_at, under};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, HostList, HostSettings, Target};
use crate::value::method::Method;
use crate::value::{NodeName, SiteName};

pub(super) const EXAMPLE: &str = "hosts: [{name: till-1, address: 192.0.2.1}]";

/// Joins hosts over SSH and waits until their Nodes are Ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Join {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How the hosts are joined.
    #[serde(flatten)]
    pub settings: JoinSettings,
    /// Settings for every host that lacks its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: HostSettings,
    /// The hosts to join.
    #[schemars(length(min = 1))]
    pub hosts: Vec<Host>,
}

/// What a site agent needs to join one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinOrder {
    /// The host, with the job's defaults and the label of its site filled in.
    pub host: Host,
    /// How to join it.
    pub settings: JoinSettings,
    /// The number of hosts in the job, for the check of cloudcore's node limit.
    pub hosts: usize,
}

impl Join {
    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Self> {
        let settings = JoinSettings::read_from(fields);
        let defaults = fields.or_default("defaults");
        let hosts = read_targets(file, fields, "hosts")?;

        let job = Self {
            common,
            settings,
            defaults,
            hosts: hosts.items,
        };
        note_all(file, job.problems_at(&hosts.positions));
        Some(job)
    }

    pub(in crate::job) fn order(&self, index: usize) -> Option<JoinOrder> {
        let mut host = self.host_list().get(index)?;
        let own_site = self.site_of(&host);
        set_site_label(&mut host.settings.labels, &own_site);

        let mut settings = self.settings.clone();
        settings.sealed_settings.retain(|site, _| *site == own_site);
        Some(JoinOrder {
            host,
            settings,
            hosts: self.hosts.len(),
        })
    }

    /// Returns the site whose agents reach one of the job's hosts.
    pub(in crate::job) fn site_of(&self, host: &Host) -> SiteName {
        self.host_list().site_of(host)
    }

    /// Returns whether some label would be set through the API, unless the method turns out as keadm.
    fn may_label_through_api(&self) -> bool {
        let own = self.hosts.iter().map(|host| &host.settings);
        let mut all = own.chain([&self.defaults]);
        self.settings.chosen_method() != Some(Method::Keadm)
            && all.any(HostSettings::has_reserved_label)
    }

    fn host_list(&self) -> HostList<'_> {
        HostList {
            common: &self.common,
            defaults: &self.defaults,
            hosts: &self.hosts,
        }
    }

    /// Returns the job's problems, given each host's position in the file.
    fn problems_at(&self, positions: &[usize]) -> Vec<Problem> {
        let settings = &self.settings;
        let mut problems = self.host_list().problems(positions);
        problems.extend(self.host_list().node_ip_problems(positions));

        if let Some(method) = settings.chosen_method() {
            problems.extend(self.problems_with(method, positions));
        }
        if !settings.install && !is_default(&settings.preparation) {
            let fix = "this applies only with install; set install: true, or pass --install";
            problems.push(Problem::new("preparation", fix));
        }
        problems.extend(self.problem_with_binaries());
        if settings.as_replacement && !self.common.dry_run {
            let fix = "this applies only to a dry run; to replace a node, run `muster replace`";
            problems.push(Problem::new("asReplacement", fix));
        }

        let sealed = &settings.sealed_settings;
        let lacks_copy = |host: &Host| !sealed.contains_key(&self.site_of(host));
        if !sealed.is_empty() && self.hosts.iter().any(lacks_copy) {
            let fix = "this has no entry for the site of at least one host; remove it, and put \
                       the values in keadm.set";
            problems.push(Problem::new("sealedSettings", fix));
        }

        let runtime = settings.runtime_endpoint.as_ref();
        problems.extend(settings.preparation.problems_with_runtime(runtime));
        problems.extend(settings.keadm.problems());
        problems
    }

    /// Returns why the job can't install Kubernetes as plain binaries, if it asks for that.
    fn problem_with_binaries(&self) -> Option<Problem> {
        let settings = &self.settings;
        let field = match settings.kubernetes_from {
            Some(_) => "kubernetesFrom",
            None if settings.kubernetes_binaries => "kubernetesBinaries",
            None => return None,
        };

        let fix = if !settings.install {
            "this applies only with install; set install: true, or pass --install"
        } else if settings.chosen_method() == Some(Method::Keadm) {
            "a KubeEdge node has no kubelet or kubeadm; remove this setting"
        } else if settings.preparation.package_mirror.is_some() {
            "plain binaries take the place of the packages; remove this setting or the package mirror"
        } else {
            return None;
        };
        Some(Problem::new(field, fix))
    }

    /// Returns a problem for each setting that `method` would ignore or cannot apply.
    fn problems_with(&self, method: Method, positions: &[usize]) -> Vec<Problem> {
        let mut problems = Vec::new();
        for other in self.settings.configured_methods() {
            if other != method {
                let fix = format!("the method is {method}; remove the settings for {other}");
                problems.push(Problem::new(other.to_string(), fix));
            }
        }

        problems.extend(under("defaults", self.defaults.problems_with(method)));
        for (host, position) in self.hosts.iter().zip(positions) {
            let field = format!("hosts[{position}]");
            problems.extend(under(&field, host.settings.problems_with(method)));
        }
        problems
    }
}

impl Sealed for Join {}

impl JobSpec for Join {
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
            takes_node_lease: true,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Connect,
            completion: Completion::Verified,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.hosts))
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        self.host_list().targets()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.hosts, 0, is_kept);
    }

    fn placement(&self, _index: usize) -> Option<Placement> {
        Some(Placement::site_and_cluster(&self.common))
    }

    fn host(&self, index: usize, _recorded: Option<&Route>) -> Option<Host> {
        self.host_list().get(index)
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        let host_keys = self.hosts.iter_mut().map(|host| &mut host.host_key);
        Some(SshSettings {
            defaults: &mut self.defaults.reach,
            accept_new_host_keys: &mut self.settings.accept_new_host_keys,
            host_keys: host_keys.enumerate().collect(),
        })
    }

    fn accepts_new_host_keys(&self) -> bool {
        self.settings.accept_new_host_keys
    }

    fn newer_settings(&self) -> Vec<Feature> {
        let own = self
            .hosts
            .iter()
            .flat_map(|host| host.settings.newer_fields());

        let mut features = Feature::for_fields("Join.defaults", self.defaults.newer_fields());
        features.extend(Feature::for_fields("Join.hosts", own));
        if self.may_label_through_api() {
            features.push(Feature::named(LABELS_THROUGH_API));
        }
        if self.settings.keadm.no_mqtt {
            features.push(Feature::named("Join.keadm.noMqtt"));
        }
        if self.settings.kubernetes_binaries {
            features.push(Feature::named("Join.kubernetesBinaries"));
        }
        if self.settings.kubernetes_from.is_some() {
            features.push(Feature::named("Join.kubernetesFrom"));
        }
        if !self.settings.sealed_settings.is_empty() {
            features.push(Feature::named("Join.sealedSettings"));
        }
        features
    }

    fn clear_generated_fields(&mut self) {
        self.settings.sealed_settings.clear();
    }

    fn inventory_mut(&mut self) -> Option<&mut Vec<Host>> {
        Some(&mut self.hosts)
    }
}
