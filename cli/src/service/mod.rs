//! The service that a command talks to: the one at `--nats`, or else an embedded one.

mod cordons;
pub(crate) mod embedded_agent;

use std::fs::File;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_broker::{Broker, Listen};
use muster_bus::{Bus, Endpoint, Signer, Storage};
use muster_client::Client;
use muster_coordinator::Coordinator;
use muster_messages::access::User;
use muster_messages::api::RequestKind;
use muster_messages::permission::Party;
use muster_messages::subject;
use muster_messages::task::QueueScope;

use crate::error::{Error, Result};
use crate::flags::GlobalFlags;
use crate::state::StateDir;
use crate::{display, process};

/// Runs `command` against the service, and shuts an embedded one down afterward.
///
/// An embedded service also mentions the jobs that earlier commands left unfinished.
pub(crate) async fn with_client<T>(
    global: &GlobalFlags,
    command: impl AsyncFnOnce(&Client) -> Result<T>,
) -> Result<T> {
    if let Some(endpoint) = global.endpoint()? {
        return command(&connect(&endpoint, global).await?).await;
    }

    let state = global.open_state()?;
    let service = EmbeddedService::start(&state, Listen::Prefer(0)).await?;
    let result = command(&service.client).await;
    service.return_nodes_to_service(&state).await;
    service.mention_abandoned_jobs(&state);
    service.stop().await;
    result
}

/// Does the same as [`with_client`], without mentioning unfinished jobs.
pub(crate) async fn with_client_quietly<T>(
    global: &GlobalFlags,
    command: impl AsyncFnOnce(&Client) -> Result<T>,
) -> Result<T> {
    if let Some(endpoint) = global.endpoint()? {
        return command(&connect(&endpoint, global).await?).await;
    }

    let state = global.open_state()?;
    let service = EmbeddedService::start(&state, Listen::Prefer(0)).await?;
    let result = command(&service.client).await;
    service.return_nodes_to_service(&state).await;
    service.stop().await;
    result
}

/// Runs `command` with a connection that may read and write the store itself. It starts no coordinator.
pub(crate) async fn with_store<T>(
    global: &GlobalFlags,
    command: impl AsyncFnOnce(&Bus) -> Result<T>,
) -> Result<T> {
    let Some(mut endpoint) = global.endpoint()? else {
        let state = global.open_state()?;
        display::note(&format!(
            "mode: embedded (the store in {})",
            state.path().display()
        ));
        let (broker, bus) = Broker::join(state.path(), Listen::Prefer(0), note_download).await?;
        let result = command(&bus).await;
        bus.close().await;
        broker.leave().await;
        return result;
    };

    if global
        .nats
        .enrollment()?
        .is_some_and(|it| it.signing_key.is_none())
    {
        return Err(Error::bad_input(
            "only a coordinator's credentials may use the store; pass --creds with \
             coordinator/coordinator.creds in the deployment directory",
        ));
    }
    announce_mode(global)?;
    endpoint.inbox = Some(subject::inbox(None));
    command(&Bus::connect(&endpoint, "muster").await?).await
}

/// Runs a command that may query the cluster before its job, with one embedded NATS server for both.
pub(crate) async fn sharing_broker<T>(
    global: &GlobalFlags,
    command: impl Future<Output = Result<T>>,
) -> Result<T> {
    if !global.is_embedded()? || global.cluster.lacks_kubeconfig() {
        return command.await;
    }

    let state = global.open_state()?;
    let (broker, bus) = Broker::join(state.path(), Listen::Prefer(0), note_download).await?;
    bus.close().await;
    let result = command.await;
    broker.leave().await;
    result
}

fn note_download(version: &str) {
    display::note(&format!("downloading nats-server {version}"));
}

/// Says whether a job runs embedded or on a service. Only a process's first call prints.
pub(crate) fn announce_mode(global: &GlobalFlags) -> Result<()> {
    static ONCE: Once = Once::new();

    let mut line = match global.endpoint()? {
        Some(endpoint) => format!("mode: service at {endpoint}"),
        None => "mode: embedded (no service; this command does the work, from this machine)".into(),
    };
    if let Some(name) = global.active_context() {
        line += &format!(" (context {name})");
    }

    ONCE.call_once(|| display::note(&line));
    Ok(())
}

