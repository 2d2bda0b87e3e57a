//! The `Render` job: asks for machines' first-boot user-data. The cluster agent builds it.

mod machine;
mod rules;
mod settings;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::machine::{Network, RenderTarget};
pub use self::settings::{Cloud, ExtraFile, Openshift, Profile, RenderSettings};
use crate::document::{Field, Fields, Problem};
use crate::fleet::set_site_label;
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::feature::{Feature, SECRET_IN_MANAGER};
use crate::job::rules::{note_all, positions_of, read_targets, repeated_names, retain_at, under};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, Target};
use crate::value::{LabelKey, Labels, Managed, NodeName, SiteName};

pub(super) const EXAMPLE: &str = "profile: kubeadm\nmachines: [{name: till-1}]";

/// Makes machines' first-boot user-data, and stores each in a Secret named after its machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Render {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// What the machines have in common.
    #[serde(flatten)]
    pub settings: RenderSettings,
    /// The machines.
    #[schemars(length(min = 1))]
    pub machines: Vec<RenderTarget>,
}

/// What a cluster agent needs to build one machine's user-data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenderOrder {
    /// The machine's own settings.
    pub machine: RenderTarget,
    /// The settings that it shares with the job's other machines.
    pub settings: RenderSettings,
}

impl Render {
    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Self> {
        let profile = fields.required("profile");
        let settings = RenderSettings::read_from(fields, profile.unwrap_or_default());
        let machines = read_targets(file, fields, "machines")?;
        // Every rule depends on the profile.
        profile?;

        let job = Self {
            common,
            settings,
            machines: machines.items,
        };
        note_all(file, job.problems_at(&machines.positions));
        Some(job)
    }

    pub(in crate::job) fn order(&self, index: usize) -> Option<RenderOrder> {
        Some(RenderOrder {
            machine: self.with_site_label(self.machines.get(index)?),
            settings: self.settings.clone(),
        })
    }

    /// Returns one of the job's machines as its user-data describes it: with its site as a label.
    pub fn with_site_label(&self, machine: &RenderTarget) -> RenderTarget {
        let mut labeled = machine.clone();
        // OpenShift's user-data can hold no labels.
        if let (Some(site), Some(_)) = (&machine.site, self.settings.profile.method()) {
            set_site_label(&mut labeled.labels, site);
        }
        labeled
    }

    /// Removes the labels that a kubelet may not set itself, and returns those of each machine.
    ///
    /// User-data can't hold them, so a `Monitor` job must set them.
    pub fn take_labels_through_api(&mut self) -> Vec<Labels> {
        let Some(method) = self.settings.profile.method() else {
            return vec![Labels::new(); self.machines.len()];
        };

        let mut taken = Vec::new();
        for machine in &mut self.machines {
            let mut labels = self
                .settings
                .host_settings(machine)
                .labels_through_api(method);
            // These stay in the job, which is then refused.
            labels.retain(|key, _| !key.is_control_plane_role());
            machine.labels.retain(|key, _| !labels.contains_key(key));
            taken.push(labels);
        }

        let is_taken = |key: &LabelKey| taken.iter().any(|labels| labels.contains_key(key));
        self.settings.labels.retain(|key, _| !is_taken(key));
        taken
    }

    /// Returns the job's problems, given each machine's position in the file.
    fn problems_at(&self, positions: &[usize]) -> Vec<Problem> {
        let names = self.machines.iter().map(|machine| Some(&machine.name));
        let mut problems = repeated_names("machines", names, positions);

        problems.extend(rules::check_settings(&self.settings));
        if self.common.dry_run {
            problems.push(Problem::new("dryRun", "a Render job has no dry run"));
        }
        for (machine, position) in self.machines.iter().zip(positions) {
            let own = rules::check_machine(machine, self.settings.profile);
            problems.extend(under(&format!("machines[{position}]"), own));
        }
        problems.extend(self.settings.keadm.problems());
        problems
    }
}

impl Sealed for Render {}

impl JobSpec for Render {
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
            has_rollout: false,
            targets_nodes: false,
            takes_node_lease: false,
            binds_to_manager: false,
            placement_varies: false,
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Rendered,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.machines))
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let target = |machine: &RenderTarget| {
            let site = machine.site.clone();
            Target::named(&machine.name, site.unwrap_or(self.common.default_site()))
        };
        self.machines.iter().map(target).collect()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.machines, 0, is_kept);
    }

    fn placement(&self, _index: usize) -> Option<Placement> {
        Some(Placement::cluster_only(&self.common))
    }

    fn host(&self, _index: usize, _recorded: Option<&Route>) -> Option<Host> {
        None
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        None
    }

    fn newer_settings(&self) -> Vec<Feature> {
        let shared = self.settings.shared_settings().newer_fields();
        let machines = self.machines.iter();
        let own = machines.flat_map(|machine| machine.own_settings().newer_fields());

        let mut features = Feature::for_fields("Render", shared);
        features.extend(Feature::for_fields("Render.machines", own));
        if self.settings.keadm.no_mqtt {
            features.push(Feature::named("Render.keadm.noMqtt"));
        }
        if self.settings.sealed_settings.is_some() {
            features.push(Feature::named("Render.sealedSettings"));
        }

        let is_for_workload = matches!(self.common.managed, Some(Managed::Workload(_)));
        if is_for_workload && self.settings.recipient.is_none() {
            features.push(Feature::named(SECRET_IN_MANAGER));
        }
        features
    }

    fn clear_generated_fields(&mut self) {
        self.settings.sealed_settings = None;
    }
}
