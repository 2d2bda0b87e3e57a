//! Muster as a service, made of separate processes.

use std::process::Command;

use muster_bus::{Bus, Endpoint};
use muster_messages::subject::STATE_BUCKET;
use rustix::process::Signal;
use serde_json::Value;

use super::{Api, Cluster, Muster, Process, block_on, eventually, output_of, repository, wait_for};

/// A nats-server and a coordinator, to which a test adds real or scripted agents.
pub(crate) struct Fleet {
    pub(crate) url: String,
    pub(crate) coordinator: Option<Process>,
    pub(crate) server: Process,
    /// The user who runs both. Its home has the coordinator's keys and the server's store.
    pub(crate) admin: Muster,
}

impl Fleet {
    /// Starts a nats-server with an empty store, and a coordinator.
    pub(crate) fn start() -> Self {
        let mut fleet = Self::start_server(Muster::new());
        fleet.coordinator = Some(fleet.start_coordinator());
        fleet
    }

    /// Starts only the nats-server, on whatever store `admin` has.
    pub(crate) fn start_server(admin: Muster) -> Self {
        // In the lab, the hosts must reach it too. Nothing outside the lab can.
        let address = if std::env::var_os("MUSTER_LAB").is_some() {
            "10.77.0.1"
        } else {
            "127.0.0.1"
        };
        let config = format!(
            "listen: '{address}:-1'\njetstream {{ store_dir: '.', {} }}",
            sync_setting()
        );
        admin.write("nats.conf", &config);
        let server = Process::start(&mut admin.shell("exec nats-server --config nats.conf"))
            .wait_for_log("Server is ready");

        let log = server.stderr();
        let (_, rest) = log.split_once("client connections on ").unwrap();
        let url = format!("nats://{}", rest.lines().next().unwrap());
        Self {
            admin: admin.with("NATS_URL", &url),
            url,
            coordinator: None,
            server,
        }
    }

    /// Stops the nats-server, runs `script` in its directory, and starts it again on the same port.
    pub(crate) fn restart_server_after(&mut self, script: &str) {
        if !self.server.has_exited() {
            self.server.send(Signal::TERM);
        }
        eventually("nats-server has stopped", || self.server.has_exited());
        assert!(self.admin.succeeds(script), "{script}");

        let port = self.url.rsplit(':').next().unwrap();
        let command = format!("exec nats-server --config nats.conf --port {port}");
        self.server =
            Process::start(&mut self.admin.shell(&command)).wait_for_log("Server is ready");
    }

    /// Starts another coordinator with the same keys.
    pub(crate) fn start_coordinator(&self) -> Process {
        self.admin.start("coordinator").wait_for_log("ready")
    }

    /// Opens a new connection to the nats-server.
    pub(crate) fn connect(&self) -> Bus {
        let endpoint = Endpoint {
            servers: vec![self.url.parse().unwrap()],
            ..Endpoint::default()
        };
        block_on(Bus::connect(&endpoint, "test")).unwrap()
    }

    /// Runs asynchronous code with a new connection to the nats-server.
    pub(crate) fn with_bus<T>(&self, action: impl AsyncFnOnce(&Bus) -> T) -> T {
        let bus = self.connect();
        block_on(action(&bus))
    }

    /// Overwrites a key of the store with a value that the coordinator can't decode.
    pub(crate) fn damage_record(&self, key: &str) {
        self.with_bus(async |bus| {
            let bucket = bus.jetstream().get_key_value(STATE_BUCKET).await.unwrap();
            bucket.put(key, "not a record".into()).await.unwrap();
        });
    }

    /// Connects a plain client of the API.
    pub(crate) fn api(&self) -> Api {
        Api::new(self.connect())
    }

    /// Creates a user on another machine, who has nothing but the server's address.
    pub(crate) fn user(&self) -> Muster {
        Muster::new().with("NATS_URL", &self.url)
    }

    /// Starts a real agent. The second value owns its state directory.
    pub(crate) fn agent(&self, arguments: &str) -> (Process, Muster) {
        self.agent_on(self.user(), arguments)
    }

    /// Starts a real agent as the user `machine`.
    pub(crate) fn agent_on(&self, machine: Muster, arguments: &str) -> (Process, Muster) {
        let key = self.admin.path("state/coordinator.pub");
        let machine = machine.with("MUSTER_COORDINATOR_KEY", &key);
        let agent = machine
            .start(&format!("agent {arguments}"))
            .wait_for_log("ready");
        (agent, machine)
    }

    /// Starts a real agent that serves `cluster` under this name.
    pub(crate) fn cluster_agent(&self, cluster: &Cluster, name: &str) -> (Process, Muster) {
        self.agent(&format!(
            "--role cluster --cluster {name} --kubeconfig {}",
            cluster.kubeconfig
        ))
    }

    /// Starts a real agent for a site, which can log in to the lab's hosts.
    ///
    /// It measures no node, so that every login that a test counts is a task's.
    pub(crate) fn site_agent(&self, site: &str, arguments: &str) -> (Process, Muster) {
        self.agent(&format!(
            "--role site --site {site} --stats-via off {} {arguments}",
            Muster::ssh_flags()
        ))
    }

    /// Waits until `muster jobs` shows the job's first task in this state, and returns the job.
    pub(crate) fn wait_for_state(&self, job: &str, state: &str) -> Value {
        let user = self.user();
        wait_for(&format!("the task is {state}"), || {
            let status = user.run(&format!("jobs {job} -o json")).exits(0).json();
            (status["tasks"][0]["state"] == state).then_some(status)
        })
    }

    /// Sends one request to the API from nats-py, and returns the reply's `body` and `headers`.
    #[track_caller]
    pub(crate) fn python_request(&self, name: &str, body: &str) -> Value {
        Self::python_client(
            &self.url,
            &["request", &format!("muster.v1.api.{name}"), body],
        )
    }

    /// Runs `nats_client.py`, which shares no code with Muster and follows only the manual.
    #[track_caller]
    pub(crate) fn python_client(url: &str, arguments: &[&str]) -> Value {
        let script = repository().join("tests/e2e/support/nats_client.py");
        let output = output_of(Command::new("python").arg(script).arg(url).args(arguments));
        serde_json::from_str(&output).unwrap()
    }
}

/// Returns the JetStream setting that syncs each write. It is empty for nats-server 2.9, which
/// would not start with it.
pub(crate) fn sync_setting() -> &'static str {
    let version = output_of(Command::new("nats-server").arg("-v"));
    if version.contains("v2.9.") {
        ""
    } else {
        "sync_interval: always"
    }
}
