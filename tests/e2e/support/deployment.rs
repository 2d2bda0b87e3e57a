//! A service with credentials, as `muster init` sets it up.

use std::sync::atomic::{AtomicU16, Ordering};

use muster_bus::{Bus, Endpoint};

use super::{Muster, Process, block_on, eventually};

/// The files that `muster init` creates, with their nats-server running.
pub(crate) struct Deployment {
    pub(crate) admin: Muster,
    pub(crate) url: String,
    pub(crate) server: Option<Process>,
}

impl Deployment {
    pub(crate) fn start() -> Self {
        Self::start_as(Muster::new())
    }

    /// Has `admin` create the deployment, and starts its server.
    pub(crate) fn start_as(admin: Muster) -> Self {
        static NEXT_PORT: AtomicU16 = AtomicU16::new(14_222);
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

    pub(crate) fn restart_server(&mut self) {
        self.server = None;
        let mut command = self
            .admin
            .shell("exec nats-server --config deployment/nats/nats.conf");
        self.server = Some(Process::start(&mut command).wait_for_log("Server is ready"));
    }

    pub(crate) fn file(&self, name: &str) -> String {
        self.admin.path(&format!("deployment/{name}"))
    }

    /// Runs `muster enroll`, and returns its output: for one credential, the path of its file.
    pub(crate) fn enroll(&self, flags: &str) -> String {
        self.admin
            .run(&format!("enroll {flags}"))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    pub(crate) fn operator(&self) -> Muster {
        holder_of(&self.file("users/operator.creds"))
    }

    /// Connects with a credentials file. An agent or a verified user needs its own `inbox`.
    pub(crate) fn connect(&self, creds: &str, inbox: Option<&str>) -> Bus {
        block_on(Bus::connect(&self.endpoint(creds, inbox), "test")).unwrap()
    }

    pub(crate) fn endpoint(&self, creds: &str, inbox: Option<&str>) -> Endpoint {
        Endpoint {
            servers: vec![self.url.parse().unwrap()],
            creds: Some(creds.into()),
            ca: Some(self.file("users/ca.crt").into()),
            inbox: inbox.map(str::to_owned),
            ..Endpoint::default()
        }
    }

    pub(crate) fn coordinator(&self) -> (Process, Muster) {
        serve(&self.file("coordinator/coordinator.creds"), "coordinator")
    }

    pub(crate) fn wait_for_agents(&self, count: usize) {
        eventually("the agents are online", || {
            let agents = self.operator().run("agents").stdout;
            agents.matches(" online ").count() == count
        });
    }
}

/// Creates a user on another machine, who has nothing but this credentials file.
pub(crate) fn holder_of(creds: &str) -> Muster {
    Muster::new().with("NATS_CREDS", creds)
}

/// Starts a service with these credentials. The second value owns its state directory.
pub(crate) fn serve(creds: &str, command: &str) -> (Process, Muster) {
    let machine = holder_of(creds);
    (machine.start(command).wait_for_log("ready"), machine)
}
