//! Converts the cluster client's errors and Nodes to the types that messages carry.

use muster_cluster::Error;
use muster_cluster::nodes::NodeSummary;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::host::NodeState;

/// Converts a cluster's error to a failure, with a code and a suggested fix.
pub fn cluster_failure(error: Error) -> Failure {
    let (code, fix) = match error {
        Error::Forbidden { .. } => (
            Code::CLUSTER_FORBIDDEN,
            "grant that permission to the kubeconfig's user",
        ),
        Error::Absent(_) => (Code::CLUSTER_NOT_FOUND, "`muster clusters` lists them"),
        Error::NotReady(_) => (
            Code::CLUSTER_NOT_READY,
            "try again when `muster clusters` shows it healthy",
        ),
        Error::Config { .. } => (
            Code::CLUSTER_CONFIG,
            "mend it in the cluster that manages this one",
        ),
        Error::Bootstrap(_) => (
            Code::CLUSTER_BOOTSTRAP,
            "check kube-controller-manager, or run `kubeadm init phase bootstrap-token`",
        ),
        _ => (
            Code::CLUSTER_UNREACHABLE,
            "check the API server, then run the job again",
        ),
    };
    Failure::new(code, describe(&error), fix)
}

/// Returns a Node's identity and health.
pub(crate) fn node_state(node: NodeSummary) -> NodeState {
    NodeState {
        name: node.name,
        is_edge: node.is_edge,
        uid: node.uid,
        machine_id: node.machine_id,
        not_ready: node.not_ready,
    }
}
