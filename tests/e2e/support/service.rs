//! A service made of separate processes.

use std::process::Command;

use muster_bus::{Bus, Endpoint};
use serde_json::Value;

use super::{Cluster, Muster, Process, eventually, output_of, repository};

/// A nats-server and a coordinator. The tests add agents.
pub(crate) struct Fleet {
    pub(crate) url: String,
    pub(crate) coordinator: Option<Process>,
    pub(crate) server: Process,
    /// Holds the coordinator's keys and the server's store.
    pub(crate) office: Muster,
}

impl Fleet {
    pub(crate) fn start() -> Self {
        let mut fleet = Self::start_server(Muster::new());
        fleet.coordinator = Some(fleet.start_coordinator());
        fleet
    }

    /// With no coordinator yet, and with whatever store and keys the office has.
    pub(crate) fn start_server(office: Muster) -> Self {
        // The lab's hosts reach it too, and nothing else can.
        let address = if std::env::var_os("MUSTER_LAB").is_some() {
            "10.77.0.1"
        } else {
            "127.0.0.1"
        };
        office.write(
            "nats.conf",
            &format!(
                "listen: '{address}:-1'\njetstream {{ store_dir: '.', {} }}",
                sync_setting()
            ),
        );
        let server = Process::start(&mut office.shell("exec nats-server --config nats.conf"))
            .until_it_says("Server is ready");
        let log = server.stderr();
        let url = format!(
            "nats://{}",
            log.split("client connections on ")
                .nth(1)
                .unwrap()
                .lines()
                .next()
                .unwrap()
        );
        Self {
            office: office.with("NATS_URL", &url),
            url,
            coordinator: None,
            server,
        }
    }

    pub(crate) fn start_coordinator(&self) -> Process {
        self.office.start("coordinator").until_it_says("ready")
    }

    pub(crate) fn with_bus<T>(&self, act: impl AsyncFnOnce(&Bus) -> T) -> T {
        let endpoint = Endpoint {
            servers: vec![self.url.parse().unwrap()],
            ..Endpoint::default()
        };
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(async { act(&Bus::connect(&endpoint, "test").await.unwrap()).await })
    }

    /// Someone on another machine, with nothing but the server's address.
    pub(crate) fn user(&self) -> Muster {
        Muster::new().with("NATS_URL", &self.url)
    }

    /// An agent with a state folder of its own, which lives as long as the returned pair.
    pub(crate) fn agent(&self, arguments: &str) -> (Process, Muster) {
        let machine = self.user().with(
            "MUSTER_COORDINATOR_KEY",
            &self.office.path("state/coordinator.pub"),
        );
        let agent = machine
            .start(&format!("agent {arguments}"))
            .until_it_says("ready");
        (agent, machine)
    }

    pub(crate) fn cluster_agent(&self, cluster: &Cluster, name: &str) -> (Process, Muster) {
        self.agent(&format!(
            "--role cluster --cluster {name} --kubeconfig {}",
            cluster.kubeconfig
        ))
    }

    pub(crate) fn site_agent(&self, site: &str, arguments: &str) -> (Process, Muster) {
        self.agent(&format!(
            "--role site --site {site} {} {arguments}",
            Muster::ssh_flags()
        ))
    }

    pub(crate) fn wait_for_state(&self, job: &str, state: &str) -> Value {
        let status = || {
            self.user()
                .run(&format!("jobs {job} -o json"))
                .exits(0)
                .json()
        };
        eventually(&format!("the task is {state}"), || {
            status()["tasks"][0]["state"] == state
        });
        status()
    }

    /// Runs the client written with nats-py, which knows only what the manual says.
    #[track_caller]
    pub(crate) fn foreign_client(url: &str, arguments: &[&str]) -> Value {
        let script = repository().join("tests/e2e/support/nats_client.py");
        serde_json::from_str(&output_of(
            Command::new("python").arg(script).arg(url).args(arguments),
        ))
        .unwrap()
    }
}

/// nats-server 2.9 does not start with it.
pub(crate) fn sync_setting() -> &'static str {
    if output_of(Command::new("nats-server").arg("-v")).contains("v2.9.") {
        ""
    } else {
        "sync_interval: always"
    }
}
