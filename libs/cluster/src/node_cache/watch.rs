//! The watches on Nodes and CSRs that fill the cache.
//!
//! When either breaks, both start again from a list, so the cache is never partly stale.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::Node;
use kube::api::GetParams;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::gap::Gap;
use super::state::{SharedState, State};
use super::table::{Indexed, Table};
use crate::csr::Request;
use crate::nodes::NodeSummary;

const MIN_RESTART_DELAY: Duration = Duration::from_millis(200);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(5);
const READYZ_TIMEOUT: Duration = Duration::from_secs(5);

/// How long refusals are blamed on an API server that is starting. Without a limit, a cluster
/// that hides `/readyz` would seem to be starting forever.
const STARTUP_GRACE: Duration = Duration::from_secs(30);

/// How often a refused watch on CSRs is tried again. Joins work without that watch.
const CSR_RETRY_DELAY: Duration = Duration::from_secs(30);

/// A kind of object that the cache holds.
trait Watched: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static {
    /// What the cache keeps of each object.
    type Summary: Indexed;

    /// Returns `None` for an object that is not kept.
    fn summarize(self) -> Option<Self::Summary>;

    /// Puts a complete list in the cache.
    fn store_list(state: &mut State, table: Table<Self::Summary>);

    /// Returns this kind's table, once it is listed.
    fn table(state: &mut State) -> Option<&mut Table<Self::Summary>>;
}

impl Watched for Node {
    type Summary = NodeSummary;

    fn summarize(self) -> Option<NodeSummary> {
        Some(self.into())
    }

    fn store_list(state: &mut State, table: Table<NodeSummary>) {
        state.nodes = Some(table);
        state.gap = None;
    }

    fn table(state: &mut State) -> Option<&mut Table<NodeSummary>> {
        state.nodes.as_mut()
    }
}

impl Watched for CertificateSigningRequest {
    type Summary = Request;

    fn summarize(self) -> Option<Request> {
        Request::of(self)
    }

    fn store_list(state: &mut State, table: Table<Request>) {
        state.requests = Some(Ok(table));
    }

    fn table(state: &mut State) -> Option<&mut Table<Request>> {
        state.requests.as_mut()?.as_mut().ok()
    }
}

/// The reason why a watch ended.
enum Interruption {
    /// The API server refused the watch while it was not ready. One that is starting refuses
    /// everyone until it has read its roles.
    ServerStarting,
    Other(Gap),
}

/// Keeps the cache up to date, forever.
pub(super) async fn run(client: Client, state: SharedState) {
    let mut delay = MIN_RESTART_DELAY;
    loop {
        let started = Instant::now();
        let interruption = tokio::select! {
            interruption = watch::<Node>(&client, &state) => interruption,
            interruption = watch_csrs(&client, &state) => interruption,
        };
        invalidate(&mut state.lock(), interruption);

        delay = if started.elapsed() > MAX_RESTART_DELAY {
            MIN_RESTART_DELAY
        } else {
            (delay * 2).min(MAX_RESTART_DELAY)
        };
        tokio::time::sleep(delay).await;
    }
}

/// Empties the cache, and tells the readers why.
fn invalidate(state: &mut State, interruption: Interruption) {
    let gap = match interruption {
        Interruption::ServerStarting => Gap::Outage("the API server is starting".to_owned()),
        Interruption::Other(gap @ Gap::Forbidden(_)) => gap,
        Interruption::Other(gap) => {
            // Only refusals in a row use up the grace period.
            state.refused_since = None;
            gap
        }
    };
    if let Gap::Outage(cause) = &gap
        && state.gap.is_none()
    {
        tracing::warn!("the watch on Nodes and CSRs failed: {cause}; retrying");
    }

    state.nodes = None;
    state.requests = None;
    state.gap = Some(gap);
    state.subscribers.wake_all();
}

/// Watches CSRs. A refusal is shown to the readers, and does not interrupt the watch on Nodes.
async fn watch_csrs(client: &Client, state: &SharedState) -> Interruption {
    loop {
        match watch::<CertificateSigningRequest>(client, state).await {
            Interruption::Other(Gap::Forbidden(reason)) => {
                let mut state = state.lock();
                state.requests = Some(Err(reason));
                state.subscribers.wake_all();
            }
            other => return other,
        }
        tokio::time::sleep(CSR_RETRY_DELAY).await;
    }
}

/// Lists and then watches one kind, until the first error.
async fn watch<K: Watched>(client: &Client, state: &SharedState) -> Interruption {
    let was_ready = is_server_ready(client).await;
    let api = Api::<K>::all(client.clone());
    let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
    let mut listed = Table::default();

    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed = Table::default(),
            Ok(Event::InitApply(object)) => {
                listed.put(&object.name_any(), object.summarize());
            }
            Ok(Event::InitDone) => finish_list::<K>(state, std::mem::take(&mut listed)),
            Ok(Event::Apply(object)) => update::<K>(state, &object.name_any(), object.summarize()),
            Ok(Event::Delete(object)) => update::<K>(state, &object.name_any(), None),
            Err(error) => {
                let gap = Gap::from_watch_error(&error);
                let is_refusal = matches!(gap, Gap::Forbidden(_));
                if is_refusal && is_server_starting(client, state, was_ready).await {
                    return Interruption::ServerStarting;
                }
                return Interruption::Other(gap);
            }
        }
    }
    Interruption::Other(Gap::Listing)
}

fn finish_list<K: Watched>(state: &SharedState, table: Table<K::Summary>) {
    let mut state = state.lock();
    K::store_list(&mut state, table);

    if state.nodes.is_some() && matches!(state.requests, Some(Ok(_))) {
        state.refused_since = None;
    }
    state.subscribers.wake_all();
}

fn update<K: Watched>(state: &SharedState, name: &str, summary: Option<K::Summary>) {
    let mut state = state.lock();
    if let Some(table) = K::table(&mut state) {
        let changed_keys = table.put(name, summary);
        state.subscribers.wake(&changed_keys);
    }
}

/// Returns whether a refusal is blamed on an API server that is starting. It is not if the
/// server was ready both before and after, or if the refusals have outlasted [`STARTUP_GRACE`].
async fn is_server_starting(client: &Client, state: &SharedState, was_ready: bool) -> bool {
    if was_ready && is_server_ready(client).await {
        return false;
    }

    let refused_since = *state.lock().refused_since.get_or_insert_with(Instant::now);
    refused_since.elapsed() <= STARTUP_GRACE
}

async fn is_server_ready(client: &Client) -> bool {
    let Ok(readyz) = kube::core::Request::new("").get("readyz", &GetParams::default()) else {
        return true;
    };

    let response = tokio::time::timeout(READYZ_TIMEOUT, client.request_text(readyz)).await;
    matches!(response, Ok(Ok(_)))
}
