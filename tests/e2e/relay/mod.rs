//! `muster ssh` and `muster proxy`.

mod endings;
mod grants;
mod modes;
mod proxy;
mod shell;
mod upgrade;

use serde_json::Value;

use crate::support::{Deployment, Host, Muster, Process, holder_of, lab, lab_file, wait_for};

/// The address of the till in every site.
const TILL: &str = "192.168.1.31";

/// A site behind NAT, with a till and the machine of its agent.
struct Shop {
    /// The site's name in Muster.
    name: &'static str,
    /// The network namespace of its router.
    router: String,
    creds: String,
    till: Host,
    agent_host: Host,
}

impl Shop {
    /// Makes the site's network and its credentials. `prefix` keeps tests apart in the lab.
    fn new(prefix: &str, name: &'static str, deployment: &Deployment, till_flags: &[&str]) -> Self {
        let network = format!("{prefix}-{name}");
        lab(&["site", &network]);
        let host = |role: &str, octet: u8, flags: &[&str]| {
            let place = format!("{network}:{octet}");
            Host::with_flags(
                &format!("{network}-{role}"),
                &[&["--at", &place], flags].concat(),
            )
        };

        Self {
            name,
            router: format!("site:{network}"),
            creds: deployment.enroll(&format!("--site {name} --allow 192.168.1.0/24")),
            till: host("till", 31, till_flags),
            agent_host: host("box", 2, &["--light"]),
        }
    }

    /// Returns the arguments of `ssh` and `proxy` for the till, which need not have joined.
    fn till(&self) -> String {
        format!("--site {} {TILL}", self.name)
    }

    /// Starts an agent in the site's network. The second value owns its state directory.
    fn agent(&self, flags: &str) -> (Process, Muster) {
        self.agent_as(holder_of(&self.creds), flags)
    }

    fn agent_as(&self, machine: Muster, flags: &str) -> (Process, Muster) {
        let command = format!(
            "exec ip netns exec {} muster agent --stats-via off --user root --identity {} {flags}",
            self.agent_host.name,
            lab_file("id")
        );
        let agent = Process::start(&mut machine.shell(&command));
        (agent.wait_for_log("ready"), machine)
    }

    /// Pins the till's host key. The site's agent must be running.
    fn pin_till(&self, user: &Muster) {
        user.run(&format!("hostkeys {}", self.till())).exits(0);
    }

    /// Returns whether the till runs a process with exactly this command line.
    fn till_runs(&self, command: &str) -> bool {
        let processes = self.till.sh("ps -eo args=");
        processes.lines().any(|line| line == command)
    }
}

/// Returns a user with new credentials of this name. `rights` are flags of `muster enroll`.
fn person(deployment: &Deployment, name: &str, rights: &str) -> Muster {
    holder_of(&deployment.enroll(&format!("--operator {name} {rights}")))
}

/// Runs a bash script as `user`, which must succeed, and returns its trimmed standard output.
#[track_caller]
fn script(user: &Muster, text: &str) -> String {
    let mut command = user.shell(&format!("set -euo pipefail\n{text}"));
    let run = Process::start(&mut command).wait().exits(0);
    run.stdout.trim().to_owned()
}

/// Waits until the audit log has an entry with these values, and returns it.
#[track_caller]
fn audit_entry(reader: &Muster, wanted: &Value) -> Value {
    let is_wanted = |entry: &&Value| {
        let mut fields = wanted.as_object().unwrap().iter();
        fields.all(|(name, value)| entry[name] == *value)
    };
    wait_for(&format!("the audit log has {wanted}"), || {
        let entries = reader.run("audit -o json").exits(0).json();
        entries.as_array().unwrap().iter().find(is_wanted).cloned()
    })
}
