//! Joins and resets of hosts as they really are.

mod checks;
mod harm;
mod usable;

use serde_json::{Value, json};

use crate::support::{Cluster, Host, Run, assert_has, eventually};

/// Returns the first target's check with this outcome and code.
#[track_caller]
fn check(run: &Run, outcome: &str, code: &str) -> Value {
    let status = run.json();
    let mut checks = status["tasks"][0]["checks"]
        .as_array()
        .into_iter()
        .flatten();
    let found = checks.find(|check| check["outcome"] == outcome && check["code"] == code);
    found
        .unwrap_or_else(|| panic!("no {outcome} {code} in:\n{}", run.text()))
        .clone()
}

/// Asserts that a check with this outcome and code has these words in its message.
#[track_caller]
fn assert_says(run: &Run, outcome: &str, code: &str, words: &str) {
    assert_has(
        check(run, outcome, code)["message"].as_str().unwrap(),
        words,
    );
}

/// Waits until a pod with the host's own pause image runs on it.
fn run_pod(cluster: &Cluster, host: &Host) {
    let name = &host.name;
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "nodeName": name,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "containers": [{"name": "c", "image": "lab.invalid/pause:stand-in"}],
        },
    });
    eventually("pods can be created", || {
        cluster
            .kubectl("get serviceaccounts -o name")
            .contains("default")
    });
    cluster.apply(&pod.to_string());
    cluster.kubectl(&format!(
        "wait --timeout 3m --for condition=Ready pod/{name}"
    ));
}
