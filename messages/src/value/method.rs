//! The ways in which a host can join a cluster.

use super::choice;

choice!(
    /// The program that joins a host.
    Method, "a join method" {
        /// KubeEdge's keadm, for an edge node.
        Keadm = "keadm",
        /// Kubernetes' kubeadm, for a worker node.
        Kubeadm = "kubeadm",
    }
);

impl Method {
    /// Returns the systemd service that runs on a node that has joined this way.
    pub fn service(self) -> &'static str {
        match self {
            Self::Keadm => "edgecore",
            Self::Kubeadm => "kubelet",
        }
    }

    /// Returns whether each join gets a bootstrap token of its own, which must be deleted later.
    pub fn mints_token(self) -> bool {
        match self {
            Self::Keadm => false,
            Self::Kubeadm => true,
        }
    }

    /// Returns whether the node gets its certificates through certificate signing requests.
    pub fn uses_csrs(self) -> bool {
        match self {
            Self::Keadm => false,
            Self::Kubeadm => true,
        }
    }
}
