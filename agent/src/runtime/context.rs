//! The state that all of an agent's roles share.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use muster_bus::{Bus, CredentialInfo, SealingKey, Verifier};
use muster_messages::api::UpdateMethod;
use muster_messages::relay::ListenerId;
use muster_messages::task::{QueueScope, Role};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::supervision::Supervision;

/// Whether this process runs under Kubernetes, Docker or Podman.
static IS_IN_CONTAINER: LazyLock<bool> = LazyLock::new(|| {
    let markers = ["/.dockerenv", "/run/.containerenv"];
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
        || markers.iter().any(|marker| Path::new(marker).exists())
});

/// An agent's connection, its keys, and the signals that stop it.
pub(crate) struct AgentContext {
    pub(crate) bus: Bus,
    pub(crate) name: String,
    pub(crate) lane: QueueScope,
    /// Verifies what the coordinator has signed.
    pub(crate) coordinator: Verifier,
    /// Decrypts the credentials and inputs in jobs.
    pub(crate) sealing_key: SealingKey,
    /// The ID under which it takes each site's sessions. Heartbeats announce them.
    pub(crate) listeners: watch::Sender<HashMap<Role, ListenerId>>,
    /// The cluster roles that have lost their API servers. Heartbeats announce them.
    pub(crate) outages: watch::Sender<HashSet<Role>>,
    /// Set if jobs can replace the agent's binary and its credentials.
    pub(crate) supervision: Option<Supervision>,
    /// The credential that the agent depends on. Heartbeats announce it.
    pub(crate) credential: watch::Sender<Option<CredentialInfo>>,
    /// Canceled when the agent must exit, so that its supervisor can try a change.
    pub(crate) restarting: CancellationToken,
    /// The first phase of a shutdown: no more tasks are pulled.
    pub(crate) draining: CancellationToken,
    /// The second phase of a shutdown: unfinished tasks are given back.
    pub(crate) stopping: CancellationToken,
    /// The tasks and requests that are being handled.
    pub(crate) tasks: TaskTracker,
    /// The loops that run for as long as the agent does.
    pub(crate) background: TaskTracker,
}

impl AgentContext {
    pub(crate) fn new(
        bus: Bus,
        name: String,
        lane: QueueScope,
        coordinator: Verifier,
        sealing_key: SealingKey,
    ) -> Self {
        let stopping = CancellationToken::new();
        Self {
            supervision: None,
            credential: watch::Sender::new(bus.credential().cloned()),
            restarting: CancellationToken::new(),
            bus,
            name,
            lane,
            coordinator,
            sealing_key,
            listeners: watch::Sender::default(),
            outages: watch::Sender::default(),
            draining: stopping.child_token(),
            stopping,
            tasks: TaskTracker::new(),
            background: TaskTracker::new(),
        }
    }

    /// Lets jobs replace the agent's binary and its credentials.
    pub(crate) fn supervise(&mut self, supervision: Supervision) {
        let confirmed = supervision.confirmed_credential.clone();
        self.credential.send_replace(Some(confirmed));
        self.supervision = Some(supervision);
    }

    /// Returns how the agent's binary and its credentials are replaced.
    pub(crate) fn update_method(&self) -> UpdateMethod {
        if self.supervision.is_some() {
            UpdateMethod::Remote
        } else if *IS_IN_CONTAINER {
            UpdateMethod::Container
        } else {
            UpdateMethod::Manual
        }
    }

    /// Runs `work` in the background until the agent stops pulling tasks.
    pub(crate) fn spawn_until_draining(&self, work: impl Future<Output = ()> + Send + 'static) {
        let draining = self.draining.clone();
        self.background
            .spawn(draining.run_until_cancelled_owned(work));
    }

    /// Runs `work` in the background until the agent gives its tasks back.
    pub(crate) fn spawn_until_stopping(&self, work: impl Future<Output = ()> + Send + 'static) {
        let stopping = self.stopping.clone();
        self.background
            .spawn(stopping.run_until_cancelled_owned(work));
    }
}
