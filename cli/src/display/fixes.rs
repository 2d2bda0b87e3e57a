//! Completes the commands in a fix, so that they reach the same service and cluster when pasted.
//!
//! Agents and the coordinator write fixes, but can't know which flags the user has typed.

use std::sync::OnceLock;

use muster_messages::api::JobInfo;
use muster_messages::value::{ClusterName, Managed};

use super::output::note;
use super::text::printable;

static CARRIED: OnceLock<CarriedFlags> = OnceLock::new();

/// A flag with its value.
#[derive(Clone)]
pub(crate) struct Flag {
    name: &'static str,
    value: String,
}

impl Flag {
    pub(crate) fn new(name: &'static str, value: impl ToString) -> Self {
        let value = value.to_string();
        Self { name, value }
    }
}

/// The flags of this command that the user's next command needs too.
#[derive(Clone, Default)]
pub(crate) struct CarriedFlags {
    /// The flags that select the service, or the state directory of embedded mode.
    pub(crate) service: Vec<Flag>,
    /// `--kubeconfig` and `--context`.
    pub(crate) kubeconfig: Vec<Flag>,
    pub(crate) cluster: Option<ClusterName>,
    pub(crate) managed: Option<Managed>,
    /// The cluster that the user's next command would use without `--cluster`.
    pub(crate) default_cluster: ClusterName,
}

impl CarriedFlags {
    /// Makes every fix that is printed from now on carry these flags.
    pub(crate) fn install(self) {
        let _ = CARRIED.set(self);
    }

    /// Adds flags to each command in backticks.
    fn complete(&self, text: &str) -> String {
        let mut parts: Vec<String> = text.split('`').map(str::to_owned).collect();
        let last = parts.len() - 1;
        for command in parts[..last].iter_mut().skip(1).step_by(2) {
            *command = self.complete_command(command);
        }
        parts.join("`")
    }

    fn complete_command(&self, line: &str) -> String {
        // What follows either of these belongs to another program.
        let ends = [" | ", " -- "]
            .into_iter()
            .filter_map(|mark| line.find(mark));
        let (command, rest) = line.split_at(ends.min().unwrap_or(line.len()));
        let words: Vec<&str> = command.split_whitespace().collect();

        let mut completed = command.to_owned();
        for Flag { name, value } in self.flags_for(&words) {
            if !words.contains(&name) {
                completed += &format!(" {name} {}", muster_ssh::quote(&value));
            }
        }
        completed + rest
    }

    /// Returns the flags that apply to the command with these words.
    fn flags_for(&self, words: &[&str]) -> Vec<Flag> {
        let name = match words {
            ["muster", name, ..] => *name,
            // The kubeconfig leads kubectl to the management cluster, not to a managed one.
            ["kubectl", verb, _, ..] if *verb != "kustomize" && self.managed.is_none() => {
                return self.kubeconfig.clone();
            }
            _ => return Vec::new(),
        };

        let mut flags = self.service.clone();
        match name {
            "up" | "init" | "enroll" | "revoke" | "context" | "validate" | "inventory" => {
                flags.clear();
            }
            // A service has its own credentials.
            "agent" | "coordinator" => flags.retain(|flag| flag.name == "--nats"),
            // A job knows its cluster, and the lists are meant to show all clusters.
            "jobs" | "watch" | "explain" | "pause" | "resume" | "retry" | "cancel" | "agents"
            | "refused" | "pins" => {}
            "clusters" | "sites" => flags.extend_from_slice(&self.kubeconfig),
            _ => {
                flags.extend(self.cluster.iter().map(|name| Flag::new("--cluster", name)));
                flags.extend_from_slice(&self.kubeconfig);
                flags.extend(self.managed.iter().map(managed_flag));
            }
        }
        flags
    }
}

fn managed_flag(managed: &Managed) -> Flag {
    match managed {
        Managed::Workload(name) => Flag::new("--workload", name),
        Managed::Member(name) => Flag::new("--member", name),
    }
}

/// Returns `text` with the user's flags added to each command in backticks.
pub(crate) fn with_user_flags(text: &str) -> String {
    match CARRIED.get() {
        Some(carried) => carried.complete(text),
        None => text.to_owned(),
    }
}

/// Does the same as [`with_user_flags`], and also points the commands at the cluster of `job`.
pub(super) fn with_job_flags(text: &str, job: &JobInfo) -> String {
    let mut carried = CARRIED.get().cloned().unwrap_or_default();
    if carried.cluster.is_some() || job.cluster != carried.default_cluster {
        carried.cluster = Some(job.cluster.clone());
    }
    carried.managed.clone_from(&job.managed);
    carried.complete(text)
}

/// Prints a line with commands for the user to run, on standard error.
pub(crate) fn advice(line: &str) {
    note(&printable(&with_user_flags(line)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_gets_only_the_flags_that_apply_to_it() {
        let carried = CarriedFlags {
            service: vec![Flag::new("--creds", "my file")],
            kubeconfig: vec![Flag::new("--context", "lab")],
            cluster: Some("prod".parse().unwrap()),
            ..CarriedFlags::default()
        };

        for (fix, completed) in [
            (
                "run `muster leave a` or `muster retry j1`",
                "run `muster leave a --creds 'my file' --cluster prod --context lab` or \
                 `muster retry j1 --creds 'my file'`",
            ),
            (
                "`muster jobs j1 | less`",
                "`muster jobs j1 --creds 'my file' | less`",
            ),
            (
                "`muster doctor --cluster b`",
                "`muster doctor --cluster b --creds 'my file' --context lab`",
            ),
            (
                "`muster exec a -- ls --context`",
                "`muster exec a --creds 'my file' --cluster prod --context lab -- ls --context`",
            ),
            ("`kubectl uncordon a`", "`kubectl uncordon a --context lab`"),
        ] {
            assert_eq!(carried.complete(fix), completed);
        }
        for unchanged in [
            "`muster enroll --site a`, `muster agent`, `systemctl restart kubelet`",
            "muster leave a, and an open `muster leave a",
            "",
        ] {
            assert_eq!(carried.complete(unchanged), unchanged);
        }
    }
}
