//! Puts host records, assignments and Nodes side by side.

use std::collections::BTreeMap;

use muster_messages::api::ApiError;
use muster_messages::failure::Failure;
use muster_messages::fleet::{FleetNode, FleetPage, FleetRequest, NodeObject};
use muster_messages::job::Common;
use muster_messages::query::{NodeQuery, Query};
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, Managed, NodeName, SiteName};
use serde::de::DeserializeOwned;

use crate::agents::ClusterQueries;
use crate::error::Error;
use crate::store::{Assignments, HostRecords};

/// The most nodes on a page.
const PAGE_ITEMS: usize = 1000;
/// A page takes no further node once it has about this many bytes.
const PAGE_BYTES: usize = 576 * 1024;
/// The most names in one query to a cluster agent.
const NAMES_PER_QUERY: usize = 4000;

/// Answers which nodes there are, and which site each belongs to.
#[derive(Clone)]
pub(crate) struct Fleet {
    pub(crate) hosts: HostRecords,
    pub(crate) assignments: Assignments,
    pub(crate) queries: ClusterQueries,
}

/// A node as the store alone knows it, so without its Node.
pub(crate) struct StoredNode {
    pub(crate) cluster: ClusterName,
    pub(crate) managed: Option<Managed>,
    pub(crate) cluster_uid: String,
    pub(crate) node: FleetNode,
}

impl Fleet {
    /// Returns one page of a cluster's nodes. Its cost does not depend on the size of the cluster.
    pub(crate) async fn page(
        &self,
        lane: &QueueScope,
        request: &FleetRequest,
    ) -> Result<FleetPage, ApiError> {
        let query = NodeQuery::Objects {
            from: request.from.clone(),
        };
        let objects: FleetPage<(NodeName, NodeObject)> = self
            .queries
            .query(lane, &request.cluster, request.managed.as_ref(), query)
            .await?;

        let uid = objects.cluster_uid;
        let first = request.from.as_deref().unwrap_or_default();
        let mut nodes = Nodes::default();
        for (name, object) in objects.items {
            nodes.entry(&name).node = Some(object);
        }

        // One more than a page holds shows where the next page starts.
        let is_due = |name: &NodeName| objects.next.as_ref().is_none_or(|next| name < next);
        let hosts = self.hosts.snapshot().await?;
        let records = hosts.in_cluster(&uid, first).take(PAGE_ITEMS + 1);
        for record in records.take_while(|record| is_due(&record.machine.name)) {
            nodes.entry(&record.machine.name).host = Some(record.into());
        }
        drop(hosts);

        let assignments = self.assignments.snapshot().await?;
        let records = assignments.in_cluster(&uid, first).take(PAGE_ITEMS + 1);
        for record in records.take_while(|record| is_due(&record.name)) {
            nodes.entry(&record.name).assigned = Some(record.assignment.clone());
        }
        drop(assignments);

        Ok(nodes.into_page(uid, objects.next))
    }

    /// Returns the UID of a cluster, and all that is known under one name in it.
    pub(crate) async fn find(
        &self,
        lane: &QueueScope,
        cluster: &ClusterName,
        managed: Option<&Managed>,
        name: &NodeName,
    ) -> Result<(String, FleetNode), ApiError> {
        let nodes = vec![name.clone()];
        let (uid, mut objects): (String, BTreeMap<NodeName, NodeObject>) = futures::try_join!(
            (self.queries).query(lane, cluster, managed, Query::Identity),
            (self.queries).query(lane, cluster, managed, NodeQuery::Named { nodes }),
        )?;

        let mut node = FleetNode::named(name.clone());
        node.node = objects.remove(name);
        node.host = self.hosts.get(&uid, name).await?.as_ref().map(Into::into);
        let assignments = self.assignments.snapshot().await?;
        node.assigned = assignments.assignment(&uid, name).cloned();
        Ok((uid, node))
    }

    /// Returns the nodes of all clusters that have a host record or an assignment.
    ///
    /// It asks no cluster agent, so it works while they are offline.
    pub(crate) async fn stored(&self) -> Result<Vec<StoredNode>, Error> {
        let hosts = self.hosts.snapshot().await?;
        let assignments = self.assignments.snapshot().await?;

        let mut stored = Vec::new();
        for record in hosts.values() {
            let name = &record.machine.name;
            let mut node = FleetNode::from(record);
            node.assigned = assignments.assignment(&record.cluster_uid, name).cloned();
            stored.push(StoredNode {
                cluster: record.cluster.clone(),
                managed: record.managed.clone(),
                cluster_uid: record.cluster_uid.clone(),
                node,
            });
        }
        for record in assignments.values() {
            if hosts.record(&record.cluster_uid, &record.name).is_none() {
                let mut node = FleetNode::named(record.name.clone());
                node.assigned = Some(record.assignment.clone());
                stored.push(StoredNode {
                    cluster: record.cluster.clone(),
                    managed: record.managed.clone(),
                    cluster_uid: record.cluster_uid.clone(),
                    node,
                });
            }
        }
        Ok(stored)
    }

