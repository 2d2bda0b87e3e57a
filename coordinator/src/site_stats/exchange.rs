//! Answers a site's call about stats.
//!
//! This is a security boundary: a site's readings count only for its own nodes.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::Timestamp;
use muster_bus::Signer;
use muster_messages::query::NodeQuery;
use muster_messages::sample::{Reading, Sample};
use muster_messages::site_stats::{SiteReport, StatsAnswer, StatsCall, StatsOrder};
use muster_messages::subject;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{ClusterName, NodeName, Period, SiteName};
use serde_bytes::ByteBuf;

use super::online::{self, OnlineAgents};
use super::readings;
use super::roster::Rosters;
use crate::agents::{ClusterQueries, Presence};
use crate::fleet::Fleet;
use crate::lifetime::Lifetime;
use crate::store::Pins;

/// The most nodes of one cluster that one agent measures. Their order must fit in one message.
const MAX_NODES_PER_AGENT: usize = 500;

/// The most nodes in one report to a cluster agent.
const NODES_PER_REPORT: usize = 500;

/// Stands between sites' agents and cluster agents.
pub(crate) struct SiteStats {
    signer: Signer,
    queries: ClusterQueries,
    pub(super) online: OnlineAgents,
    pub(super) rosters: Rosters,
}

impl SiteStats {
    pub(crate) fn new(
        signer: Signer,
        fleet: Fleet,
        pins: Pins,
        presence: Presence,
        lifetime: Lifetime,
    ) -> Self {
        Self {
            signer,
            queries: fleet.queries.clone(),
            online: OnlineAgents::new(presence),
            rosters: Rosters::new(fleet, pins, lifetime),
        }
    }

    /// Answers a call that came on the subject `sent_on`.
    pub(crate) async fn answer(&self, sent_on: &str, call: &StatsCall) -> StatsAnswer {
        // NATS permissions go by subject, so an agent speaks only for the site in the subject.
        if sent_on != subject::calls(&Role::Site(call.site.clone())) {
            return StatsAnswer::new();
        }

        // Until the caller's heartbeat has come, its share of the nodes is not known.
        let online = self.online.current();
        let agents = online.measuring(&call.site);
        if !agents.contains(&call.agent) {
            return StatsAnswer::new();
        }

        let answers = online.clusters().map(async |cluster| {
            let order = self.exchange(cluster, call, agents).await?;
            Some((cluster.clone(), self.sign_if_new(&order, call)))
        });
        join_all(answers).await.into_iter().flatten().collect()
    }

    /// Passes on the call's readings of one cluster, and returns what the caller is to measure there.
    ///
    /// Returns `None` if that is not known, or if the caller has nothing to do with the cluster.
    async fn exchange(
        &self,
        cluster: &ClusterName,
        call: &StatsCall,
        agents: &[String],
    ) -> Option<StatsOrder> {
        let roster = self.rosters.get(cluster, call.after_task).await?;
        let of_cluster = call.clusters.get(cluster);
        let share: BTreeMap<_, _> = roster
            .nodes_of(&call.site)
            .filter(|(node, _)| online::owner(agents, node) == Some(&call.agent))
            .collect();
        if share.is_empty() && of_cluster.is_none() {
            return None;
        }

        let now = Timestamp::now();
        let with_reading = |node: &&NodeName| {
            let reading = of_cluster.and_then(|part| part.readings.get(*node));
            let reading = reading.map(|reading| readings::accept(reading, now));
            ((*node).clone(), reading)
        };
        let nodes = share.keys().map(with_reading).collect();
        let interval = call.interval.min(Sample::LONGEST_INTERVAL);
        let wanted = self.report(cluster, &call.site, interval, nodes).await?;

        let targets = (share.into_iter())
            .filter(|(node, _)| wanted.contains(*node))
            .take(MAX_NODES_PER_AGENT)
            .map(|(node, target)| (node.clone(), target.clone()))
            .collect();
        let site = call.site.clone();
        Some(StatsOrder::new(site, cluster.clone(), targets, now))
    }

    /// Reports on a site's nodes to a cluster's agent. Returns those that the site is to measure,
    /// or `None` if the agent does not answer.
    pub(super) async fn report(
        &self,
        cluster: &ClusterName,
        site: &SiteName,
        interval: Period,
        nodes: Vec<(NodeName, Option<Reading>)>,
    ) -> Option<BTreeSet<NodeName>> {
        let lane = QueueScope::shared();
        let mut wanted = BTreeSet::new();
        for chunk in nodes.chunks(NODES_PER_REPORT) {
            let report = SiteReport::new(site.clone(), interval, chunk.iter().cloned().collect());
            let query = NodeQuery::SiteStats { report };
            let answer = self.queries.query(&lane, cluster, None, query).await;
            let of_chunk: BTreeSet<NodeName> = answer.ok()?;
            wanted.extend(of_chunk);
        }
        Some(wanted)
    }

    /// Signs an order, unless the caller is doing just that already.
    fn sign_if_new(&self, order: &StatsOrder, call: &StatsCall) -> Option<ByteBuf> {
        let is_new = match call.clusters.get(&order.cluster) {
            Some(part) => part.digest != order.digest(),
            None => !order.targets.is_empty(),
        };
        is_new.then(|| ByteBuf::from(self.signer.sign(order)))
    }
}
