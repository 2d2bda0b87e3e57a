//! A host with no CNI configuration is not refused while an add-on may give it one.

use serde_json::json;

use crate::support::{Cluster, Host, Muster};

fn deploy(cluster: &Cluster, host_paths: &[&str]) {
    let volumes: Vec<_> = (0..)
        .zip(host_paths)
        .map(|(number, path)| json!({"name": format!("v{number}"), "hostPath": {"path": path}}))
        .collect();
    let daemon_set = json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "net"},
        "spec": {
            "selector": {"matchLabels": {"app": "net"}},
            "template": {
                "metadata": {"labels": {"app": "net"}},
                "spec": {"containers": [{"name": "c", "image": "none"}], "volumes": volumes},
            },
        },
    });
    cluster.apply(&daemon_set.to_string());
}

#[test]
fn an_add_on_that_mounts_all_of_etc_is_recognized_or_given_the_benefit_of_the_doubt() {
    needs_lab!();
    let cluster = Cluster::own("weave");
    let host = Host::new("unwoven");
    let muster = Muster::on(&cluster);
    host.sh("rm -rf /etc/cni/net.d/*");
    let dry_run = || muster.join(&format!("{} --dry-run", host.arg()));
    let cni = "host.cni".to_owned();

    deploy(&cluster, &["/opt", "/home", "/etc"]);
    assert!(dry_run().exits(0).checks(0, "passed").contains(&cni));

    deploy(&cluster, &["/"]);
    dry_run().fails_with("host.cni");

    cluster.apply("{apiVersion: v1, kind: Node, metadata: {name: woven}}");
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    cluster.patch("node woven --subresource status", &ready);
    assert!(dry_run().exits(0).checks(0, "warning").contains(&cni));
}
