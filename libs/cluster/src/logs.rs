//! The parts of a workload cluster that have logs, and a hook to collect them.

use std::path::Path;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::source::CLUSTER_API;
use crate::{Cluster, Error, Filter, docker};

const AT_ONCE: usize = 16;

/// Why a subject's logs were not collected.
pub type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A Machine, a node of a MachinePool, or the cluster's infrastructure.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Subject {
    /// `machines/MACHINE`, `machine-pools/POOL/NODE` or [`Subject::INFRASTRUCTURE`].
    pub folder: String,
    /// Its Node's name, once it has one.
    pub node: Option<String>,
    /// The best of the addresses that its Machine reports.
    pub address: Option<String>,
    /// Its container, in a Docker-based cluster. The infrastructure's is the load balancer.
    pub container: Option<String>,
}

impl Subject {
    /// The folder of the infrastructure.
    pub const INFRASTRUCTURE: &str = "infrastructure";
}

/// Collects logs in a way of its own, such as from a cloud's serial consoles.
pub trait Collector: Send + Sync {
    /// Writes one subject's logs into `folder`, which does not exist yet.
    fn collect<'a>(
        &'a self,
        subject: &'a Subject,
        folder: &'a Path,
    ) -> BoxFuture<'a, Result<(), Fault>>;
}

impl Cluster {
    /// A workload cluster's objects of one of Cluster API's kinds; `None` if that kind is not served.
    pub async fn parts_of(
        &self,
        namespace: &str,
        name: &str,
        kind: &str,
    ) -> Result<Option<Vec<DynamicObject>>, Error> {
        if kind == "Cluster" {
            return Ok(self
                .find(CLUSTER_API, kind, Some(namespace), name)
                .await?
                .map(|cluster| vec![cluster]));
        }
        // The label is added by a webhook, but the field is required.
        let filter = Filter {
            namespace: Some(namespace.to_owned()),
            ..Filter::default()
        };
        let is_its = |part: &DynamicObject| part.data["spec"]["clusterName"] == name;
        Ok(self
            .list(CLUSTER_API, kind, &filter)
            .await?
            .map(|all| all.into_iter().filter(is_its).collect()))
    }

    /// All of a workload cluster that has logs. Its Machines may outlast its Cluster object.
    pub async fn log_subjects(&self, namespace: &str, name: &str) -> Result<Vec<Subject>, Error> {
        let machines = self
            .retry(|| self.parts_of(namespace, name, "Machine"))
            .await?
            .unwrap_or_default();
        let pools = crate::error::if_permitted(
            self.retry(|| self.parts_of(namespace, name, "MachinePool")),
        )
        .await?;
        let cluster = match self.retry(|| self.workload_object(namespace, name)).await {
            Err(Error::Absent(_)) if !machines.is_empty() => None,
            found => Some(found?),
        };
        let is_docker = match &cluster {
            Some(cluster) => self.retry(|| self.is_docker_based(cluster)).await?,
            None => false,
        };
        let container = |machine: &str| is_docker.then(|| docker::machine(name, machine));
        let of_machines = machines.iter().map(|machine| Subject {
            folder: format!("machines/{}", machine.name_any()),
            node: machine.data["status"]["nodeRef"]["name"]
                .as_str()
                .map(str::to_owned),
            address: address(machine),
            container: container(&machine.name_any()),
        });
        let of_pools = pools.iter().flatten().flat_map(|pool| {
            let nodes = pool.data["status"]["nodeRefs"]
                .as_array()
                .into_iter()
                .flatten();
            nodes
                .filter_map(|node| node["name"].as_str())
                .map(move |node| Subject {
                    folder: format!(
                        "machine-pools/{}/{}",
                        pool.name_any(),
                        node.replace('/', "_").trim_start_matches('.')
                    ),
                    node: Some(node.to_owned()),
                    address: None,
                    container: container(node),
                })
        });
        let infrastructure = cluster.map(|_| Subject {
            folder: Subject::INFRASTRUCTURE.to_owned(),
            node: None,
            address: None,
            container: is_docker.then(|| docker::balancer(name)),
        });
        Ok(of_machines.chain(of_pools).chain(infrastructure).collect())
    }

    /// Runs the handle's [`Collector`] on each subject of a workload cluster, several at once, and reports on each.
    pub async fn collect_logs(
        &self,
        namespace: &str,
        name: &str,
        out: &Path,
    ) -> Result<Vec<(Subject, Result<(), Fault>)>, Error> {
        let collector = self.settings.collector.as_ref();
        let collector =
            collector.ok_or_else(|| Error::Absent("the handle has no log collector".to_owned()))?;
        let collect = |subject: Subject| async move {
            let outcome = collector
                .collect(&subject, &out.join(&subject.folder))
                .await;
            (subject, outcome)
        };
        Ok(stream::iter(self.log_subjects(namespace, name).await?)
            .map(collect)
            .buffered(AT_ONCE)
            .collect()
            .await)
    }
}

fn address(machine: &DynamicObject) -> Option<String> {
    let all = machine.data["status"]["addresses"].as_array()?;
    let of_type = |kind| all.iter().find(|address| address["type"] == kind)?["address"].as_str();
    [
        "InternalIP",
        "ExternalIP",
        "InternalDNS",
        "ExternalDNS",
        "Hostname",
    ]
    .into_iter()
    .find_map(of_type)
    .map(str::to_owned)
}
