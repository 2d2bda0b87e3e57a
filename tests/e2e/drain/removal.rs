//! A Node that outlives its deletion, and a join of a node that is being removed.

use serde_json::json;

use super::{follow, suggested};
use crate::support::{Cluster, Fleet, Host, Muster, assert_has, eventually};

#[test]
#[ignore = "slow"]
fn a_leave_fails_while_its_node_comes_back_or_has_a_finalizer() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("undead");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).exits(0);

    let leave = muster.start("leave undead --yes -o json --unreachable --waive node.alive");
    eventually("the Node is deleted", || cluster.node("undead").is_none());
    host.sh("systemctl restart kubelet");
    let failure = leave.wait().fails_with("node.not_deleted");
    assert_eq!(suggested(&failure, "muster leave"), "muster leave undead");

    let finalizer = json!({"metadata": {"finalizers": ["example.com/keep"]}});
    cluster.patch("node undead", &finalizer);
    let planned = muster.leave("undead --dry-run").exits(0);
    assert_eq!(planned.checks(0, "warning"), ["node.not_deleted"]);

    cluster.kubectl("delete node undead --wait=false");
    let refused = muster.join(&host.arg()).fails_with("node.busy");
    assert_has(&refused, "is being deleted");

    let failure = muster.leave("undead").fails_with("node.not_deleted");
    assert_has(&failure, "the finalizer example.com/keep");
    follow(&cluster, &failure, "kubectl patch node");
    muster.leave("undead").exits(0);
    assert_eq!(cluster.node("undead"), None);
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
    assert_eq!(muster.run("hosts -o jsonl").exits(0).stdout, "");
}

#[test]
fn a_join_does_not_succeed_during_a_leave_or_after_one_that_stopped_halfway() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("halfway");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let join = |flags: &str| user.run(&format!("join -o json {} {flags}", host.arg()));
    let start_leave = || user.run("leave halfway -y -o json --detach").exits(0).job();
    join("").exits(0);

    // The pod's finalizer holds up the drain.
    cluster.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: halfway, finalizers: [example.com/keep]}, \
         spec: {nodeName: halfway, terminationGracePeriodSeconds: 1, \
         containers: [{name: c, image: 'lab.invalid/pause:stand-in'}]}}",
    );
    let leave = start_leave();
    eventually("the Node is cordoned", || {
        cluster.node("halfway").unwrap()["spec"]["unschedulable"] == true
    });
    let waiting = join("--detach").exits(0).job();
    fleet.wait_for_state(&waiting, "waiting");
    user.run(&format!("cancel {leave}")).exits(0);
    let watched = user.run(&format!("watch -o json {waiting}"));
    let failure = watched.fails_with("node.busy");
    assert_has(&failure, &leave);

    follow(&cluster, &failure, "kubectl uncordon");
    join("").exits(0);
    let logins = host.logins();
    join("").exits(0);
    assert_eq!(host.logins(), logins);

    // Under an administrator's cordon, a leave puts no mark on the Node.
    cluster.patch("pod halfway", &json!({"metadata": {"finalizers": null}}));
    cluster.kubectl("cordon halfway");
    host.fake(
        "kubeadm",
        "[ $1 != reset ] || { touch /run/resetting; until [ -e /run/go-on ]; do sleep 0.1; done; }",
    );
    let leave = start_leave();
    eventually("the reset starts", || host.has("/run/resetting"));
    user.run(&format!("cancel {leave}")).exits(0);
    fleet.wait_for_state(&leave, "cancelled");
    cluster.kubectl("uncordon halfway");
    host.sh("touch /run/go-on");
    let failure = join("").fails_with("node.stale");

    assert_eq!(suggested(&failure, "muster leave"), "muster leave halfway");
    user.run("leave halfway -y").exits(0);
    assert_eq!(cluster.node("halfway"), None);
}
