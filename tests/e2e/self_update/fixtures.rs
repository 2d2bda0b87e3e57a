//! A service, and the machines and binaries with which its agents are changed.

use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{
    Deployment, Host, Muster, Process, Run, eventually, lab, lab_file, repository, serve, sh,
};

/// Where the installer puts the binary.
pub(super) const INSTALLED: &str = "/usr/local/bin/muster";

/// A deployment with a coordinator, and an admin who works where the root keys are.
pub(super) struct Service {
    pub(super) coordinator: (Process, Muster),
    pub(super) deployment: Deployment,
}

impl Service {
    pub(super) fn start() -> Self {
        Self::start_with("")
    }

    /// Starts the coordinator with these flags.
    pub(super) fn start_with(flags: &str) -> Self {
        let mut deployment = Deployment::start();
        let operator = deployment.file("users/operator.creds");
        deployment.admin.env.push(("NATS_CREDS".into(), operator));

        let creds = deployment.file("coordinator/coordinator.creds");
        Self {
            coordinator: serve(&creds, &format!("coordinator {flags}")),
            deployment,
        }
    }

    /// Stops the coordinator, and starts one that has heard from no agent.
    pub(super) fn restart_coordinator(&mut self) {
        let creds = self.deployment.file("coordinator/coordinator.creds");
        let (old, _) = std::mem::replace(&mut self.coordinator, serve(&creds, "coordinator"));
        old.signal(Signal::TERM).exits(0);
    }

    pub(super) fn admin(&self) -> &Muster {
        &self.deployment.admin
    }

    pub(super) fn run(&self, arguments: &str) -> Run {
        self.admin().run(arguments)
    }

    /// Runs `muster agents upgrade` with JSON output, and with no soak.
    pub(super) fn upgrade(&self, arguments: &str) -> Run {
        self.run(&format!("agents upgrade -y -o json --soak 0 {arguments}"))
    }

    /// Runs `muster agents renew` with JSON output, and with no soak.
    pub(super) fn renew(&self, arguments: &str) -> Run {
        self.run(&format!("agents renew -y -o json --soak 0 {arguments}"))
    }

    /// Enrolls a site, and starts its agent under a supervisor.
    pub(super) fn supervised_site(&self, site: &str) -> (Process, Muster) {
        let creds = self
            .deployment
            .enroll(&format!("--site {site} --out {site}.creds"));
        serve(&self.admin().path(&creds), "supervise agent")
    }

    /// Returns the first row of `muster agents` for a site or a cluster.
    pub(super) fn agent_of(&self, name: &str) -> Value {
        let agents = self.run("agents -o json").exits(0).json();
        let mut rows = agents.as_array().unwrap().iter();
        rows.find(|row| row["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn wait_until_online(&self, name: &str) -> Value {
        eventually(&format!("{name} is online"), || {
            self.agent_of(name)["online"] == true
        });
        self.agent_of(name)
    }

    /// Waits until a site's agent is online, and reports the binary with this SHA-256 hash.
    #[track_caller]
    pub(super) fn wait_for_binary(&self, site: &str, hash: &str) {
        eventually(&format!("{site} is online with the binary {hash}"), || {
            let agent = self.agent_of(site);
            agent["online"] == true && agent["binarySha256"] == hash
        });
    }

    /// Returns the IDs of a site's credentials that have not been revoked, oldest first.
    pub(super) fn valid_credentials(&self, site: &str) -> Vec<Value> {
        let all = self.run("enroll --list -o json").exits(0).json();
        let is_valid =
            |row: &&Value| row["for"] == format!("site-{site}") && row["state"] == "valid";
        let valid = all.as_array().unwrap().iter().filter(is_valid);
        valid.map(|row| row["id"].clone()).collect()
    }

    /// Returns the state of each task of a job, by its target.
    pub(super) fn states(&self, job: &str) -> String {
        let status = self.run(&format!("jobs {job} -o json")).json();
        let state = |task: &Value| format!("{}={}", task["target"], task["state"]).replace('"', "");
        let tasks = status["tasks"].as_array().unwrap().iter();
        tasks.map(state).collect::<Vec<_>>().join(" ")
    }

    /// Builds a stand-in in the admin's home directory, and returns its path.
    pub(super) fn stand_in(&self, name: &str, real: impl AsRef<Path>, flags: &str) -> String {
        let path = self.admin().path(name);
        build_stand_in(&path, real.as_ref(), flags);
        path
    }

    /// Returns a stand-in that runs the binary under test.
    pub(super) fn good_binary(&self, name: &str) -> String {
        self.stand_in(name, &self.admin().program, "")
    }

    /// Writes the installers of these sites, with further flags for `muster enroll`.
    pub(super) fn write_installers(&self, sites: &[&str], flags: &str) -> String {
        let row = |site| format!("{site},{site}-till,192.168.1.21,root\n");
        let rows: String = sites.iter().map(row).collect();
        let sheet = self
            .admin()
            .write("shops.csv", &format!("site,name,address,user\n{rows}"));
        self.deployment.enroll(&format!("-i {sheet} {flags}"));
        sheet
    }

    /// Runs a site's installer on its machine.
    pub(super) fn install(&self, site: &str, machine: &Host) {
        let directory = self.deployment.file(&format!("sites/{site}"));
        let home = lab_file(&format!("hosts/{}/root/root", machine.name));
        sh(&format!("cp -r {directory} {home}"));
        machine.sh(&format!("sh /root/{site}/install.sh; rm -r /root/{site}"));
    }
}

/// Compiles `stand_in.c` with these flags, and pads it to two parts of a transfer. Unless a flag
/// makes it fail, it runs the binary at `real`.
pub(crate) fn build_stand_in(path: &str, real: &Path, flags: &str) {
    sh(&format!(
        "cc -o {path} '-DREAL=\"{}\"' {flags} {}/tests/e2e/self_update/stand_in.c
         head -c 400000 /dev/urandom >>{path}",
        real.display(),
        repository().display()
    ));
}

/// Makes a site behind NAT, and boots the machine for its agent with these flags of `lab host`.
pub(super) fn site_machine(site: &str, flags: &[&str]) -> Host {
    lab(&["site", site]);
    let place = format!("{site}:2");
    let flags = [&["--bare", "--at", &place], flags].concat();
    Host::with_flags(&format!("{site}-box"), &flags)
}

pub(super) fn sha256(path: impl AsRef<Path>) -> String {
    sh(&format!(
        "sha256sum <{} | cut -d' ' -f1",
        path.as_ref().display()
    ))
}

/// Prints the process ID of the agent of a machine's unit, which is its supervisor's child.
pub(super) const AGENT_PID: &str = "pgrep -P $(systemctl show muster-agent -p MainPID --value)";

/// Returns the hash of the binary that a machine's agent really runs.
pub(super) fn running_binary(machine: &Host) -> String {
    machine.sh(&format!(
        "sha256sum </proc/$({AGENT_PID})/exe | cut -d' ' -f1"
    ))
}
