//! The flags that say which cluster is meant.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster_cluster::{Cluster, Connector, Source};
use muster_messages::value::{ClusterName, Managed, MemberName, Workload};
use serde::{Deserialize, Serialize};

use super::parse::make_absolute;
use crate::display::{CarriedFlags, Flag};
use crate::error::{Error, Result};

/// The longest name of a cluster.
const NAME_LENGTH: usize = 63;

/// The flags that say which cluster is meant. An embedded job saves them for `muster resume`.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterFlags {
    /// Name of the cluster in Muster [default: the Muster context's cluster, or the only one] [env: MUSTER_CLUSTER]
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    pub(crate) clusters: Vec<ClusterName>,
    /// Kubeconfig file [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Context in the kubeconfig, which is not a Muster context [default: its current context]
    #[arg(long = "context", global = true, value_name = "NAME")]
    pub(crate) contexts: Vec<String>,
    /// Use this Cluster API workload cluster, reached through its management cluster
    #[arg(long = "workload", global = true, value_name = "NAMESPACE/NAME")]
    pub(crate) workloads: Vec<Workload>,
    /// Use this Karmada member cluster, reached through the Karmada control plane
    #[arg(long = "member", global = true, value_name = "NAME")]
    pub(crate) members: Vec<MemberName>,
    /// The cluster of `MUSTER_CLUSTER` or of the user's context.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) default: Option<ClusterName>,
}

impl ClusterFlags {
    /// Returns the value of `--cluster`, or else the user's default cluster.
    pub(crate) fn name(&self) -> Option<ClusterName> {
        self.name_for_job(None)
    }

    /// Returns the value of `--cluster`, or else the job's `own` cluster, or else the default.
    pub(crate) fn name_for_job(&self, own: Option<ClusterName>) -> Option<ClusterName> {
        self.flag().or(own).or_else(|| self.default.clone())
    }

    /// Returns the value of `--cluster`, and ignores the user's default cluster.
    pub(crate) fn flag(&self) -> Option<ClusterName> {
        self.clusters.first().cloned()
    }

    /// Returns the flags that filter a list. `--all-clusters` removes only the default cluster.
    pub(crate) fn for_list(&self, all_clusters: bool) -> Self {
        let mut flags = self.clone();
        if all_clusters {
            flags.default = None;
        }
        flags
    }

    /// Returns the given `service` flags together with these, for the commands in fixes.
    pub(super) fn to_carried(&self, service: Vec<Flag>) -> CarriedFlags {
        let mut carried = CarriedFlags {
            service,
            default_cluster: self.default.clone().unwrap_or_default(),
            ..CarriedFlags::default()
        };
        if let Some(path) = &self.kubeconfig {
            let flag = Flag::new("--kubeconfig", path.display());
            carried.kubeconfig.push(flag);
        }

        // No command in a fix accepts several clusters.
        if !self.names_several() {
            let contexts = self.contexts.iter();
            (carried.kubeconfig).extend(contexts.map(|name| Flag::new("--context", name)));
            carried.cluster = self.flag();
            carried.managed = self.managed();
        }
        carried
    }

    /// Returns the value of `--workload` or `--member`.
    pub(crate) fn managed(&self) -> Option<Managed> {
        let workload = self.workloads.first().cloned().map(Managed::Workload);
        workload.or_else(|| self.members.first().cloned().map(Managed::Member))
    }

    /// Whether something of this cluster belongs in a list that these flags filter.
    pub(crate) fn selects(&self, cluster: &ClusterName, managed: Option<&Managed>) -> bool {
        self.name().is_none_or(|name| name == *cluster) && self.selects_managed(managed)
    }

    /// Does the same as [`Self::selects`], by `--workload` and `--member` alone.
    pub(crate) fn selects_managed(&self, managed: Option<&Managed>) -> bool {
        self.managed().is_none_or(|wanted| managed == Some(&wanted))
    }

    pub(crate) fn names_several(&self) -> bool {
        self.clusters.len() > 1 || self.contexts.len() > 1 || self.names_several_managed()
    }

    pub(crate) fn names_several_managed(&self) -> bool {
        self.workloads.len() + self.members.len() > 1
    }

    /// Whether `--kubeconfig` or `--context` is given.
    pub(crate) fn names_kubeconfig(&self) -> bool {
        self.kubeconfig.is_some() || !self.contexts.is_empty()
    }

    /// Whether the user has no kubeconfig, and has given no flag that needs one.
    pub(crate) fn lacks_kubeconfig(&self) -> bool {
        !self.names_kubeconfig() && self.managed().is_none() && self.source().files().is_empty()
    }

    /// Fails if `--kubeconfig` or `--context` is given, for commands that would ignore them.
    pub(crate) fn refuse_kubeconfig(&self) -> Result<()> {
        if self.names_kubeconfig() {
            return Err(Error::bad_input(
                "--kubeconfig and --context have no effect here, because only the cluster agent \
                 reads a kubeconfig; select a cluster with --cluster",
            ));
        }
        Ok(())
    }

    /// Returns flags that mean the same in any directory, and without a one-file `KUBECONFIG`.
    pub(crate) fn to_absolute(&self) -> Self {
        let mut flags = self.clone();
        if flags.kubeconfig.is_none()
            && let [only] = self.source().files().as_slice()
        {
            flags.kubeconfig = Some(only.clone());
        }
        if let Some(path) = &mut flags.kubeconfig {
            make_absolute(path);
        }
        flags
    }

    /// Returns an earlier command's flags, with this command's kubeconfig and context if given.
    pub(crate) fn or(&self, mut earlier: Self) -> Self {
        if self.kubeconfig.is_some() {
            earlier.kubeconfig.clone_from(&self.kubeconfig);
        }
        if !self.contexts.is_empty() {
            earlier.contexts.clone_from(&self.contexts);
        }
        earlier
    }

    /// Returns where the cluster's credentials come from.
    pub(crate) fn source(&self) -> Source {
        Source {
            kubeconfig: self.kubeconfig.clone(),
            context: self.contexts.first().cloned(),
        }
    }

    /// Connects to the kubeconfig's cluster, whose API server has `wait` to answer.
    pub(crate) async fn connect(&self, wait: Duration) -> Result<Cluster> {
        connect_to(self.source(), wait).await
    }

    /// Does the same as [`Self::connect`], for one of several contexts.
    pub(crate) async fn connect_context(&self, context: &str, wait: Duration) -> Result<Cluster> {
        let mut source = self.source();
        source.context = Some(context.to_owned());
        connect_to(source, wait).await
    }
}

async fn connect_to(source: Source, wait: Duration) -> Result<Cluster> {
    Ok(Connector::new(source).patience(wait).connect().await?)
}

/// Returns the name that an embedded job gives to a context's cluster.
pub(crate) fn cluster_name_of_context(context: &str) -> ClusterName {
    let ascii = context
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");

    // Clouds give contexts long names, which differ at the end.
    let end = &ascii[ascii.len().saturating_sub(NAME_LENGTH)..];
    end.trim_matches('-').parse().unwrap_or_default()
}
