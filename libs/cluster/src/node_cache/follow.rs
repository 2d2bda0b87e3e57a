//! The two watches. When either breaks, both start again from a list, so the copy is never partly stale.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::table::{Keyed, Table};
use super::{Gap, SharedState, State, lock};
use crate::csr::Request;
use crate::error::root_cause;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_START: Duration = Duration::from_secs(30);
/// How often a refused watch on CSRs is tried again. Joins work without it.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);

pub(super) async fn run(client: Client, state: SharedState) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let started = Instant::now();
        let gap = tokio::select! {
            gap = nodes(&client, &state) => gap,
            gap = requests(&client, &state) => gap,
        };
        {
            let mut state = lock(&state);
            if let (Gap::Outage(cause), None) = (&gap, &state.trouble) {
                tracing::warn!("lost the watch on Nodes and CSRs: {cause}; retrying");
            }
            // Only refusals in a row count towards believing one.
            state
                .doubted_since
                .take_if(|_| !matches!(&gap, Gap::Forbidden(_)) && gap != starting());
            (state.nodes, state.requests, state.trouble) = (None, None, Some(gap));
            state.wake_all();
        }
        pause = if started.elapsed() > LONGEST_PAUSE {
            SHORTEST_PAUSE
        } else {
            (pause * 2).min(LONGEST_PAUSE)
        };
        tokio::time::sleep(pause).await;
    }
}

async fn nodes(client: &Client, state: &SharedState) -> Gap {
    let listed = |state: &mut State, table| (state.nodes, state.trouble) = (Some(table), None);
    follow(
        client,
        state,
        |node: Node| Some(node.into()),
        listed,
        |state| state.nodes.as_mut(),
    )
    .await
}

async fn requests(client: &Client, state: &SharedState) -> Gap {
    loop {
        let listed = |state: &mut State, table| state.requests = Some(Ok(table));
        match follow::<CertificateSigningRequest, _>(client, state, Request::of, listed, |state| {
            state.requests.as_mut()?.as_mut().ok()
        })
        .await
        {
            Gap::Forbidden(reason) => {
                let mut state = lock(state);
                state.requests = Some(Err(reason));
                state.wake_all();
            }
            other => return other,
        }
        tokio::time::sleep(AFTER_REFUSAL).await;
    }
}

/// Lists and then watches one kind, until the first error.
async fn follow<K, T: Keyed>(
    client: &Client,
    state: &SharedState,
    summarize: fn(K) -> Option<T>,
    listed: fn(&mut State, Table<T>),
    live: fn(&mut State) -> Option<&mut Table<T>>,
) -> Gap
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let mut events =
        watcher::watcher(Api::<K>::all(client.clone()), watcher::Config::default()).boxed();
    let (mut listing, was_ready) = (Table::default(), is_ready(client).await);
    let put = |name: String, item| {
        let mut state = lock(state);
        let changed = live(&mut state)
            .map(|table| table.put(&name, item))
            .unwrap_or_default();
        state.wake(&changed);
    };
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listing = Table::default(),
            Ok(Event::InitApply(object)) => {
                drop(listing.put(&object.name_any(), summarize(object)))
            }
            Ok(Event::InitDone) => {
                let mut state = lock(state);
                listed(&mut state, std::mem::take(&mut listing));
                if let (Some(_), Some(Ok(_))) = (&state.nodes, &state.requests) {
                    state.doubted_since = None;
                }
                state.wake_all();
            }
            Ok(Event::Apply(object)) => put(object.name_any(), summarize(object)),
            Ok(Event::Delete(object)) => put(object.name_any(), None),
            Err(error) => return unless_starting(client, state, gap(&error), was_ready).await,
        }
    }
    Gap::Listing
}

/// An API server that is starting refuses everyone until it has read its roles.
async fn unless_starting(client: &Client, state: &SharedState, gap: Gap, was_ready: bool) -> Gap {
    if !matches!(gap, Gap::Forbidden(_)) || (was_ready && is_ready(client).await) {
        return gap;
    }
    // A cluster that hides /readyz would otherwise seem to be starting for ever.
    let doubted_for = lock(state)
        .doubted_since
        .get_or_insert_with(Instant::now)
        .elapsed();
    if doubted_for > LONGEST_START {
        gap
    } else {
        starting()
    }
}

fn starting() -> Gap {
    Gap::Outage("the API server is starting".to_owned())
}

async fn is_ready(client: &Client) -> bool {
    let Ok(question) = kube::core::Request::new("").get("readyz", &Default::default()) else {
        return true;
    };
    matches!(
        tokio::time::timeout(LONGEST_PAUSE, client.request_text(question)).await,
        Ok(Ok(_))
    )
}

pub(crate) fn gap(error: &watcher::Error) -> Gap {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => {
            match status.code {
                403 => Gap::Forbidden(status.message.clone()),
                // The resource version has expired.
                410 => Gap::Listing,
                _ => Gap::Outage(status.message.clone()),
            }
        }
        other => Gap::Outage(root_cause(other)),
    }
}
