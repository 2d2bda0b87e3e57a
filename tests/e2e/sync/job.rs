//! `Sync` jobs that are written by hand, and sent by a plain NATS client.

use serde_json::{Value, json};

use super::{labels, taint_keys};
use crate::support::{Cluster, Fleet, assert_has};

#[test]
fn a_job_removes_only_what_muster_set_on_the_node_that_it_was_meant_for() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let limited = cluster.unprivileged("syncer", &fleet.admin.path(""));
    let grant = |verbs: &str| {
        cluster.kubectl(&format!(
            "create clusterrole syncer-{verbs} --verb {verbs} --resource nodes
             kubectl create clusterrolebinding syncer-{verbs} --clusterrole syncer-{verbs} \
               --serviceaccount default:syncer"
        ))
    };
    grant("get,list,watch");
    cluster.apply(
        "{apiVersion: v1, kind: Node, metadata: {name: unmanaged, labels: {theirs: x}}, \
         spec: {taints: [{key: theirs, effect: NoSchedule}]}}",
    );
    let _agent = fleet.cluster_agent(&limited, "default");

    let api = fleet.api();
    let run = |mut node: Value| {
        node["name"] = "unmanaged".into();
        let job = api.submit(json!({"apiVersion": "muster/v1", "kind": "Sync", "nodes": [node]}));
        api.wait_for_end(&job);
        api.status(&job)["tasks"][0].take()
    };
    let code = |node: Value| run(node)["failure"]["code"].take();

    let set = json!({"site": "shop", "labels": {"ours": "1"}, "taints": ["ours:NoSchedule"]});
    assert_eq!(code(json!({"labels": {"ours": "1"}})), "node.unmanaged");
    let forbidden = run(json!({"site": "shop", "labels": {"theirs": "y"}}));
    assert_has(&forbidden["failure"].to_string(), "features.labelNodes");
    grant("patch");
    assert_eq!(run(set)["state"], "succeeded");
    assert_eq!(
        labels(&cluster, "unmanaged"),
        json!({"muster/site": "shop", "ours": "1", "theirs": "x"})
    );
    assert_eq!(taint_keys(&cluster, "unmanaged"), ["ours", "theirs"]);

    assert_eq!(
        code(json!({"removeLabels": ["ours", "theirs"]})),
        "node.not_owned"
    );
    assert_eq!(
        code(json!({"removeTaints": ["theirs:NoSchedule"]})),
        "node.not_owned"
    );
    assert_eq!(
        code(json!({"uid": "earlier", "removeLabels": ["ours"]})),
        "node.replaced"
    );
    assert_eq!(labels(&cluster, "unmanaged")["ours"], "1");

    let remove = json!({"removeLabels": ["ours"], "removeTaints": ["ours:NoSchedule"]});
    for _ in 0..2 {
        assert_eq!(run(remove.clone())["state"], "succeeded");
    }
    assert_eq!(
        labels(&cluster, "unmanaged"),
        json!({"muster/site": "shop", "theirs": "x"})
    );
    assert_eq!(taint_keys(&cluster, "unmanaged"), ["theirs"]);

    // A key that Muster has removed is no longer its own.
    cluster.kubectl("label node unmanaged ours=theirs-now");
    assert_eq!(code(remove), "node.not_owned");
    cluster.kubectl("delete node unmanaged");
}
