//! Lists nodes. A kubelet with no current reading is read now.

use std::time::Duration;

use futures::future::join_all;
use muster_cluster::mirror::Gap;
use muster_cluster::nodes::NodeSummary;
use muster_messages::call::Report;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::nodes::{NodeList, NodeStatus, NodesRequest};
use muster_messages::sample::{Resources, Via};
use muster_messages::value::{Period, Selector};
use muster_messages::wire;

use super::{ClusterRole, Heard};
use crate::claim::Stop;
use crate::cluster::failure;

/// A job's record holds its list twice, and must fit one NATS message.
const PAGE_BYTES: usize = 256 * 1024;
/// With no duty to renew them, readings are this good.
const CURRENCY: Duration = Duration::from_secs(5);

/// The task of a `Nodes` job.
pub(in crate::cluster) async fn run(role: &ClusterRole, selector: &Selector) -> Result<(), Stop> {
    let request = NodesRequest {
        selector: selector.clone(),
        ..NodesRequest::default()
    };
    Err(Report::Listed(Box::new(role.list(&request).await?)).into())
}

impl ClusterRole {
    pub(in crate::cluster) async fn list(
        &self,
        request: &NodesRequest,
    ) -> Result<NodeList, Failure> {
        let is_wanted = |node: &&NodeSummary| {
            request.selector.matches(&node.detail.labels)
                && request.from.as_ref().is_none_or(|from| node.name >= *from)
        };
        if let Err(Gap::Outage(cause)) = self.mirror.reader().read(|_| ()) {
            return Err(Failure::new(
                Code::CLUSTER_UNREACHABLE,
                format!("could not list Nodes: {cause}"),
                "check the API server",
            ));
        }
        let read = self.mirror.read(|view| {
            let has_primary = view
                .nodes()
                .any(|node| node.is_control_plane && node.not_ready.is_none());
            (
                view.nodes().filter(is_wanted).cloned().collect::<Vec<_>>(),
                has_primary,
            )
        });
        let (mut nodes, has_primary) = read.await.map_err(failure)?;
        let timeout = request
            .timeout
            .unwrap_or(self.stats.config.timeout)
            .min(NodesRequest::LONGEST);
        // The first page reads for them all.
        let unread = if request.from.is_none() {
            &mut nodes[..]
        } else {
            &mut []
        };
        let (mut list, ()) = tokio::join!(self.heading(timeout), self.refresh(unread, timeout));

        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let mut bytes = 0;
        for status in nodes.iter().map(|node| self.status(node, has_primary)) {
            bytes += wire::json(&status).len();
            if bytes > PAGE_BYTES && !list.nodes.is_empty() {
                list.next = Some(status.name);
                break;
            }
            list.nodes.push(status);
        }
        Ok(list)
    }

    async fn refresh(&self, nodes: &mut [NodeSummary], timeout: Period) {
        nodes.sort_by_key(|node| node.not_ready.is_some());
        let will_do = |Heard { reading, at, .. }: &Heard| {
            (reading.via != Via::Node || reading.outcome.is_ok())
                && (self.has_duties || at.elapsed() < CURRENCY)
        };
        let refresh = async |node: &NodeSummary| {
            if !self
                .stats
                .kubelet(&node.name)
                .current()
                .as_ref()
                .is_some_and(will_do)
                && let Some(reading) = self.read(node, timeout, will_do).await
            {
                self.publish(self.about(node, Some(self.facts(node)), Some(reading)))
                    .await;
            }
        };
        join_all(nodes.iter().map(refresh)).await;
    }

    /// What can't be read of the cluster as a whole never fails the list.
    async fn heading(&self, timeout: Period) -> NodeList {
        let limit = timeout.duration();
        let (kurl, pods) = tokio::join!(
            tokio::time::timeout(limit, self.cluster.kurl()),
            tokio::time::timeout(limit, self.census().settled())
        );
        let late = format!("no answer in {timeout}");
        let kurl = kurl.map_or_else(
            |_| Err(late.clone()),
            |read| read.map_err(|error| describe(&error)),
        );
        let ha = kurl
            .as_ref()
            .ok()
            .and_then(|kurl| kurl.as_ref().map_or(Some(false), |kurl| kurl.ha));
        let warnings = [
            kurl.as_ref()
                .err()
                .map(|cause| format!("kURL and HA are unknown: {cause}")),
            (kurl.is_ok() && ha.is_none()).then(|| {
                "HA is unknown: ha in kube-system/kurl-config is neither true nor false".to_owned()
            }),
            pods.unwrap_or(Err(late))
                .err()
                .map(|cause| format!("only pods that have started are counted: {cause}")),
        ];
        NodeList {
            cluster: self.name.clone(),
            kurl_enabled: kurl.ok().map(|kurl| kurl.is_some()),
            ha,
            warnings: warnings.into_iter().flatten().collect(),
            nodes: Vec::new(),
            next: None,
        }
    }

    /// `has_primary` is whether any control-plane node is Ready.
    fn status(&self, node: &NodeSummary, has_primary: bool) -> NodeStatus {
        let (facts, reading) = (
            self.facts(node),
            self.stats
                .kubelet(&node.name)
                .current()
                .map(|heard| heard.reading),
        );
        NodeStatus {
            name: node.name.clone(),
            connected: facts.connected,
            ready: facts.is_ready(),
            primary: facts.primary,
            schedulable: facts.schedulable,
            can_delete: !facts.schedulable && !facts.connected && (!facts.primary || has_primary),
            labels: node.detail.labels.clone(),
            figures: Resources::of(Some(&facts), reading.as_ref()),
            via: reading.as_ref().map(|reading| reading.via),
            read: reading.map(|reading| reading.time),
            kubelet_version: facts.kubelet_version,
            conditions: facts.conditions,
        }
    }
}
