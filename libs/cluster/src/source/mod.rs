//! Where a cluster's configuration comes from.

mod local;
mod member;
mod workload;

use kube::Config;

pub use local::Source;
pub(crate) use workload::GROUP as CLUSTER_API;

use crate::{Cluster, Error};

pub(crate) enum Origin {
    Local(Source),
    Workload {
        management: Cluster,
        namespace: String,
        name: String,
    },
    Member {
        karmada: Cluster,
        name: String,
    },
}

impl Origin {
    /// The cluster's name, and its configuration as it is now.
    pub(crate) async fn load(&self) -> Result<(String, Config), Error> {
        Ok(match self {
            Self::Local(source) => source.load()?,
            Self::Workload {
                management,
                namespace,
                name,
            } => (
                format!("{namespace}/{name}"),
                workload::load(management, namespace, name).await?,
            ),
            Self::Member { karmada, name } => (name.clone(), member::load(karmada, name).await?),
        })
    }
}

impl Cluster {
    /// The names of the clusters that [`Cluster::workload`] can be asked for, each with its namespace.
    pub async fn workloads(&self) -> Result<Vec<(String, String)>, Error> {
        let all = self
            .list(workload::GROUP, "Cluster", &crate::Filter::default())
            .await?
            .into_iter()
            .flatten();
        Ok(all
            .filter_map(|cluster| cluster.metadata.namespace.zip(cluster.metadata.name))
            .collect())
    }

    /// The names of the clusters that [`Cluster::member`] can be asked for.
    pub async fn members(&self) -> Result<Vec<String>, Error> {
        let all = self
            .list(member::GROUP, "Cluster", &crate::Filter::default())
            .await?
            .into_iter()
            .flatten();
        Ok(all.filter_map(|cluster| cluster.metadata.name).collect())
    }
}
