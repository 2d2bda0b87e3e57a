//! Someone who reads a failure, and pastes its command into a shell.

use std::ops::Deref;

use super::fix::Fix;
use crate::support::{Cluster, Muster, Process, Run, lab_file};

/// A user of `muster` whose environment has all that a pasted command needs.
pub(super) struct User(pub(super) Muster);

impl User {
    /// Creates a user with the cluster's kubeconfig, and an ssh_config for the lab's hosts.
    pub(super) fn on(cluster: &Cluster) -> Self {
        let muster = Muster::on(cluster);
        muster.write(
            ".ssh/config",
            &format!(
                "User root\nIdentityFile {}\nUserKnownHostsFile {}\n",
                lab_file("id"),
                lab_file("known_hosts")
            ),
        );
        Self(muster)
    }

    /// Runs `muster`, which must fail with this code, and returns the fix.
    #[track_caller]
    pub(super) fn fails(&self, arguments: &str, code: &str) -> Fix {
        let run = self.run(&format!("{arguments} -o json"));
        assert_ne!(run.status, Some(0), "{}", run.text());
        Fix::of(&run, code)
    }

    /// Runs `muster`, which must succeed.
    #[track_caller]
    pub(super) fn passes(&self, arguments: &str) -> Run {
        self.run(arguments).exits(0)
    }

    /// Runs a command from a fix, which must succeed.
    #[track_caller]
    pub(super) fn pastes(&self, command: &str) -> Run {
        Process::start(&mut self.shell(command)).wait().exits(0)
    }

    /// Starts a service with a command from a fix, and waits until it is ready.
    #[track_caller]
    pub(super) fn serves(&self, command: &str) -> Process {
        Process::start(&mut self.shell(&format!("exec {command}"))).wait_for_log("ready")
    }
}

impl Deref for User {
    type Target = Muster;

    fn deref(&self) -> &Muster {
        &self.0
    }
}
