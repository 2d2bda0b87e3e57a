//! Reaching hosts, against real sshd.
//!
//! A join of a host that has joined already goes through the whole login, so one host serves many
//! variants.

mod config;
mod host_keys;
mod jumps;
mod keys;
mod known_hosts;
mod passwords;
mod reused_shell;
mod root;
mod uploads;

use crate::support::{Cluster, Host, Muster, Process, assert_has, eventually, lab_file, output_of};

pub(crate) const PASSWORD: &str = "it's \"m4rker\" $(x) \\n é";

/// Creates a user whose `~/.ssh` has nothing but a `known_hosts` with the lab's host keys.
fn user_on(cluster: &Cluster) -> Muster {
    let user = Muster::on(cluster);
    user.sh(&format!(
        "mkdir .ssh; ln -s {} .ssh/known_hosts",
        lab_file("known_hosts")
    ));
    user
}

/// What the SSH tests do as a user of `muster`.
trait User {
    /// Runs a script in the user's home.
    fn sh(&self, script: &str) -> String;
    /// Joins with no flags but these, and returns all that was printed.
    fn joins(&self, arguments: &str) -> String;
    /// Asserts that a join fails with this code and cause, and returns all that was printed.
    fn is_refused(&self, arguments: &str, code: &str, cause: &str) -> String;
    /// Starts an ssh-agent at `agent.sock`.
    fn start_ssh_agent(&self) -> Process;
}

impl User for Muster {
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        output_of(&mut self.shell(&format!("set -euo pipefail\n{script}")))
    }

    #[track_caller]
    fn joins(&self, arguments: &str) -> String {
        eprintln!("join {arguments}");
        self.run(&format!("join --recheck -o json {arguments}"))
            .exits(0)
            .text()
    }

    #[track_caller]
    fn is_refused(&self, arguments: &str, code: &str, cause: &str) -> String {
        eprintln!("join {arguments}");
        let run = self.run(&format!("join --recheck -o json {arguments}"));
        let text = run.text();
        assert_has(&run.fails_with(code), cause);
        text
    }

    fn start_ssh_agent(&self) -> Process {
        let agent = Process::start(&mut self.shell("exec ssh-agent -D -a agent.sock"));
        eventually("ssh-agent listens", || {
            agent.stdout().contains("SSH_AUTH_SOCK")
        });
        agent
    }
}

/// What the SSH tests do on a host.
pub(crate) trait Server {
    /// Starts one more sshd, whose `settings` come ahead of the usual ones. Returns its
    /// `ADDRESS:PORT`.
    fn sshd(&self, port: u16, settings: &str) -> String;
    fn sshd_log(&self, port: u16) -> String;
    /// Adds an account that has [`PASSWORD`] and accepts the lab's key.
    fn add_user(&self, name: &str, useradd_flags: &str);
    fn authorize(&self, public_keys: &str);
    /// Returns one of `/etc/ssh/*.pub`, without its comment.
    fn public_key(&self, name: &str) -> String;
}

impl Server for Host {
    fn sshd(&self, port: u16, settings: &str) -> String {
        let usual = "PermitRootLogin yes\nUsePAM yes";
        self.write(
            &format!("/etc/ssh/{port}.conf"),
            &format!("Port {port}\nPidFile /run/{port}.pid\n{settings}\n{usual}"),
        );
        self.sh(&format!(
            "mkdir -p /run/sshd; /usr/sbin/sshd -f /etc/ssh/{port}.conf -E /var/log/{port}.log"
        ));
        eventually("sshd listens", || self.has(&format!("/run/{port}.pid")));
        format!("{}:{port}", self.address)
    }

    fn sshd_log(&self, port: u16) -> String {
        self.sh(&format!("cat /var/log/{port}.log"))
    }

    fn add_user(&self, name: &str, useradd_flags: &str) {
        self.write("/root/password", &format!("{name}:{PASSWORD}"));
        self.sh(&format!(
            "useradd -m {useradd_flags} {name}; chpasswd -c SHA512 </root/password
             cp -r /root/.ssh ~{name}; chown -R {name} ~{name}/.ssh"
        ));
    }

    fn authorize(&self, public_keys: &str) {
        self.write("/root/.ssh/authorized_keys", public_keys);
    }

    fn public_key(&self, name: &str) -> String {
        self.sh(&format!("cut -d' ' -f1,2 /etc/ssh/{name}.pub"))
    }
}
