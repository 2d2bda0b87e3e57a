//! Credentials, and what is in deploy/.

/// Skips the rest of the test unless it can run a [`Deployment`].
///
/// The configuration that `init` writes syncs each write, which nats-server 2.9 can't.
macro_rules! needs_deployment {
    () => {
        needs_lab!();
        if $crate::support::sync_setting().is_empty() {
            return $crate::support::skip("it needs nats-server 2.10");
        }
    };
}

mod chart;
mod compose;
mod confinement;
mod existing;
mod forged_tasks;
mod sites;

use std::sync::atomic::{AtomicU16, Ordering};

use crate::support::{Cluster, Host, Muster, Process, eventually, lab_file, repository, sh};

/// The files that `muster init` creates, with their nats-server running.
struct Deployment {
    admin: Muster,
    url: String,
    server: Option<Process>,
}

impl Deployment {
    fn start() -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(14_222);
        let admin = Muster::new();
        let port = NEXT_PORT.fetch_add(1, Ordering::Relaxed);
        admin
            .run(&format!("init --host 10.77.0.1 --port {port}"))
            .exits(0);
        let mut deployment = Self {
            admin,
            url: format!("tls://10.77.0.1:{port}"),
            server: None,
        };
        deployment.restart_server();
        deployment
    }

    fn restart_server(&mut self) {
        self.server = None;
        let mut command = self
            .admin
            .shell("exec nats-server --config deployment/nats/nats.conf");
        self.server = Some(Process::start(&mut command).wait_for_log("Server is ready"));
    }

    fn file(&self, name: &str) -> String {
        self.admin.path(&format!("deployment/{name}"))
    }

    /// Runs `muster enroll`, and returns its output: for one credential, the path of its file.
    fn enroll(&self, flags: &str) -> String {
        self.admin
            .run(&format!("enroll {flags}"))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    fn operator(&self) -> Muster {
        holder_of(&self.file("users/operator.creds"))
    }

    fn coordinator(&self) -> (Process, Muster) {
        serve(&self.file("coordinator/coordinator.creds"), "coordinator")
    }

    fn wait_for_agents(&self, count: usize) {
        eventually("the agents are online", || {
            let agents = self.operator().run("agents").stdout;
            agents.matches(" online ").count() == count
        });
    }
}

/// Creates a user on another machine, who has nothing but this credentials file.
fn holder_of(creds: &str) -> Muster {
    Muster::new().with("NATS_CREDS", creds)
}

/// Starts a service with these credentials. The second value owns its state directory.
fn serve(creds: &str, command: &str) -> (Process, Muster) {
    let machine = holder_of(creds);
    (machine.start(command).wait_for_log("ready"), machine)
}

#[test]
fn the_systemd_units_join_a_host() {
    needs_deployment!();
    let cluster = Cluster::main();
    let deployment = Deployment::start();
    let server = Host::new("server");
    let host = Host::new("by-unit");
    let root = lab_file("hosts/server/root");
    let agent = deployment.enroll("--cluster prod --site prod");

    sh(&format!(
        "cp {} {root}/usr/local/bin/; cp {}/deploy/systemd/* {root}/etc/systemd/system/; \
         cd {root}/etc; mkdir -pm700 muster/agent
         cp {} muster/; cp {agent} muster/agent/muster.creds; cp {} {} {} muster/agent/",
        deployment.admin.program.display(),
        repository().display(),
        deployment.file("coordinator/coordinator.creds"),
        cluster.kubeconfig,
        lab_file("id"),
        lab_file("known_hosts"),
    ));
    let files = "/run/credentials/muster-agent.service/file_";
    server.write(
        "/etc/default/muster-agent",
        &format!(
            "MUSTER_FLAGS=--kubeconfig {files}admin.conf --identity {files}id \
             --known-hosts {files}known_hosts"
        ),
    );
    assert_eq!(
        server.sh("systemd-analyze verify /etc/systemd/system/muster-*.service 2>&1"),
        ""
    );

    server.sh("systemctl enable --now muster-coordinator muster-agent");
    deployment.wait_for_agents(2);
    deployment
        .operator()
        .run(&format!("join {}", host.arg()))
        .exits(0);
    cluster.assert_joined(&host);
    assert_eq!(
        server.sh("ps -o uid= -C muster | sort -u | grep -cvw 0"),
        "2",
        "each has a user of its own"
    );
}
