//! `--api-server`, for hosts that can't reach the address that the cluster advertises.

use serde_json::Value;

use super::boot;
use crate::support::{Cluster, DEAD_ADDRESS, Host, Muster, assert_has, eventually};

/// Starts a cluster that advertises an address where nothing answers, as a private one would be.
fn cluster_behind_nat(name: &str) -> Cluster {
    let cluster = Cluster::own(name);
    cluster.kubectl(&format!(
        "-n kube-public get configmap cluster-info -o yaml |
           sed 's|https://{}:|https://{DEAD_ADDRESS}:|' | kubectl replace -f -",
        cluster.address()
    ));
    cluster
}

/// Starts a management cluster that knows `workload` as `stores/north`.
fn manager_of(workload: &Cluster) -> Cluster {
    let manager = Cluster::own("bootstrapping");
    manager.apply(include_str!("../clusters/crds/cluster-api-v1beta1.yaml"));
    manager.kubectl(&format!(
        "create namespace stores
         kubectl -n stores create secret generic north-kubeconfig --from-file value={}",
        workload.kubeconfig
    ));

    let object = "{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: north}}";
    eventually("the CRD is served", || {
        manager.kubectl(&format!(
            "-n stores apply -f - <<<'{object}' >&2 && echo yes || true"
        )) == "yes"
    });
    manager
}

#[test]
fn the_given_address_serves_the_join_and_the_kubelet_after_a_reboot() {
    needs_lab!();
    let cluster = cluster_behind_nat("advertised");
    let muster = Muster::on(&cluster);
    let host = Host::new("far-away");
    let address = cluster.address();

    let unreachable = muster.join(&format!("{} --dry-run", host.arg()));
    assert_has(
        &unreachable.fails_with("host.cloud_unreachable"),
        "--api-server",
    );

    host.sh(&format!("echo '{address} uncovered.test' >>/etc/hosts"));
    let uncovered = format!("{} --dry-run --api-server uncovered.test:6443", host.arg());
    let failure = muster.join(&uncovered).fails_with("cluster.bootstrap");
    assert_has(&failure, "hosts would connect to uncovered.test");
    assert_has(&failure, &address);
    muster
        .run("render --name far-away --api-server uncovered.test:6443")
        .exits(1)
        .stderr_has("hosts would connect to uncovered.test");

    let joined = muster.join(&format!("{} --api-server {address}:6443", host.arg()));
    assert_has(&joined.exits(0).stdout, "kube-proxy and pods still use");
    cluster.assert_joined(&host);

    host.reboot();
    eventually("the kubelet reports the new boot", || {
        cluster.node(&host.name).unwrap()["status"]["nodeInfo"]["bootID"] == host.boot_id()
    });
}

/// The lab has none of Cluster API's controllers, so this checks what they would read.
#[test]
fn a_workload_clusters_user_data_is_stored_for_cluster_api_and_joins_at_the_given_address() {
    needs_lab!();
    let workload = cluster_behind_nat("bootstrapped");
    let manager = manager_of(&workload);

    let muster = Muster::on(&manager);
    muster
        .run(&format!(
            "render --name north-1 --workload stores/north --secret --no-install \
             --api-server {}:6443 --kubelet-arg provider-id=lab://north-1",
            workload.address()
        ))
        .exits(0);

    let secret = manager.kubectl("-n stores get secret north-1 -o json");
    let secret: Value = serde_json::from_str(&secret).unwrap();
    assert_eq!(
        secret["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"],
        "north"
    );
    let elsewhere = "get secrets -A --field-selector metadata.name=north-1 -o name";
    assert_eq!(workload.kubectl(elsewhere), "");

    manager.kubectl(&format!(
        "-n stores get secret north-1 -o go-template='{{{{.data.value | base64decode}}}}' >{}",
        muster.path("north-1.yaml")
    ));
    let host = boot(&muster, "north-1");
    eventually("the machine signals success", || {
        host.has("/run/cluster-api/bootstrap-success.complete")
    });
    eventually("the Node is Ready", || workload.is_ready(&host.name));
    assert_eq!(
        workload.assert_joined(&host)["spec"]["providerID"],
        "lab://north-1"
    );
}
