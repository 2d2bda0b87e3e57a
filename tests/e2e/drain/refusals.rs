//! Evictions that a real API server refuses. The Nodes have no machines, so no pod ever stops.

use serde_json::json;

use super::{create_namespace, follow, pod_spec};
use crate::support::{Cluster, Muster, Run, assert_has, eventually};

/// A Node, and a namespace of the same name for its pods.
struct DeadNode {
    name: &'static str,
    cluster: Cluster,
    muster: Muster,
}

impl DeadNode {
    fn new(name: &'static str) -> Self {
        let cluster = Cluster::main();
        create_namespace(&cluster, name);
        cluster.apply(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}}}}}"
        ));
        Self {
            name,
            muster: Muster::on(&cluster),
            cluster,
        }
    }

    fn kubectl(&self, arguments: &str) -> String {
        self.cluster
            .kubectl(&format!("-n {} {arguments}", self.name))
    }

    /// Adds a pod that claims to be Ready.
    fn add_pod(&self, name: &str) {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": self.name, "labels": {"app": "web"}},
            "spec": pod_spec(json!({"nodeName": self.name})),
        });
        self.cluster.apply(&pod.to_string());

        let ready = json!([{"type": "Ready", "status": "True"}]);
        self.cluster.patch(
            &format!("-n {} pod {name} --subresource status", self.name),
            &json!({"status": {"phase": "Running", "conditions": ready}}),
        );
    }

    fn leave(&self, flags: &str) -> Run {
        self.muster
            .leave(&format!("{} --unreachable {flags}", self.name))
    }

    /// Follows the fix that deletes a pod, and sees the Node leave.
    fn delete_pod_and_leave(&self, failure: &str) {
        let start = format!("kubectl -n {} delete", self.name);
        follow(&self.cluster, failure, &start);
        self.leave("").exits(0);
        assert_eq!(self.cluster.node(self.name), None);
    }
}

#[test]
fn a_budget_that_runs_out_fails_the_dry_run_and_two_budgets_fail_at_once() {
    needs_lab!();
    let node = DeadNode::new("budgeted");
    node.add_pod("web-1");
    node.add_pod("web-2");
    node.kubectl("create pdb first --selector app=web --min-available 1");
    node.kubectl("wait --timeout 3m --for jsonpath={.status.disruptionsAllowed}=1 pdb/first");

    let failure = node.leave("--dry-run").fails_with("drain.blocked");
    assert_has(&failure, "budgeted/first allows 1 of the 2 evictions");

    node.kubectl("delete pod web-2 --force");
    node.kubectl("create pdb second --selector app=web --min-available 1");
    node.leave("--dry-run").fails_with("drain.blocked");
    // A drain that waited for its timeout would outlast the test.
    let failure = node.leave("--drain-timeout 1h").fails_with("drain.blocked");
    assert_has(&failure, "more than one PodDisruptionBudget");
    node.delete_pod_and_leave(&failure);
}

#[test]
fn an_admission_policy_that_denies_evictions_is_not_taken_for_a_missing_permission() {
    needs_lab!();
    let node = DeadNode::new("policed");
    node.add_pod("web-1");
    node.cluster.apply(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: policed}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policed}}
    resourceRules:
    - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
  validations: [{expression: 'false', reason: Forbidden, message: not during opening hours}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: policed}
spec: {policyName: policed, validationActions: [Deny]}",
    );
    eventually("the policy is in force", || {
        node.leave("--dry-run").status == Some(1)
    });

    let failure = node.leave("--drain-timeout 1h").fails_with("drain.blocked");
    assert_has(&failure, "not during opening hours");
    node.delete_pod_and_leave(&failure);
}
