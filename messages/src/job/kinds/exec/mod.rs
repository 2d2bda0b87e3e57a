//! The `Exec` job: runs one command as root on nodes, and on hosts that have not joined.

mod command;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::command::ExecCommand;
use self::command::{Word, normalize_script};
use crate::document::{Field, Fields, Problem, UnicodeText};
use crate::host::Route;
use crate::job::common::{Common, DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT};
use crate::job::is_default;
use crate::job::node_target::{NodeTarget, NodeTargets};
use crate::job::rules::{note_all, positions_of, read_list, retain_at};
use crate::job::spec::{Completion, JobSpec, Placement, Policy, Sealed, SshSettings};
use crate::job::step::Step;
use crate::job::target::{Host, HostList, HostSettings, Target};
use crate::value::ssh_access::SshAccess;
use crate::value::{NodeName, Period, SiteName, Size};

pub(super) const EXAMPLE: &str = "
command: [uptime]
nodes: [{name: till-1, address: 192.0.2.1}]";

const DEFAULT_MAX_OUTPUT: Size = Size(1 << 20);
/// A host keeps the output in memory.
const LARGEST_MAX_OUTPUT: Size = Size(16 << 20);

/// Runs a command as root on hosts, at most once on each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
#[non_exhaustive]
pub struct Exec {
    /// The fields that every job has.
    #[serde(flatten)]
    pub common: Common,
    /// The program and its arguments, which no shell reads. With `script`, the script's arguments.
    /// It is encrypted before it is stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The text of a script. Its `#!` line names the interpreter, and the default is `sh`. It is
    /// encrypted before it is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// How the command runs.
    #[serde(flatten)]
    pub settings: ExecSettings,
    /// Settings for every node and host that lacks its own. They come before those in a host record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: SshAccess,
    /// Nodes of the cluster. Their host records say how they are reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeTarget>,
    /// Hosts that are reached by their addresses, and need not have joined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Host>,
    /// The command and the script, encrypted. Muster fills this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_command: Option<String>,
    /// A keyed hash that tells the command from any other. Muster fills this in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_id: Option<String>,
}

/// How a job's command runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExecSettings {
    /// How long the command may run on one host. The job's own timeout stops it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_timeout: Option<Period>,
    /// How much of each host's stdout is kept, and as much of its stderr. The default is 1MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_output: Option<Size>,
    /// Runs the command even while another job works on the node or the host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_lock: bool,
    /// Trusts a host whose key is not known yet. A changed key is still refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accept_new_host_keys: bool,
}

impl ExecSettings {
    /// Returns the size limit for each of the two streams of one host.
    pub fn max_output(&self) -> Size {
        self.max_output.unwrap_or(DEFAULT_MAX_OUTPUT)
    }
}

/// What an agent needs to run a command on one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecOrder {
    /// The node or host, with the job's defaults filled in.
    pub target: ExecTarget,
    /// The [`ExecCommand`], encrypted to a key that comes with the task's claim.
    pub sealed_command: String,
    /// How it runs.
    pub settings: ExecSettings,
    /// When the job was accepted. A Node that is newer is not the one that the user meant.
    pub since: Timestamp,
}

/// Where a command runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ExecTarget {
    /// On the machine behind a Node.
    Node(NodeTarget),
    /// On the machine at an address.
    Host(Host),
}

impl Exec {
    /// Sets the script, without the byte order mark and the line endings that Windows gives it.
    pub fn set_script(&mut self, text: &str) {
        self.script = Some(normalize_script(text));
    }

    /// Removes the command from the job and returns it, unless it is encrypted already.
    pub fn take_command(&mut self) -> Option<ExecCommand> {
        let command = self.clear_text_command()?;
        self.script = None;
        self.command.clear();
        Some(command)
    }

    pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Self {
        let words: Vec<Word> = fields.or_default("command");
        let script = fields.optional("script").map(UnicodeText::into_string);
        let settings = ExecSettings {
            command_timeout: fields.optional("commandTimeout"),
            max_output: fields.optional("maxOutput"),
            no_lock: fields.or_default("noLock"),
            accept_new_host_keys: fields.or_default("acceptNewHostKeys"),
        };
        let defaults = fields.or_default("defaults");
        let nodes = read_list(fields.or_default("nodes"));
        let hosts = read_list(fields.or_default("hosts"));

        let job = Self {
            common,
            command: words.into_iter().map(|word| word.0).collect(),
            script: script.as_deref().map(normalize_script),
            settings,
            defaults,
            nodes: nodes.items,
            hosts: hosts.items,
            sealed_command: fields.optional("sealedCommand"),
            command_id: fields.optional("commandId"),
        };
        note_all(file, job.problems_at(&nodes.positions, &hosts.positions));
        job
    }

