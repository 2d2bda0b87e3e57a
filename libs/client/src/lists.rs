//! Requests about the fleet: lists that the coordinator keeps, and those it gets from agents.

use std::collections::{BTreeMap, BTreeSet};

use muster_messages::api::{
    AgentInfo, AgentStatus, CsrsRequest, Diagnosis, DoctorRequest, HostsRequest, JobInfo,
    ListRequest, PinRequest, RequestKind, RoleKey,
};
use muster_messages::clusters::{ClusterStatus, ClustersRequest};
use muster_messages::failure::Code;
use muster_messages::fleet::{FleetNode, FleetPage, FleetRequest};
use muster_messages::host::HostRecord;
use muster_messages::job::{Job, LogSource};
use muster_messages::nodes::{ListedNode, NodeList, NodesRequest};
use muster_messages::refusal::Refusal;
use muster_messages::stage::Csr;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, Managed, NodeName};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::client::{Client, decode_reply};
use crate::decoded::Decoded;
use crate::error::{Error, Result};
use crate::request::Request;

impl Client {
    /// Lists the jobs, newest first.
    pub async fn jobs(&self) -> Result<Decoded<Vec<JobInfo>>> {
        self.list(RequestKind::Jobs).await
    }

    /// Lists each role of each agent.
    pub async fn agents(&self) -> Result<Decoded<Vec<AgentStatus>>> {
        self.list(RequestKind::Agents).await
    }

    /// Does the same as [`Client::agents`], with each agent's binary and credential.
    pub async fn agent_details(&self) -> Result<Decoded<Vec<AgentInfo>>> {
        self.list(RequestKind::Agents).await
    }

    /// Lists the last known sealing key of each role, even if it is offline.
    pub async fn keys(&self) -> Result<Decoded<Vec<RoleKey>>> {
        self.list(RequestKind::Keys).await
    }

    /// Lists the latest messages that agents have refused to run.
    pub async fn refused(&self) -> Result<Decoded<Vec<Refusal>>> {
        self.list(RequestKind::Refused).await
    }

    /// Lists all host records, by cluster and name.
    pub async fn hosts(&self) -> Result<Decoded<Vec<HostRecord>>> {
        Ok(self.list(RequestKind::Hosts).await?.map(latest_records))
    }

