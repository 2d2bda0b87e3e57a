//! The flags that say which cluster is meant.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster_cluster::{Cluster, Connector, Source};
use muster_messages::value::{ClusterName, Managed, MemberName, Workload};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PlaceFlags {
    /// The cluster's name [default: the service's only cluster, else "default"]
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    pub(crate) clusters: Vec<ClusterName>,
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long = "context", global = true, value_name = "NAME")]
    pub(crate) contexts: Vec<String>,
    /// Work on this Cluster API cluster, which that cluster manages
    #[arg(long = "workload", global = true, value_name = "NAMESPACE/NAME")]
    pub(crate) workloads: Vec<Workload>,
    /// Work on this member of Karmada, whose control plane that cluster is
    #[arg(long = "member", global = true, value_name = "NAME")]
    pub(crate) members: Vec<MemberName>,
}

impl PlaceFlags {
    pub(crate) fn refuse_several(&self) -> Result<()> {
        if self.clusters.len() > 1
            || self.contexts.len() > 1
            || self.workloads.len() + self.members.len() > 1
        {
            return Err(Error::bad_input(
                "only `muster apply` takes several clusters; name one",
            ));
        }
        Ok(())
    }

    pub(crate) fn managed(&self) -> Option<Managed> {
        self.workloads
            .first()
            .cloned()
            .map(Managed::Workload)
            .or(self.members.first().cloned().map(Managed::Member))
    }

    /// The same, without leaning on `KUBECONFIG` if that names one file.
    pub(crate) fn settled(&self) -> Self {
        let only = <[PathBuf; 1]>::try_from(self.source().files())
            .ok()
            .map(|[file]| file);
        Self {
            kubeconfig: self.kubeconfig.clone().or(only).map(super::absolute),
            ..self.clone()
        }
    }

    /// These flags, with an earlier command's in place of those that are left out.
    pub(crate) fn or(&self, earlier: Self) -> Self {
        let contexts = if self.contexts.is_empty() {
            earlier.contexts
        } else {
            self.contexts.clone()
        };
        Self {
            kubeconfig: self.kubeconfig.clone().or(earlier.kubeconfig),
            contexts,
            ..earlier
        }
    }

    pub(crate) fn source(&self) -> Source {
        Source {
            kubeconfig: self.kubeconfig.clone(),
            context: self.contexts.first().cloned(),
        }
    }

    /// The kubeconfig's own cluster, whose API server gets `patience` to answer.
    pub(crate) async fn connect(
        &self,
        context: Option<&String>,
        patience: Duration,
    ) -> Result<Cluster> {
        let source = Source {
            context: context.or(self.contexts.first()).cloned(),
            ..self.source()
        };
        Ok(Connector::new(source).patience(patience).connect().await?)
    }

    /// Whether the user has none, and has named none.
    pub(crate) fn lacks_kubeconfig(&self) -> bool {
        self.refuse_kubeconfig().is_ok()
            && self.managed().is_none()
            && self.source().files().is_empty()
    }

    /// For wherever a kubeconfig would go unused.
    pub(crate) fn refuse_kubeconfig(&self) -> Result<()> {
        if self.kubeconfig.is_none() && self.contexts.is_empty() {
            return Ok(());
        }
        Err(Error::bad_input(
            "--kubeconfig and --context belong to the agent that has the cluster role; here, name its cluster with --cluster",
        ))
    }
}
