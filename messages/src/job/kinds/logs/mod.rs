//! The `Logs` job: collects the logs of hosts, or of a whole workload cluster.

mod source;

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::source::{LogHost, LogSource, LogTransport};
use crate::document::{Field, Fields, Problem};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::is_default;
use crate::job::rules::{note_all, retain_at};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, Target};
use crate::value::ssh_access::SshAccess;
use crate::value::{Managed, NodeName, Period, SiteName, Size};

pub(super) const EXAMPLE: &str = "
hosts: [{name: till-1}]
sources: [{folder: machines/till-1, means: ssh, host: {name: till-1, address: 192.0.2.1}}]";

/// Collects the logs of hosts, or of all of a workload cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Logs {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// How much is collected.
    #[serde(flatten)]
    pub settings: LogsSettings,
    /// Settings for every host that lacks its own. They come before those in its host record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: SshAccess,
    /// The hosts or nodes. With `workload`, the default is all of that cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<LogHost>,
    /// What Muster has found for them. It fills this in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<LogSource>,
}

/// How much of a machine's logs is collected.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogsSettings {
    /// The most of one log. A machine gives at most four times this. The default is 256MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_size: Option<Size>,
    /// Leaves out journal entries that are older, and pod logs that were last written before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Period>,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
}

impl LogsSettings {
    /// Returns the size limit for one log file.
    pub fn most_of_a_file(&self) -> Size {
        self.max_size.unwrap_or(Size(256 << 20))
    }

    /// Returns the size limit for all logs of one machine.
    pub fn most_of_a_target(&self) -> Size {
        Size(self.most_of_a_file().0 * 4)
    }
}

/// What an agent needs to collect the logs of one source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogsOrder {
    /// The source to read.
    pub source: LogSource,
    /// How much is collected.
    pub settings: LogsSettings,
    /// For [`LogTransport::Api`]: the Nodes whose objects and events are wanted.
    pub nodes: Vec<NodeName>,
}

/// One record of a `Logs` task's output: a piece of a file, or the reason why it is missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRecord {
    /// The file's path in the target's directory. The machine chose it, so it is not trusted.
    pub file: String,
    /// The next piece of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Why the file, or some of it, is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
}

impl Logs {
    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Self {
        let settings = LogsSettings {
            max_size: fields.optional("maxSize"),
            since: fields.optional("since"),
            accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
        };
        let job = Self {
            common,
            settings,
            defaults: fields.or_default("defaults"),
            hosts: fields.or_default("hosts"),
            sources: fields.or_default("sources"),
        };
        note_all(file, job.problems());
        job
    }

    pub(in crate::job) fn order(&self, index: usize) -> Option<LogsOrder> {
        let source = self.sources.get(index)?.clone();
        let mut nodes = Vec::new();
        if source.means == LogTransport::Api {
            let names = self.sources.iter().map(|other| other.host.name.clone());
            nodes.extend(names.flatten());
        }

        Some(LogsOrder {
            source,
            settings: self.settings.clone(),
            nodes,
        })
    }
}

impl Sealed for Logs {}

impl JobSpec for Logs {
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
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Check,
            completion: Completion::Delivered,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();

        let mut directories = HashSet::new();
        for (index, host) in self.hosts.iter().enumerate() {
            let field = format!("hosts[{index}]");
            let Some(directory) = host.folder() else {
                problems.push(Problem::new(field, "set a name or an address"));
                continue;
            };
            if !directories.insert(directory.clone()) {
                let fix = format!("an earlier host is also saved to {directory}; remove one");
                problems.push(Problem::new(field, fix));
            }
        }

        let is_for_workload = matches!(self.common.managed, Some(Managed::Workload(_)));
        if self.hosts.is_empty() && !is_for_workload {
            let fix = "list at least one host, or set a workload cluster";
            problems.push(Problem::new("hosts", fix));
        }
        if self.common.dry_run {
            problems.push(Problem::new(
                "dryRun",
                "a Logs job changes nothing, so it has no dry run",
            ));
        }
        problems
    }

    fn targets(&self, _recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let default_site = self.common.default_site();
        let target = |LogSource { folder, host, .. }: &LogSource| Target {
            title: folder.to_string(),
            site: host.reach.site.as_ref().unwrap_or(&default_site).clone(),
            node: host.name.clone(),
        };
        self.sources.iter().map(target).collect()
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.sources, 0, is_kept);
    }

    fn placement(&self, index: usize) -> Option<Placement> {
        Some(match self.sources.get(index)?.means {
            LogTransport::Ssh => Placement::SITE_ONLY,
            LogTransport::Docker | LogTransport::Balancer | LogTransport::Api => {
                Placement::cluster_only(&self.common)
            }
        })
    }

    /// The coordinator has merged the host record into the source already.
    fn host(&self, index: usize, _recorded: Option<&Route>) -> Option<Host> {
        self.sources.get(index)?.host.host()
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        let host_keys = self
            .sources
            .iter_mut()
            .enumerate()
            .filter(|(_, source)| source.means == LogTransport::Ssh)
            .map(|(index, source)| (index, &mut source.host.host_key));
        Some(SshSettings {
            defaults: &mut self.defaults,
            accept_new_host_keys: &mut self.settings.accept_new_host_keys,
            host_keys: host_keys.collect(),
        })
    }

    fn accepts_new_host_keys(&self) -> bool {
        self.settings.accept_new_host_keys
    }

    fn clear_generated_fields(&mut self) {
        self.sources.clear();
    }
}
