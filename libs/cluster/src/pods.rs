//! How many pods each node holds, kept by one watch.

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

const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Skips nearly all of a pod, since a cluster can have 150,000.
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

#[derive(Default)]
struct Tally {
    nodes_by_uid: HashMap<Box<str>, Arc<str>>,
    counts: HashMap<Arc<str>, u32>,
}

impl Tally {
    /// A pod's node never changes.
    fn add(&mut self, BoundPod { metadata, spec }: BoundPod) {
        let node = self
            .counts
            .get_key_value(&*spec.node_name)
            .map_or_else(|| spec.node_name.into(), |(node, _)| node.clone());
        if self
            .nodes_by_uid
            .insert(metadata.uid.unwrap_or_default().into(), node.clone())
            .is_none()
        {
            *self.counts.entry(node).or_default() += 1;
        }
    }

    fn remove(&mut self, pod: &BoundPod) {
        let Some(node) = pod
            .metadata
            .uid
            .as_deref()
            .and_then(|uid| self.nodes_by_uid.remove(uid))
        else {
            return;
        };
        if let Some(count @ 2..) = self.counts.remove(&node) {
            self.counts.insert(node, count - 1);
        }
    }
}

/// `None` until the first list has ended, either way.
type State = Option<Result<Tally, String>>;

/// The counts. The watch stops when this is dropped.
pub struct Census {
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl Cluster {
    /// Starts to count the pods that are bound to a node and have not ended.
    pub fn census(&self) -> Census {
        let (sender, state) = watch::channel(None);
        Census {
            state,
            _task: AbortOnDropHandle::new(tokio::spawn(follow(self.client.clone(), sender))),
        }
    }
}

impl Census {
    /// Waits for the first list. The error is why pods can't be counted now.
    pub async fn settled(&self) -> Result<(), String> {
        let mut state = self.state.clone();
        let failure = state
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|state| state.as_ref()?.as_ref().err().cloned());
        failure.map_or(Ok(()), Err)
    }

    /// `None` while that is not known.
    pub fn pods_on(&self, node: &str) -> Option<u32> {
        Some(
            self.state
                .borrow()
                .as_ref()?
                .as_ref()
                .ok()?
                .counts
                .get(node)
                .copied()
                .unwrap_or_default(),
        )
    }
}

async fn follow(client: Client, state: watch::Sender<State>) {
    let config = watcher::Config::default()
        .fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed");
    let change = |edit: &mut dyn FnMut(&mut Tally)| {
        state.send_modify(|state| state.iter_mut().flatten().for_each(edit))
    };
    loop {
        let mut events =
            watcher::watcher(Api::<BoundPod>::all(client.clone()), config.clone()).boxed();
        let mut listing = Tally::default();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listing = Tally::default(),
                Ok(Event::InitApply(pod)) => listing.add(pod),
                Ok(Event::InitDone) => {
                    drop(state.send_replace(Some(Ok(std::mem::take(&mut listing)))))
                }
                Ok(Event::Apply(pod)) => change(&mut |tally| tally.add(pod.clone())),
                Ok(Event::Delete(pod)) => change(&mut |tally| tally.remove(&pod)),
                Err(error) => match crate::node_cache::gap(&error) {
                    // The watcher lists again by itself, and the tally serves meanwhile.
                    Gap::Listing => {}
                    gap => {
                        state.send_replace(Some(Err(gap.to_string())));
                        break;
                    }
                },
            }
        }
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}
