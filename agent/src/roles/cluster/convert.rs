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
            "grant that RBAC permission to the kubeconfig's user",
        ),
        Error::Absent(_) => (
            Code::CLUSTER_NOT_FOUND,
            "run `muster clusters` to list the available clusters",
        ),
        Error::NotReady(_) => (
            Code::CLUSTER_NOT_READY,
            "try again when `muster clusters` shows that the cluster is healthy",
        ),
        Error::Config { .. } => (
            Code::CLUSTER_CONFIG,
            "fix that configuration in the management cluster",
        ),
        Error::Bootstrap(_) => (
            Code::CLUSTER_BOOTSTRAP,
            "check kube-controller-manager, or run `kubeadm init phase bootstrap-token`",
        ),
        Error::Rejected {
            status: Some(_), ..
        } => (
            Code::CLUSTER_REJECTED,
            "fix the error that the API server reported, then run the job again",
        ),
        // With no HTTP status, the request failed in TLS or in the client itself.
        Error::Rejected { status: None, .. } => (
            Code::CLUSTER_REJECTED,
            "check the server, the CA and the credentials in the kubeconfig",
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

#[cfg(test)]
mod tests {
    use super::*;

    fn rejected(status: Option<u16>) -> Failure {
        cluster_failure(Error::Rejected {
            operation: "create a token".to_owned(),
            reason: "no".to_owned(),
            status,
        })
    }

    #[test]
    fn a_rejected_request_is_not_an_outage() {
        let invalid_object = rejected(Some(422));
        assert_eq!(invalid_object.code, Code::CLUSTER_REJECTED);
        assert_eq!(invalid_object.message, "could not create a token: no");

        let untrusted_certificate = rejected(None);
        assert_eq!(untrusted_certificate.code, Code::CLUSTER_REJECTED);
        assert!(untrusted_certificate.fix.contains("kubeconfig"));
    }

    #[test]
    fn a_server_that_does_not_answer_is_unreachable() {
        let failure = cluster_failure(Error::Unavailable {
            operation: "create a token".to_owned(),
            source: "connection refused".into(),
        });
        assert_eq!(failure.code, Code::CLUSTER_UNREACHABLE);
    }
}
