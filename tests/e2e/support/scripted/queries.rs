//! A scripted cluster agent's answers to the coordinator's queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_nats::Subscriber;
use futures::StreamExt;
use muster_bus::{Bus, Verifier};
use muster_messages::api::Page;
use muster_messages::check::Check;
use muster_messages::clusters::ClusterStatus;
use muster_messages::failure::Failure;
use muster_messages::fleet::{FleetPage, NodeObject, SITE_LABEL, labeled_site};
use muster_messages::query::{
    LogLocations, NodeQuery, Query, ReadyNode, ServiceStatus, SignedQuery,
};
use muster_messages::stage::Csr;
use muster_messages::value::NodeName;
use muster_messages::wire;
use parking_lot::Mutex;
use serde::Serialize;

use super::samples::empty_node_list;

/// Few enough that a small test has several pages.
const NODES_PER_PAGE: usize = 3;

/// Returns the encoded answer to a query, or `None` to leave the query to another rule.
type Rule = Box<dyn Fn(&Query) -> Option<Vec<u8>> + Send>;

/// Answers queries by a test's rules, and otherwise as a healthy cluster with no nodes.
pub(super) struct Responder {
    cluster_uid: String,
    rules: Mutex<Vec<Rule>>,
    /// The cluster's Nodes, as a [`NodeQuery`] finds them.
    pub(super) nodes: Mutex<BTreeMap<NodeName, NodeObject>>,
}

impl Responder {
    pub(super) fn new(cluster_uid: String) -> Self {
        Self {
            cluster_uid,
            rules: Mutex::default(),
            nodes: Mutex::default(),
        }
    }

    /// Adds a rule, which takes precedence over the earlier ones.
    pub(super) fn add_rule<T: Serialize>(
        &self,
        rule: impl Fn(&Query) -> Option<Result<T, Failure>> + Send + 'static,
    ) {
        let encoding = move |query: &Query| rule(query).map(|answer| wire::encode(&answer));
        self.rules.lock().push(Box::new(encoding));
    }

    /// Answers every query that arrives.
    pub(super) async fn serve(self: Arc<Self>, bus: Bus, key: Verifier, mut queries: Subscriber) {
        while let Some(message) = queries.next().await {
            let signed: Vec<u8> = wire::decode(&message.payload).unwrap();
            let answer = match key.verify::<SignedQuery<NodeQuery>>(&signed) {
                Ok(query) => self.answer_about_nodes(query.question),
                Err(_) => self.answer(&key.verify(&signed).unwrap()),
            };
            let inbox = message.reply.unwrap();
            bus.client().publish(inbox, answer.into()).await.unwrap();
        }
    }

    fn answer(&self, query: &SignedQuery) -> Vec<u8> {
        let rules = self.rules.lock();
        let scripted = rules.iter().rev().find_map(|rule| rule(&query.question));
        scripted.unwrap_or_else(|| self.default_answer(query))
    }

    fn answer_about_nodes(&self, query: NodeQuery) -> Vec<u8> {
        let mut nodes = self.nodes.lock();
        match query {
            NodeQuery::Objects { from } => {
                let mut rest = nodes
                    .iter()
                    .filter(|(name, _)| Some(*name) >= from.as_ref());
                let items = rest.by_ref().take(NODES_PER_PAGE).collect();
                let next = rest.next().map(|(name, _)| name.clone());
                ok(FleetPage::new(self.cluster_uid.clone(), items, next))
            }
            NodeQuery::LabeledSites { nodes: names } => {
                let with_site = |name| {
                    let site = labeled_site(&nodes.get(&name)?.labels)?;
                    Some((name, site))
                };
                ok(BTreeMap::from_iter(names.into_iter().filter_map(with_site)))
            }
            NodeQuery::Named { nodes: names } => {
                let named = nodes.iter().filter(|(name, _)| names.contains(name));
                ok(BTreeMap::from_iter(named))
            }
            NodeQuery::SetSiteLabel { node, site, .. } => {
                if let Some(node) = nodes.get_mut(&node) {
                    node.labels.insert(SITE_LABEL.to_owned(), site.to_string());
                }
                ok(())
            }
            NodeQuery::ServiceStatus { node, .. } => ok(nodes.get(&node).map(|node| {
                let mut status = ServiceStatus::default();
                status.is_ready = node.ready;
                status
            })),
            other => panic!("a scripted agent has no answer to {other:?}"),
        }
    }

    fn default_answer(&self, query: &SignedQuery) -> Vec<u8> {
        let uid = self.cluster_uid.clone();
        match query.question {
            Query::Identity => ok(uid),
            Query::Checks(..) => ok(Vec::<Check>::new()),
            Query::Ready(_) => ok(Vec::<ReadyNode>::new()),
            Query::Nodes(_) => ok(empty_node_list(&query.cluster)),
            Query::PendingCsrs(_) => ok(Page::<Csr> {
                items: Vec::new(),
                next: None,
            }),
            Query::Whereabouts(_) => ok(LogLocations {
                uid: Some(uid),
                ..LogLocations::default()
            }),
            Query::Clusters => ok(vec![ClusterStatus {
                cluster: query.cluster.clone(),
                managed: None,
                healthy: true,
                server: None,
                uid: Some(uid),
                version: None,
                failure: None,
            }]),
        }
    }
}

fn ok<T: Serialize>(answer: T) -> Vec<u8> {
    wire::encode(&Ok::<T, Failure>(answer))
}
