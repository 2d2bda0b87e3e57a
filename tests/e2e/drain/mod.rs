//! Drains behave as `kubectl drain` does, and a leave ends only when its Node is gone.

mod pods;
mod refusals;
mod removal;

use serde_json::{Value, json};

use crate::support::Cluster;

/// Returns the spec of a pod that stops at once, with these further fields.
fn pod_spec(fields: Value) -> Value {
    let mut spec = json!({
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "containers": [{"name": "c", "image": "lab.invalid/pause:stand-in"}],
    });
    for (name, value) in fields.as_object().unwrap() {
        spec[name] = value.clone();
    }
    spec
}

/// Creates a namespace, and waits until it can take pods.
fn create_namespace(cluster: &Cluster, name: &str) {
    cluster.kubectl(&format!(
        "create namespace {name}
         kubectl -n {name} wait --timeout 3m --for create serviceaccount/default"
    ));
}

/// Returns the command in a failure's fix that starts with `start`.
#[track_caller]
fn suggested(failure: &str, start: &str) -> String {
    let failure: Value = serde_json::from_str(failure).unwrap();
    let mut parts = failure["fix"].as_str().unwrap().split('`');
    let command = parts.find(|part| part.starts_with(start));
    command.expect(start).to_owned()
}

/// Runs the `kubectl` command in a failure's fix that starts with `start`.
#[track_caller]
fn follow(cluster: &Cluster, failure: &str, start: &str) {
    cluster.kubectl(suggested(failure, start).trim_start_matches("kubectl"));
}
