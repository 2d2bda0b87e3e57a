//! The settings for reading kubelets.

use muster_cluster::kubelet::Trust;
use muster_messages::sample::Via;
use muster_messages::value::Period;

/// How an agent reads kubelets.
#[derive(Clone, Debug, PartialEq)]
pub struct StatsConfig {
    /// The routes that the cluster role may take to a kubelet.
    ///
    /// With both it prefers the direct one, and with none it reads no kubelet.
    pub routes: Vec<Via>,
    /// How often each kubelet is read.
    pub interval: Period,
    /// How long a kubelet has to answer.
    pub timeout: Period,
    /// How kubelets' certificates are verified.
    pub trust: Trust,
}

impl Default for StatsConfig {
    fn default() -> Self {
        Self {
            routes: vec![Via::Direct, Via::Proxy],
            interval: Period::seconds(15),
            timeout: Period::seconds(5),
            trust: Trust::Cluster,
        }
    }
}
