//! Nodes, followed by one watch however many callers there are.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::Cluster;
use crate::error::{Error, request};

/// What Muster keeps of a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeSummary {
    /// Its UID.
    pub uid: String,
    /// When it was made.
    pub created: Timestamp,
    /// The machine id that it reports; empty until it does.
    pub machine_id: String,
    /// Why it is not Ready; `None` when it is.
    pub not_ready: Option<String>,
    /// Its InternalIPs, then its ExternalIPs.
    pub addresses: Vec<IpAddr>,
    /// Whether it has a control plane's label.
    pub is_control_plane: bool,
    /// Whether it has KubeEdge's label.
    pub is_edge: bool,
}

impl From<Node> for NodeSummary {
    fn from(node: Node) -> Self {
        let has_role = |role: &str| node.labels().contains_key(&format!("node-role.kubernetes.io/{role}"));
        let (is_control_plane, is_edge) = (has_role("control-plane") || has_role("master"), has_role("edge"));
        let status = node.status.unwrap_or_default();
        let of_type = |kind| status.addresses.iter().flatten().filter(move |address| address.type_ == kind);
        let addresses =
            of_type("InternalIP").chain(of_type("ExternalIP")).filter_map(|ip| ip.address.parse().ok()).collect();
        let ready = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready");
        let not_ready = match ready {
            _ if node.metadata.deletion_timestamp.is_some() => Some("it is being deleted".to_owned()),
            Some(condition) if condition.status == "True" => None,
            Some(condition) => Some(condition.message.or(condition.reason).unwrap_or(condition.status)),
            None => Some("it has not reported its state".to_owned()),
        };
        let created = node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default();
        let machine_id = status.node_info.map(|info| info.machine_id).unwrap_or_default();
        Self {
            uid: node.metadata.uid.unwrap_or_default(),
            created,
            machine_id,
            not_ready,
            addresses,
            is_control_plane,
            is_edge,
        }
    }
}

#[derive(Default)]
struct View {
    /// `None` until the first list is in.
    nodes: Option<HashMap<String, NodeSummary>>,
    /// Set while the API server refuses the watch.
    refusal: Option<String>,
}

/// A live copy of a cluster's Nodes. The watch stops with the last clone.
#[derive(Clone)]
pub struct NodeWatch {
    view: watch::Receiver<View>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Cluster {
    /// Reads one Node from the API server itself.
    pub async fn node(&self, name: &str) -> Result<Option<NodeSummary>, Error> {
        let api = Api::<Node>::all(self.client.clone());
        Ok(request(format!("read the Node {name}"), api.get_opt(name)).await?.map(NodeSummary::from))
    }

    /// Starts to follow all Nodes.
    pub fn watch_nodes(&self) -> NodeWatch {
        let (sender, view) = watch::channel(View::default());
        let task = tokio::spawn(follow(Api::all(self.client.clone()), sender));
        NodeWatch { view, _task: Arc::new(AbortOnDropHandle::new(task)) }
    }
}

impl NodeWatch {
    /// Waits for the first list, and fails if the watch is not permitted.
    pub async fn synced(&self) -> Result<(), Error> {
        let mut view = self.view.clone();
        let settled = view.wait_for(|view| view.nodes.is_some() || view.refusal.is_some());
        match request("list Nodes", async { Ok(settled.await.ok().and_then(|view| view.refusal.clone())) }).await? {
            Some(reason) => Err(Error::Forbidden { operation: "watch Nodes".to_owned(), reason }),
            None => Ok(()),
        }
    }

    /// The names of the Nodes that `wanted` accepts.
    pub fn names(&self, wanted: impl Fn(&NodeSummary) -> bool) -> Vec<String> {
        let view = self.view.borrow();
        view.nodes.iter().flatten().filter(|(_, node)| wanted(node)).map(|(name, _)| name.clone()).collect()
    }

    /// Waits until `wanted` accepts the state of a Node, which is `None` while there is no such Node.
    pub async fn wait_for(&self, name: &str, wanted: impl Fn(Option<&NodeSummary>) -> bool) -> Option<NodeSummary> {
        let mut view = self.view.clone();
        let view = view.wait_for(|view| view.nodes.as_ref().is_some_and(|nodes| wanted(nodes.get(name)))).await.ok()?;
        view.nodes.as_ref()?.get(name).cloned()
    }
}

async fn follow(api: Api<Node>, view: watch::Sender<View>) {
    let mut events = watcher(api, watcher::Config::default()).default_backoff().boxed();
    let mut relisted = HashMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => relisted.clear(),
            Ok(watcher::Event::InitApply(node)) => drop(relisted.insert(node.name_any(), node.into())),
            Ok(watcher::Event::InitDone) => {
                drop(view.send_replace(View { nodes: Some(std::mem::take(&mut relisted)), refusal: None }))
            }
            Ok(watcher::Event::Apply(node)) => update(&view, node.name_any(), Some(node.into())),
            Ok(watcher::Event::Delete(node)) => update(&view, node.name_any(), None),
            Err(error) => {
                tracing::warn!(%error, "the watch on Nodes broke; retrying");
                view.send_modify(|view| view.refusal = refusal(&error));
            }
        }
    }
}

/// Wakes the waiters only for a change that a summary shows, not for each heartbeat.
fn update(view: &watch::Sender<View>, name: String, node: Option<NodeSummary>) {
    view.send_if_modified(|view| {
        view.refusal = None;
        let nodes = view.nodes.get_or_insert_default();
        match node {
            Some(node) => nodes.insert(name, node.clone()) != Some(node),
            None => nodes.remove(&name).is_some(),
        }
    });
}

fn refusal(error: &watcher::Error) -> Option<String> {
    let (watcher::Error::InitialListFailed(kube::Error::Api(status))
    | watcher::Error::WatchStartFailed(kube::Error::Api(status))
    | watcher::Error::WatchFailed(kube::Error::Api(status))
    | watcher::Error::WatchError(status)) = error
    else {
        return None;
    };
    status.is_forbidden().then(|| status.message.clone())
}
