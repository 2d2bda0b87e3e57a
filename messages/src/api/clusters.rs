//! The clusters that agents can reach.

use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::failure::Failure;
use crate::value::{ClusterName, Managed};

/// A request for the clusters, and those that they manage.
#[derive(Clone, Debug, Serialize)]
pub struct ClustersRequest {
    /// One cluster's name. The default is every cluster that has an agent.
    pub cluster: Option<ClusterName>,
}

impl Read for ClustersRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                cluster: fields.optional("cluster"),
            })
        })
    }
}

/// The health of one cluster: an item of the reply to `clusters`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    /// The name that jobs give as `cluster`.
    pub cluster: ClusterName,
    /// The value that jobs give as `workload` or `member`.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// Whether its API server answers, and calls itself ready.
    pub healthy: bool,
    /// Its API server's URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The UID of its kube-system namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Its API server's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Why it is not healthy, or why the clusters that it manages are not listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

impl ClusterStatus {
    /// Returns the status of a cluster that could not be reached.
    pub fn unreached(cluster: ClusterName, managed: Option<Managed>, failure: Failure) -> Self {
        Self {
            cluster,
            managed,
            healthy: false,
            server: None,
            uid: None,
            version: None,
            failure: Some(failure),
        }
    }
}