/// Returns the error for `--detach` in embedded mode.
pub(crate) fn detach_needs_service() -> Error {
    Error::bad_input(
        "--detach needs a service, because an embedded job runs only while its command does; \
         remove --detach, or start a service with `muster up` and pass --nats",
    )
}

/// Connects to a running service, as a person.
async fn connect(endpoint: &Endpoint, global: &GlobalFlags) -> Result<Client> {
    let mention_context = |error| global.mention_context(error);
    if let Err(mut error) = global.cluster.refuse_kubeconfig() {
        if !global.cluster.contexts.is_empty() {
            error = error.with_hint("to select a Muster context, use --use-context");
        }
        return Err(mention_context(error));
    }
    let parties = global.nats.user_parties().map_err(mention_context)?;
    let user = global.nats.verified_user().map_err(mention_context)?;

    let mut endpoint = endpoint.clone();
    endpoint.inbox = user.as_ref().map(User::inbox_prefix);
    let bus = Bus::connect(&endpoint, "muster").await;
    let client = new_client(bus.map_err(|error| mention_context(error.into()))?);

    if let Some(user) = user {
        if global.nats.lists_subject(&format!("{}.*", subject::API)) {
            return Ok(client.verified_if_supported(user));
        }
        return Ok(client.verified(user));
    }
    if !matches!(parties[..], [Party::Subscriber(_)]) {
        return Ok(client);
    }

    let nodes = subject::request(RequestKind::Nodes);
    if global.nats.lists_subject(&nodes) {
        Ok(client.read_only())
    } else {
        Ok(client.read_only_without_cluster_queries())
    }
}

fn new_client(bus: Bus) -> Client {
    Client::new(bus, &author())
}

/// Returns the name under which a user who is not verified submits jobs.
pub(crate) fn author() -> String {
    format!("{}@{}", process::local_user(), process::hostname())
}

/// A coordinator in this process, on the NATS server that the state directory's commands share.
pub(crate) struct EmbeddedService {
    pub(crate) client: Client,
    pub(crate) coordinator: Coordinator,
    pub(crate) broker: Broker,
}

impl EmbeddedService {
    pub(crate) async fn start(state: &StateDir, listen: Listen) -> Result<Self> {
        let signer = state.signer()?;
        let (broker, bus) = Broker::join(state.path(), listen, note_download).await?;
        let coordinator = start_coordinator(&bus, signer, Storage::default()).await?;

        Ok(Self {
            client: new_client(bus),
            coordinator,
            broker,
        })
    }

    /// Names each unfinished job whose command has gone. Only a process's first call does so.
    pub(crate) fn mention_abandoned_jobs(&self, state: &StateDir) {
        static HAS_MENTIONED: AtomicBool = AtomicBool::new(false);
        if HAS_MENTIONED.swap(true, Ordering::Relaxed) {
            return;
        }

        for info in self.coordinator.unfinished_jobs() {
            if let Some(scope) = &info.lane
                && is_abandoned(state, scope)
            {
                let kind = info.kind.to_string();
                let article = if kind.starts_with(['A', 'E', 'I', 'O', 'U']) {
                    "an"
                } else {
                    "a"
                };
                display::advice(&format!(
                    "note: {article} {kind} job with {targets} is unfinished; continue it with \
                     `muster resume {job}`, or cancel it with `muster cancel {job}`",
                    targets = display::count(info.targets, "target"),
                    job = info.job,
                ));
            }
        }
    }

    /// Uncordons the nodes that this or an earlier command has left cordoned, if they are healthy.
    pub(crate) async fn return_nodes_to_service(&self, state: &StateDir) {
        cordons::uncordon_all(&self.coordinator, self.client.bus(), state).await;
    }

    pub(crate) async fn stop(self) {
        self.coordinator.stop().await;
        self.client.bus().clone().close().await;
        self.broker.leave().await;
    }
}

/// Whether no command holds the lock of this scope.
fn is_abandoned(state: &StateDir, scope: &QueueScope) -> bool {
    let Ok(path) = state.scope_file(scope) else {
        return false;
    };
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
}

/// Starts a coordinator, after a warning if the NATS server is too old.
pub(crate) async fn start_coordinator(
    bus: &Bus,
    signer: Signer,
    storage: Storage,
) -> Result<Coordinator> {
    if let Some(warning) = bus.version_warning() {
        tracing::warn!("{warning}");
    }
    Ok(Coordinator::start(bus.clone(), signer, storage).await?)
}
