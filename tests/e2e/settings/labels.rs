//! Labels that a kubelet may not set itself.

use super::boot;
use crate::support::{Cluster, Host, Muster, assert_has};

const WORKER: &str = "node-role.kubernetes.io/worker";
const INGRESS: &str = "node-role.kubernetes.io/ingress";

#[test]
fn a_join_sets_them_on_a_new_host_and_on_one_that_has_joined() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("labeled");
    let mut muster = Muster::new();

    let limited = cluster.unprivileged("labeler", &muster.path(""));
    muster = muster.with("KUBECONFIG", &limited.kubeconfig);
    let grant = |name: &str, rule: &str| {
        cluster.kubectl(&format!(
            "create clusterrole labeler-{name} {rule}
             kubectl create clusterrolebinding labeler-{name} --clusterrole labeler-{name} \
               --serviceaccount default:labeler"
        ))
    };
    grant(
        "joins",
        "--verb get,list,watch,create,delete --resource nodes,configmaps,secrets",
    );
    grant("patches", "--verb patch --resource nodes");
    let revoke = || cluster.kubectl("delete clusterrole,clusterrolebinding labeler-patches");

    let first = format!("{} --label {WORKER}= --label ring=a", host.arg());
    let planned = muster.join(&format!("{first} --dry-run")).exits(0);
    planned.stdout_has(&format!("label the Node labeled with {WORKER}="));
    muster.join(&first).exits(0);
    let labels = cluster.assert_joined(&host)["metadata"]["labels"].take();
    assert_eq!(labels[WORKER], "");
    assert_eq!(labels["ring"], "a");

    revoke();
    muster.join(&first).exits(0);
    let second = format!("{} --label {INGRESS}=yes", host.arg());
    let planned = muster.join(&format!("{second} --dry-run")).exits(0);
    planned.stdout_has("permissions: patch nodes; the real run fails unless");
    assert_has(
        &muster.join(&second).fails_with("node.labels"),
        "grant patch on nodes",
    );

    let fresh = Host::new("unlabeled");
    let refused = muster.join(&format!("{} --label {WORKER}= --dry-run", fresh.arg()));
    assert_has(&refused.fails_with("cluster.forbidden"), "patch nodes");

    grant("patches", "--verb patch --resource nodes");
    muster.join(&second).exits(0);
    let labels = cluster.assert_joined(&host)["metadata"]["labels"].take();
    assert_eq!(labels[INGRESS], "yes");
    assert_eq!(labels[WORKER], "");
}

#[test]
fn user_data_needs_a_monitor_to_set_them() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let render = format!("render --name self-made --no-install --out . --label {WORKER}=");

    muster.run(&render).exits(2).stderr_has("add --monitor");

    let monitor = muster
        .start(&format!("{render} --monitor"))
        .wait_for_log("waiting for the machine");
    let host = boot(&muster, "self-made");
    monitor.wait().exits(0);
    assert_eq!(
        cluster.assert_joined(&host)["metadata"]["labels"][WORKER],
        ""
    );
}
