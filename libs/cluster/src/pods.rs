//! Counting the pods on each Node, with one watch for the whole cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::Cluster;
use crate::node_cache::Gap;

/// Selects the pods that are bound to a Node and have not ended.
const FIELD_SELECTOR: &str = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed";
const RETRY_DELAY: Duration = Duration::from_secs(10);

/// A live count of the pods on each Node. The watch stops when this is dropped.
pub struct Census {
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl Cluster {
    /// Starts to count the pods that are bound to a Node and have not ended.
    pub fn census(&self) -> Census {
        let (sender, state) = watch::channel(State::Listing);
        let task = tokio::spawn(keep_counting(self.client(), sender));
        Census {
            state,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Census {
    /// Waits for the first list to end. The error says why pods can't be counted at present.
    pub async fn settled(&self) -> Result<(), String> {
        let mut receiver = self.state.clone();
        let state = receiver
            .wait_for(|state| !matches!(state, State::Listing))
            .await;
        match state.as_deref() {
            Ok(State::Failed(reason)) => Err(reason.clone()),
            _ => Ok(()),
        }
    }

    /// Returns the number of pods on a Node, or `None` while pods can't be counted.
    pub fn pods_on(&self, node: &str) -> Option<u32> {
        match &*self.state.borrow() {
            State::Ready(counts) => Some(counts.on(node)),
            State::Listing | State::Failed(_) => None,
        }
    }
}

enum State {
    /// The first list has not ended.
    Listing,
    Ready(PodCounts),
    /// The watch broke for this reason, and will start again.
    Failed(String),
}

/// The little that is read of a pod, since a cluster can have 150,000.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
struct BoundPod {
    metadata: ObjectMeta,
    spec: Binding,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    node_name: String,
}

/// The number of pods on each Node. All pods on a Node share one copy of its name.
#[derive(Default)]
struct PodCounts {
    node_by_pod_uid: HashMap<Box<str>, Arc<str>>,
    count_by_node: HashMap<Arc<str>, u32>,
}

impl PodCounts {
    fn on(&self, node: &str) -> u32 {
        self.count_by_node.get(node).copied().unwrap_or_default()
    }

    /// Counts a pod, unless it is known. A pod never moves to another Node.
    fn add(&mut self, pod: BoundPod) {
        let node = match self.count_by_node.get_key_value(&*pod.spec.node_name) {
            Some((shared_name, _)) => shared_name.clone(),
            None => Arc::from(pod.spec.node_name),
        };
        let uid = pod.metadata.uid.unwrap_or_default().into();

        let is_new = self.node_by_pod_uid.insert(uid, node.clone()).is_none();
        if is_new {
            *self.count_by_node.entry(node).or_default() += 1;
        }
    }

    fn remove(&mut self, pod: &BoundPod) {
        let uid = pod.metadata.uid.as_deref();
        let Some(node) = uid.and_then(|uid| self.node_by_pod_uid.remove(uid)) else {
            return;
        };

        let count = self.count_by_node.remove(&node).unwrap_or_default();
        if count > 1 {
            self.count_by_node.insert(node, count - 1);
        }
    }
}

async fn keep_counting(client: Client, state: watch::Sender<State>) {
    loop {
        count_until_failure(client.clone(), &state).await;
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

async fn count_until_failure(client: Client, state: &watch::Sender<State>) {
    let config = watcher::Config::default().fields(FIELD_SELECTOR);
    let mut events = watcher::watcher(Api::<BoundPod>::all(client), config).boxed();
    let mut listed = PodCounts::default();

    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed = PodCounts::default(),
            Ok(Event::InitApply(pod)) => listed.add(pod),
            Ok(Event::InitDone) => {
                state.send_replace(State::Ready(std::mem::take(&mut listed)));
            }
            Ok(Event::Apply(pod)) => update(state, |counts| counts.add(pod)),
            Ok(Event::Delete(pod)) => update(state, |counts| counts.remove(&pod)),
            Err(error) => match Gap::from_watch_error(&error) {
                // The watcher lists again by itself, and the old counts serve meanwhile.
                Gap::Listing => {}
                gap => {
                    state.send_replace(State::Failed(gap.to_string()));
                    return;
                }
            },
        }
    }
}

fn update(state: &watch::Sender<State>, change: impl FnOnce(&mut PodCounts)) {
    state.send_modify(|state| {
        if let State::Ready(counts) = state {
            change(counts);
        }
    });
}
