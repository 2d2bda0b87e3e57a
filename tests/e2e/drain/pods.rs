//! Pods that come back, are slow to stop, or never go.

use serde_json::{Value, json};

use super::{create_namespace, follow, pod_spec, suggested};
use crate::support::{Cluster, Host, Muster, assert_has, wait_for};

fn run_pod(cluster: &Cluster, metadata: Value, spec: Value) {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    cluster.apply(&pod.to_string());
    cluster.kubectl(&format!(
        "-n {} wait --timeout 3m --for condition=Ready pod/{}",
        metadata["namespace"], metadata["name"]
    ));
}

#[test]
fn pods_that_tolerate_the_cordon_are_evicted_once() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("tolerant");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    create_namespace(&cluster, "tolerant");

    let spec = pod_spec(json!({
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/hostname": "tolerant"},
    }));
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let name = kind.to_lowercase();
        let workload = json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": "tolerant"},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
            },
        });
        cluster.apply(&workload.to_string());
    }
    for name in ["deployment", "statefulset", "daemonset"] {
        cluster.kubectl(&format!(
            "-n tolerant rollout status --timeout 3m {name}/{name}"
        ));
    }
    let uids = |selector: &str| {
        cluster.kubectl(&format!(
            "-n tolerant get pods -l '{selector}' -o jsonpath={{.items[*].metadata.uid}}"
        ))
    };
    let evicted = uids("app!=daemonset");
    let daemon = uids("app=daemonset");

    // The reset does nothing, which leaves the cluster as the drain has left it.
    host.fake("kubeadm", "[ $1 != reset ] || exit 0");
    muster.leave("tolerant").fails_with("reset.failed");
    let after = uids("app");
    assert_has(&after, &daemon);
    assert_eq!(evicted.split(' ').count(), 2);
    assert!(
        evicted.split(' ').all(|uid| !after.contains(uid)),
        "{after}"
    );

    host.sh("rm /usr/local/bin/kubeadm");
    muster.leave("tolerant").exits(0);
    assert_eq!(cluster.node("tolerant"), None);
    cluster.kubectl("delete namespace tolerant --wait=false");
}

#[test]
fn a_finalizer_and_a_long_grace_period_are_named_and_their_fixes_work() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("lingering");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    create_namespace(&cluster, "lingering");

    let held =
        json!({"name": "held", "namespace": "lingering", "finalizers": ["example.com/keep"]});
    run_pod(&cluster, held, pod_spec(json!({"nodeName": "lingering"})));
    let mut spec = pod_spec(json!({"nodeName": "lingering", "terminationGracePeriodSeconds": 600}));
    let until_released = "until [ -e /host/release ]; do sleep 1; done";
    spec["volumes"] = json!([{"name": "host", "hostPath": {"path": "/root"}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "host", "mountPath": "/host"}]);
    spec["containers"][0]["command"] = json!(["sh", "-c", until_released]);
    let slow = json!({"name": "slow", "namespace": "lingering"});
    run_pod(&cluster, slow, spec);

    let planned = muster.leave("lingering --dry-run").exits(0);
    planned.stdout_has("lingering/held will stay until the finalizer example.com/keep");
    planned.stdout_has("lingering/slow has a grace period of 600s");

    let blocked = muster.leave("lingering --drain-timeout 1s");
    assert_has(&blocked.fails_with("drain.blocked"), "example.com/keep");
    cluster.kubectl(
        "-n lingering wait --timeout 3m pod/held \
         --for jsonpath={.metadata.deletionGracePeriodSeconds}=0",
    );
    let failure = muster
        .leave("lingering --dry-run")
        .fails_with("drain.blocked");
    assert_has(&failure, "has stopped, but the finalizer example.com/keep");
    follow(&cluster, &failure, "kubectl -n lingering patch");

    let blocked = muster.leave("lingering --drain-timeout 1s");
    let failure = blocked.fails_with("drain.blocked");
    assert_has(&failure, "lingering/slow is still stopping");
    host.write("/root/release", "");
    let longer = suggested(&failure, "--drain-timeout");
    assert_eq!(longer, "--drain-timeout 11m");
    muster.leave(&format!("lingering {longer}")).exits(0);
    assert_eq!(cluster.kubectl("-n lingering get pods -o name"), "");
    assert_eq!(cluster.node("lingering"), None);
}

#[test]
#[ignore = "slow"]
fn a_pod_that_never_stops_blocks_the_drain_only_while_its_node_is_ready() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("wedged");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);
    create_namespace(&cluster, "wedged");
    for name in ["first", "second", "finished"] {
        let metadata = json!({"name": name, "namespace": "wedged"});
        run_pod(&cluster, metadata, pod_spec(json!({"nodeName": "wedged"})));
    }

    // From here on, the test reports in the kubelet's place.
    host.sh("systemctl stop kubelet");
    let report_ready = |status: &str| {
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let ready = json!({"type": "Ready", "status": status, "lastHeartbeatTime": now});
        let patch = json!({"status": {"conditions": [ready]}});
        cluster.patch("node wedged --subresource status", &patch);
    };
    let finished = json!({"status": {"phase": "Succeeded"}});
    cluster.patch("-n wedged pod finished --subresource status", &finished);
    cluster.kubectl("-n wedged delete pod first --wait=false");

    let blocked = wait_for("the pod counts as stuck", || {
        report_ready("True");
        let run = muster.leave("wedged --drain-timeout 1s");
        run.stdout.contains("has not stopped").then_some(run)
    });
    let failure = blocked.fails_with("drain.blocked");
    follow(&cluster, &failure, "kubectl -n wedged delete pod first");
    assert_eq!(cluster.kubectl("-n wedged get pods -o name"), "pod/second");

    report_ready("False");
    muster.leave("wedged --drain-timeout 1s").exits(0);
    assert_eq!(cluster.node("wedged"), None);
}