    /// Returns a number that changes whenever the result of [`Self::stored`] does.
    pub(crate) async fn stored_revision(&self) -> Result<u64, Error> {
        let hosts = self.hosts.snapshot().await?.revision();
        Ok(hosts + self.assignments.snapshot().await?.revision())
    }

    /// Returns the sites that host records or else assignments name for these nodes.
    pub(crate) async fn stored_sites(
        &self,
        cluster_uid: &str,
        names: &[NodeName],
    ) -> Result<BTreeMap<NodeName, SiteName>, Error> {
        let hosts = self.hosts.snapshot().await?;
        let assignments = self.assignments.snapshot().await?;

        let with_site = |name: &NodeName| {
            let site = match hosts.record(cluster_uid, name) {
                Some(record) => &record.route.site,
                None => &assignments.assignment(cluster_uid, name)?.site,
            };
            Some((name.clone(), site.clone()))
        };
        Ok(names.iter().filter_map(with_site).collect())
    }

    /// Returns the site of each of these nodes that has one, by the rule of [`FleetNode::site`].
    ///
    /// The Nodes' labels are left out if the cluster agent is offline, or too old to report them.
    pub(crate) async fn sites(
        &self,
        lane: &QueueScope,
        job: &Common,
        cluster_uid: &str,
        mut names: Vec<NodeName>,
    ) -> Result<BTreeMap<NodeName, SiteName>, Error> {
        let mut sites = self.stored_sites(cluster_uid, &names).await?;

        names.retain(|name| !sites.contains_key(name));
        for chunk in names.chunks(NAMES_PER_QUERY) {
            let nodes = chunk.to_vec();
            match self.ask(lane, job, NodeQuery::LabeledSites { nodes }).await {
                Ok(mut labeled) => sites.append(&mut labeled),
                Err(_) => break,
            }
        }
        Ok(sites)
    }

    /// Returns one Node of a job's cluster, or `None` if there is none or the agent does not say.
    pub(crate) async fn node(
        &self,
        lane: &QueueScope,
        job: &Common,
        name: &NodeName,
    ) -> Option<NodeObject> {
        let nodes = vec![name.clone()];
        let answer = self.ask(lane, job, NodeQuery::Named { nodes }).await;
        let mut found: BTreeMap<NodeName, NodeObject> = answer.ok()?;
        found.remove(name)
    }

    /// Sends a query to the agent of a job's cluster.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        lane: &QueueScope,
        job: &Common,
        query: NodeQuery,
    ) -> Result<T, Failure> {
        let cluster = job.cluster.clone().unwrap_or_default();
        let managed = job.managed.as_ref();
        self.queries.query(lane, &cluster, managed, query).await
    }
}

/// Nodes by name, while their parts are being collected.
#[derive(Default)]
struct Nodes(BTreeMap<NodeName, FleetNode>);

impl Nodes {
    fn entry(&mut self, name: &NodeName) -> &mut FleetNode {
        let entry = self.0.entry(name.clone());
        entry.or_insert_with(|| FleetNode::named(name.clone()))
    }

    /// Returns as many nodes as fit a page. `unread` is the first name that was not fetched.
    fn into_page(self, cluster_uid: String, unread: Option<NodeName>) -> FleetPage {
        let mut page = FleetPage::new(cluster_uid, Vec::new(), unread);
        let mut bytes = 0;

        for (name, node) in self.0 {
            if page.items.len() == PAGE_ITEMS || bytes >= PAGE_BYTES {
                page.next = Some(name);
                break;
            }
            bytes += node.approximate_size();
            page.items.push(node);
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(number: usize) -> NodeName {
        format!("n{number:04}").parse().unwrap()
    }

    /// Returns the size and the `next` of the page that `count` nodes give.
    fn page_of(count: usize, unread: Option<usize>) -> (usize, Option<NodeName>) {
        let mut nodes = Nodes::default();
        for number in 0..count {
            nodes.entry(&name(number));
        }
        let page = nodes.into_page(String::new(), unread.map(name));
        (page.items.len(), page.next)
    }

    #[test]
    fn a_page_ends_before_the_first_node_that_is_not_known_in_full() {
        assert_eq!(page_of(10, None), (10, None));
        assert_eq!(page_of(10, Some(20)), (10, Some(name(20))));
        assert_eq!(page_of(1001, None), (1000, Some(name(1000))));
        assert_eq!(page_of(1001, Some(2000)), (1000, Some(name(1000))));
    }
}