    /// Lists the host records of these nodes, in any cluster, by cluster and name.
    pub async fn hosts_named(&self, names: &[NodeName]) -> Result<Decoded<Vec<HostRecord>>> {
        let mut records = Decoded::default();
        for chunk in names.chunks(HostsRequest::MOST_NAMES) {
            let page =
                |from| Request::new(RequestKind::Hosts, &HostsRequest::new(chunk.to_vec(), from));

            match self.all_pages(page).await {
                Ok(found) => records.append(found),
                // A coordinator of the first release refuses the field `names`.
                Err(Error::Refused(refusal)) if refusal.code == Code::REQUEST_INVALID => {
                    return self.filter_all_hosts(names).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(records.map(latest_records))
    }

    /// Gives a host record a new SSH host key.
    pub async fn pin(&self, request: &PinRequest) -> Result<HostRecord> {
        self.call(Request::new(RequestKind::Pin, request)).await
    }

    /// Checks NATS, the agents of `scope`, and their clusters.
    pub async fn doctor(
        &self,
        request: &DoctorRequest,
        scope: &QueueScope,
    ) -> Result<Decoded<Vec<Diagnosis>>> {
        let kind = if self.is_read_only() {
            RequestKind::Health
        } else {
            RequestKind::Doctor
        };
        self.all_pages(|_| query(kind, request, scope)).await
    }

    /// Lists the clusters that the agents of `scope` reach, and those that they manage.
    pub async fn clusters(
        &self,
        request: &ClustersRequest,
        scope: &QueueScope,
    ) -> Result<Decoded<Vec<ClusterStatus>>> {
        self.all_pages(|_| query(RequestKind::Clusters, request, scope))
            .await
    }

    /// Lists a cluster's pending CSRs.
    pub async fn csrs(
        &self,
        cluster: &ClusterName,
        managed: Option<&Managed>,
        scope: &QueueScope,
    ) -> Result<Decoded<Vec<Csr>>> {
        self.all_pages(|from| {
            let request = CsrsRequest {
                cluster: cluster.clone(),
                managed: managed.cloned(),
                from,
            };
            query(RequestKind::Csrs, &request, scope)
        })
        .await
    }

    /// Lists a cluster's nodes.
    pub async fn nodes(
        &self,
        request: &NodesRequest,
        scope: &QueueScope,
    ) -> Result<Decoded<NodeList<ListedNode>>> {
        let (mut list, mut nodes) = self.nodes_page(request, scope).await?;

        while list.next.is_some() {
            let rest = NodesRequest {
                from: list.next,
                ..request.clone()
            };
            let (page, more_nodes) = self.nodes_page(&rest, scope).await?;
            nodes.append(more_nodes);
            list.next = page.next;
        }
        Ok(nodes.map(|nodes| NodeList { nodes, ..list }))
    }

    /// Lists what is known of each node of a cluster, by name. It reads no kubelet.
    pub async fn fleet(
        &self,
        request: &FleetRequest,
        scope: &QueueScope,
    ) -> Result<Decoded<Vec<FleetNode>>> {
        let mut request = request.clone();
        let mut nodes = Decoded::default();
        let mut undecoded = Vec::new();
        loop {
            // The coordinator builds the next page while the last one is decoded.
            let next_page = self.call(query(RequestKind::Fleet, &request, scope));
            let decode = async { nodes.append(Decoded::from_raw_items(&undecoded)) };
            let page: FleetPage<Box<RawValue>> = futures::join!(next_page, decode).0?;

            undecoded = page.items;
            request.from = page.next;
            if request.from.is_none() {
                nodes.append(Decoded::from_raw_items(&undecoded));
                return Ok(nodes);
            }
        }
    }

    /// Lists the places from which a `Logs` job would collect logs.
    pub async fn log_sources(
        &self,
        job: &Job,
        scope: &QueueScope,
    ) -> Result<Decoded<Vec<LogSource>>> {
        self.all_pages(|_| query(RequestKind::Sources, job, scope))
            .await
    }

    async fn filter_all_hosts(&self, names: &[NodeName]) -> Result<Decoded<Vec<HostRecord>>> {
        let wanted: BTreeSet<_> = names.iter().collect();

        let mut records = self.hosts().await?;
        records
            .value
            .retain(|record| wanted.contains(&record.machine.name));
        Ok(records)
    }

    /// Returns one page of a list of nodes, with its nodes taken out and decoded one by one.
    async fn nodes_page(
        &self,
        request: &NodesRequest,
        scope: &QueueScope,
    ) -> Result<(NodeList<ListedNode>, Decoded<Vec<ListedNode>>)> {
        let mut reply = self.call(query(RequestKind::Nodes, request, scope)).await?;

        let nodes = Decoded::take_from(&mut reply, "nodes");
        Ok((decode_reply(RequestKind::Nodes, &reply)?, nodes))
    }

    async fn list<T: DeserializeOwned>(&self, kind: RequestKind) -> Result<Decoded<Vec<T>>> {
        self.all_pages(|from| Request::new(kind, &ListRequest { from }))
            .await
    }
}

/// Builds a request that the coordinator passes on to a cluster agent.
fn query(kind: RequestKind, body: &impl Serialize, scope: &QueueScope) -> Request {
    Request::new(kind, body).scope(scope).slow()
}

/// Sorts host records. One that changed while they were listed came twice, and the later one counts.
fn latest_records(records: Vec<HostRecord>) -> Vec<HostRecord> {
    let mut latest = BTreeMap::new();
    for record in records {
        let key = (
            record.cluster.clone(),
            record.machine.name.clone(),
            record.cluster_uid.clone(),
        );
        latest.insert(key, record);
    }
    latest.into_values().collect()
}
