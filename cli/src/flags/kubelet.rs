//! The flags that say how kubelets are read.

use std::path::PathBuf;

use clap::ValueEnum;
use muster_agent::StatsConfig;
use muster_cluster::kubelet::Trust;
use muster_messages::sample::Via;

/// The values of `--stats-via`.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Routes {
    /// Directly, and through the API server where that fails
    Auto,
    /// Only directly, which needs the RBAC permission get on nodes/stats
    Direct,
    /// Only through the API server, which needs get on nodes/proxy
    Proxy,
    /// Not at all; nodes may still report for themselves
    Off,
}

/// The flags that say how kubelets are reached and verified.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Node usage")]
pub(crate) struct KubeletFlags {
    /// How to reach kubelets: direct (needs RBAC for nodes/stats), proxy (through the API server; needs nodes/proxy), auto (direct, then proxy) or off [default: auto]
    #[arg(long, value_name = "ROUTE")]
    stats_via: Option<Routes>,
    /// CA certificates to verify kubelets [default: the cluster's CA]
    #[arg(long, value_name = "FILE")]
    kubelet_ca: Option<PathBuf>,
    /// Do not verify the kubelets' certificates. An attacker on the network could then steal Muster's Kubernetes token
    #[arg(long, conflicts_with = "kubelet_ca")]
    kubelet_insecure_tls: bool,
}

impl KubeletFlags {
    /// Returns the configuration for an agent, after a warning if verification is turned off.
    pub(crate) fn to_stats_config(&self) -> StatsConfig {
        let routes = match self.stats_via.unwrap_or(Routes::Auto) {
            Routes::Auto => vec![Via::Direct, Via::Proxy],
            Routes::Direct => vec![Via::Direct],
            Routes::Proxy => vec![Via::Proxy],
            Routes::Off => Vec::new(),
        };

        let trust = if let Some(path) = &self.kubelet_ca {
            Trust::File(path.clone())
        } else if self.kubelet_insecure_tls {
            tracing::warn!("kubelets' certificates are not verified");
            Trust::Anyone
        } else {
            Trust::Cluster
        };

        StatsConfig {
            routes,
            trust,
            ..StatsConfig::default()
        }
    }
}
