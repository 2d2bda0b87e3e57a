//! The messages by which a site's agent measures the nodes that no other agent can read.
//!
//! 1. The site's agent sends the coordinator a [`StatsCall`] with its latest readings.
//! 2. The coordinator passes those of the site's own nodes to the cluster agent, as a
//!    [`SiteReport`]. The cluster agent publishes them, and names the nodes that it can't read.
//! 3. The coordinator's [`StatsAnswer`] tells the site's agent to measure those nodes.
//!
//! They use only subjects that the first release's credentials allow.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::sample::{Reading, Trouble, Usage};
use crate::job::Host;
use crate::value::{ClusterName, HostKey, NodeName, Period, SiteName};

/// The longest that a site's agent goes without a [`StatsCall`], whatever its interval.
pub const CALL_INTERVAL: Period = Period::seconds(15);

/// A site agent's new readings, and its request for the nodes to measure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatsCall {
    /// The caller's site. It counts only if the call's subject agrees.
    pub site: SiteName,
    /// The caller's name.
    pub agent: String,
    /// How often the caller measures each node.
    pub interval: Period,
    /// Whether a task has just ended, which may have changed the site's nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub after_task: bool,
    /// What the caller has for each cluster in which it measures nodes.
    pub clusters: BTreeMap<ClusterName, ClusterReadings>,
}

impl StatsCall {
    /// Returns a call with no readings.
    pub fn new(site: SiteName, agent: String, interval: Period) -> Self {
        Self {
            site,
            agent,
            interval,
            after_task: false,
            clusters: BTreeMap::new(),
        }
    }
}

/// The part of a [`StatsCall`] that is about one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterReadings {
    /// The [`StatsOrder::digest`] of the order that the caller is carrying out.
    pub digest: String,
    /// The new readings, and the failures that still hold.
    pub readings: BTreeMap<NodeName, HostReading>,
}

/// The result of one attempt to measure a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostReading {
    /// How long the attempt took.
    pub seconds: f64,
    /// The usage, or why it could not be measured.
    pub outcome: Result<Usage, Trouble>,
}

impl HostReading {
    /// Returns the reading of an attempt that `took` this long.
    pub fn new(outcome: Result<Usage, Trouble>, took: Duration) -> Self {
        Self {
            seconds: took.as_secs_f64(),
            outcome,
        }
    }
}

/// The answer to a [`StatsCall`]: for each cluster, a signed [`StatsOrder`], or `None` if the
/// caller's order still holds. A cluster whose agent did not answer is left out.
pub type StatsAnswer = BTreeMap<ClusterName, Option<serde_bytes::ByteBuf>>;

/// The nodes of one cluster that a site's agent is to measure, and no others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatsOrder {
    /// The site that the order is for.
    pub site: SiteName,
    /// The cluster that has the nodes.
    pub cluster: ClusterName,
    /// When an agent stops accepting the order.
    pub expires: Timestamp,
    /// The hosts of the nodes.
    pub targets: BTreeMap<NodeName, StatsTarget>,
}

impl StatsOrder {
    /// Returns an order that must be accepted within five minutes of `now`.
    pub fn new(
        site: SiteName,
        cluster: ClusterName,
        targets: BTreeMap<NodeName, StatsTarget>,
        now: Timestamp,
    ) -> Self {
        Self {
            site,
            cluster,
            expires: Period::minutes(5).after(now),
            targets,
        }
    }

    /// Returns a short hash of the targets, so that an unchanged order is not sent again.
    pub fn digest(&self) -> String {
        let mut hash = crate::wire::sha256_hex(&crate::wire::encode(&self.targets));
        hash.truncate(16);
        hash
    }
}

/// How to reach a node's host, and how to know it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatsTarget {
    /// The host's address and login. Its `host_key` is the one in its host record.
    pub host: Host,
    /// For a host with no record: the key that `muster hostkeys` has pinned to its address.
    pub pinned: Option<HostKey>,
    /// The machine id that the Node reports; empty if it reports none.
    pub machine_id: String,
}

impl StatsTarget {
    /// Returns the target with these parts.
    pub fn new(host: Host, pinned: Option<HostKey>, machine_id: String) -> Self {
        Self {
            host,
            pinned,
            machine_id,
        }
    }
}

/// What the coordinator tells a cluster agent of some of a site's nodes.
///
/// The answer is the set of those nodes that the site is to measure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SiteReport {
    /// The site that the nodes belong to.
    pub site: SiteName,
    /// The time until each node's next reading.
    pub interval: Period,
    /// The nodes, each with its new reading if there is one.
    pub nodes: BTreeMap<NodeName, Option<Reading>>,
}

impl SiteReport {
    /// Returns the report with these parts.
    pub fn new(
        site: SiteName,
        interval: Period,
        nodes: BTreeMap<NodeName, Option<Reading>>,
    ) -> Self {
        Self {
            site,
            interval,
            nodes,
        }
    }
}
