//! Finding the parts of a workload cluster that have logs, and running a [`Collector`] on them.

use std::path::Path;

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::api::DynamicObject;

pub use crate::collector::{Collector, Fault, Subject};
use crate::json::items;
use crate::managed::CLUSTER_API_GROUP;
use crate::request::if_permitted;
use crate::{Cluster, Error, Filter, docker};

const MAX_CONCURRENT_COLLECTIONS: usize = 16;

/// The types of a Machine's addresses, best first.
const ADDRESS_TYPES: [&str; 5] = [
    "InternalIP",
    "ExternalIP",
    "InternalDNS",
    "ExternalDNS",
    "Hostname",
];

impl Cluster {
    /// Lists a workload cluster's objects of one of Cluster API's kinds.
    ///
    /// Returns `None` if the kind is not served, or if it is `Cluster` and there is no such object.
    pub async fn parts_of(
        &self,
        namespace: &str,
        name: &str,
        kind: &str,
    ) -> Result<Option<Vec<DynamicObject>>, Error> {
        if kind == "Cluster" {
            let cluster = self
                .find(CLUSTER_API_GROUP, kind, Some(namespace), name)
                .await?;
            return Ok(cluster.map(|cluster| vec![cluster]));
        }

        let filter = Filter {
            namespace: Some(namespace.to_owned()),
            ..Filter::default()
        };
        let Some(mut parts) = self.list(CLUSTER_API_GROUP, kind, &filter).await? else {
            return Ok(None);
        };

        // This field is required, whereas the label with the cluster's name depends on a webhook.
        parts.retain(|part| part.data["spec"]["clusterName"] == name);
        Ok(Some(parts))
    }

    /// Lists the parts of a workload cluster that have logs.
    ///
    /// Machines that have outlasted their Cluster object are still found.
    pub async fn log_subjects(&self, namespace: &str, name: &str) -> Result<Vec<Subject>, Error> {
        let machines = self.retry(|| self.parts_of(namespace, name, "Machine"));
        let machines = machines.await?.unwrap_or_default();
        let pools = self.retry(|| self.parts_of(namespace, name, "MachinePool"));
        let pools = if_permitted(pools).await?.unwrap_or_default();

        let cluster = match self.retry(|| self.workload_object(namespace, name)).await {
            Ok(cluster) => Some(cluster),
            Err(Error::Absent(_)) if !machines.is_empty() => None,
            Err(error) => return Err(error),
        };
        let is_docker_based = match &cluster {
            Some(cluster) => self.retry(|| self.is_docker_based(cluster)).await?,
            None => false,
        };
        let docker_cluster = is_docker_based.then_some(name);

        let mut subjects = Vec::new();
        for machine in &machines {
            subjects.push(machine_subject(machine, docker_cluster));
        }
        for pool in &pools {
            subjects.extend(pool_subjects(pool, docker_cluster));
        }
        if cluster.is_some() {
            subjects.push(infrastructure_subject(docker_cluster));
        }
        Ok(subjects)
    }

    /// Runs the handle's [`Collector`] on each subject of a workload cluster, several at once, and
    /// returns the result for each.
    pub async fn collect_logs(
        &self,
        namespace: &str,
        name: &str,
        out: &Path,
    ) -> Result<Vec<(Subject, Result<(), Fault>)>, Error> {
        let Some(collector) = &self.settings.collector else {
            return Err(Error::Absent(
                "the cluster client has no log collector".to_owned(),
            ));
        };

        let subjects = self.log_subjects(namespace, name).await?;
        let collections = stream::iter(subjects).map(|subject| async move {
            let directory = out.join(&subject.folder);
            let result = collector.collect(&subject, &directory).await;
            (subject, result)
        });
        Ok(collections
            .buffered(MAX_CONCURRENT_COLLECTIONS)
            .collect()
            .await)
    }
}

/// Describes a Machine. `docker_cluster` is the cluster's name, if it is Docker-based.
fn machine_subject(machine: &DynamicObject, docker_cluster: Option<&str>) -> Subject {
    let name = machine.name_any();
    let node = machine.data["status"]["nodeRef"]["name"].as_str();

    Subject {
        folder: format!("machines/{name}"),
        node: node.map(str::to_owned),
        address: best_address(machine).map(str::to_owned),
        container: docker_cluster.map(|cluster| docker::machine_container(cluster, &name)),
    }
}

fn pool_subjects(pool: &DynamicObject, docker_cluster: Option<&str>) -> Vec<Subject> {
    let references = items(&pool.data["status"]["nodeRefs"]);

    let mut subjects = Vec::new();
    for node in references.iter().filter_map(|node| node["name"].as_str()) {
        // The name must not lead out of the pool's directory.
        let directory = node.replace('/', "_");
        let directory = directory.trim_start_matches('.');
        subjects.push(Subject {
            folder: format!("machine-pools/{}/{directory}", pool.name_any()),
            node: Some(node.to_owned()),
            address: None,
            container: docker_cluster.map(|cluster| docker::machine_container(cluster, node)),
        });
    }
    subjects
}

fn infrastructure_subject(docker_cluster: Option<&str>) -> Subject {
    Subject {
        folder: Subject::INFRASTRUCTURE.to_owned(),
        node: None,
        address: None,
        container: docker_cluster.map(docker::load_balancer_container),
    }
}

fn best_address(machine: &DynamicObject) -> Option<&str> {
    let addresses = items(&machine.data["status"]["addresses"]);
    ADDRESS_TYPES.into_iter().find_map(|address_type| {
        let found = addresses
            .iter()
            .find(|address| address["type"] == address_type)?;
        found["address"].as_str()
    })
}
