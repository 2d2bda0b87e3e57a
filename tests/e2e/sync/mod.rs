//! `muster diff`, `muster sync`, and the `Sync` kind of job.

mod embedded;
mod job;
mod sites;

use serde_json::Value;

use crate::support::{Cluster, Run};

/// Returns each difference in the JSON output as its node, kind and action.
fn differences(run: &Run) -> Vec<String> {
    let describe = |it: &Value| {
        let parts = ["name", "kind", "action"].map(|key| it[key].as_str().unwrap());
        parts.join(" ")
    };
    let plan = run.json();
    plan["differences"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

fn labels(cluster: &Cluster, node: &str) -> Value {
    cluster.node(node).unwrap()["metadata"]["labels"].take()
}

/// Returns the keys of a Node's taints, without Kubernetes' own.
fn taint_keys(cluster: &Cluster, node: &str) -> Vec<String> {
    let keys = cluster.kubectl(&format!(
        "get node {node} -o jsonpath='{{.spec.taints[*].key}}'"
    ));
    let mut keys: Vec<String> = keys.split_whitespace().map(str::to_owned).collect();
    keys.retain(|key| !key.starts_with("node.kubernetes.io/"));
    keys.sort();
    keys
}