    pub(in crate::job) fn order(&self, index: usize, accepted: Timestamp) -> Option<ExecOrder> {
        Some(ExecOrder {
            target: self.target(index)?,
            sealed_command: self.sealed_command.clone().unwrap_or_default(),
            settings: self.settings.clone(),
            since: accepted,
        })
    }

    fn clear_text_command(&self) -> Option<ExecCommand> {
        if self.command.is_empty() && self.script.is_none() {
            return None;
        }
        Some(ExecCommand {
            script: self.script.clone(),
            words: self.command.clone(),
        })
    }

    /// Returns the target at `index`. The nodes come first, and then the hosts.
    fn target(&self, index: usize) -> Option<ExecTarget> {
        match index.checked_sub(self.nodes.len()) {
            None => self.node_targets().get(index).map(ExecTarget::Node),
            Some(position) => self
                .with_hosts(|hosts| hosts.get(position))
                .map(ExecTarget::Host),
        }
    }

    fn problems_at(&self, node_positions: &[usize], host_positions: &[usize]) -> Vec<Problem> {
        let mut problems = match (self.clear_text_command(), &self.sealed_command) {
            (Some(_), Some(_)) => vec![Problem::new(
                "sealedCommand",
                "the job also has a command or a script; remove this",
            )],
            (None, Some(_)) => Vec::new(),
            (command, None) => command.unwrap_or_default().problems(),
        };
        if self.settings.max_output().0 > LARGEST_MAX_OUTPUT.0 {
            let fix = format!("use at most {LARGEST_MAX_OUTPUT}");
            problems.push(Problem::new("maxOutput", fix));
        }

        if self.nodes.is_empty() && self.hosts.is_empty() {
            problems.push(Problem::new("nodes", "list at least one node or host"));
        }
        problems.extend(self.node_targets().problems(node_positions));
        problems.extend(self.with_hosts(|hosts| hosts.problems(host_positions)));

        let names: HashSet<_> = self.nodes.iter().map(|node| &node.name).collect();
        for (host, position) in self.hosts.iter().zip(host_positions) {
            if let Some(name) = host.name.as_ref().filter(|name| names.contains(name)) {
                let fix = format!("{name} is also among the nodes; remove one");
                problems.push(Problem::new(format!("hosts[{position}].name"), fix));
            }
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

    fn with_hosts<T>(&self, read: impl FnOnce(HostList<'_>) -> T) -> T {
        read(HostList {
            common: &self.common,
            defaults: &HostSettings::with_access(self.defaults.clone()),
            hosts: &self.hosts,
        })
    }
}

impl Sealed for Exec {}

impl JobSpec for Exec {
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
            // A job that has only hosts needs no cluster.
            targets_nodes: !self.nodes.is_empty(),
            takes_node_lease: !self.settings.no_lock,
            binds_to_manager: false,
            placement_varies: !self.nodes.is_empty() && !self.hosts.is_empty(),
            restarts_agent: false,
            halts_on: &[],
            first_step: Step::Connect,
            completion: Completion::Done,
        }
    }

    fn problems(&self) -> Vec<Problem> {
        self.problems_at(&positions_of(&self.nodes), &positions_of(&self.hosts))
    }

    fn targets(&self, recorded: &BTreeMap<NodeName, SiteName>) -> Vec<Target> {
        let mut targets = self.node_targets().targets(recorded);
        targets.extend(self.with_hosts(|hosts| hosts.targets()));
        targets
    }

    fn retain(&mut self, is_kept: &dyn Fn(usize) -> bool) {
        retain_at(&mut self.hosts, self.nodes.len(), is_kept);
        retain_at(&mut self.nodes, 0, is_kept);
    }

    fn placement(&self, index: usize) -> Option<Placement> {
        if index < self.nodes.len() {
            return Some(Placement::site_and_cluster(&self.common));
        }
        Some(Placement::SITE_ONLY)
    }

    fn host(&self, index: usize, recorded: Option<&Route>) -> Option<Host> {
        match self.target(index)? {
            ExecTarget::Node(node) => node.host(recorded, None),
            ExecTarget::Host(host) => Some(host),
        }
    }

    fn ssh_mut(&mut self) -> Option<SshSettings<'_>> {
        let of_nodes = self.nodes.iter_mut().map(|node| &mut node.host_key);
        let of_hosts = self.hosts.iter_mut().map(|host| &mut host.host_key);
        Some(SshSettings {
            defaults: &mut self.defaults,
            accept_new_host_keys: &mut self.settings.accept_new_host_keys,
            host_keys: of_nodes.chain(of_hosts).enumerate().collect(),
        })
    }

    fn accepts_new_host_keys(&self) -> bool {
        self.settings.accept_new_host_keys
    }

    fn inventory_mut(&mut self) -> Option<&mut Vec<Host>> {
        Some(&mut self.hosts)
    }

    /// Each encryption of one command gives other bytes, and the same id.
    fn clear_generated_fields(&mut self) {
        if self.command_id.is_some() {
            self.sealed_command = None;
        }
    }
}
