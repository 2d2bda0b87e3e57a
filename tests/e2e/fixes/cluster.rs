//! Fixes for a cluster that hosts can't join as it is.

use serde_json::json;

use super::user::User;
use crate::support::{Cluster, Host, eventually};

fn set_cluster_info(cluster: &Cluster, kubeconfig: &str) {
    cluster.patch(
        "-n kube-public configmap cluster-info",
        &json!({"data": {"kubeconfig": kubeconfig}}),
    );
}

#[test]
#[ignore = "slow"]
fn a_cluster_with_broken_bootstrap_data_is_led_to_a_join() {
    needs_lab!();
    let cluster = Cluster::own("fix-bootstrap");
    let host = Host::new("fix-bootstrap");
    let user = User::on(&cluster);
    let join = format!("join {}", host.arg());
    let genuine =
        cluster.kubectl("-n kube-public get configmap cluster-info -o jsonpath={.data.kubeconfig}");

    set_cluster_info(&cluster, &genuine.replace(":6443", ":6443/behind/a/proxy"));
    user.fails(&join, "cluster.bootstrap").names("--api-server");
    let api_server = format!("--api-server {}:6443", cluster.address());
    user.passes(&format!("{join} {api_server} --dry-run"));

    set_cluster_info(&cluster, "overwritten");
    let command = user.fails(&join, "cluster.bootstrap").command("kubeadm");
    // The lab's control planes do not keep their files where kubeadm looks for them.
    let kubeconfig = &cluster.kubeconfig;
    let config = kubeconfig.replace("admin.conf", "kubeadm.yaml");
    user.pastes(&format!(
        "{command} --kubeconfig {kubeconfig} --config {config}"
    ));
    user.passes(&join);
    cluster.assert_joined(&host);

    cluster.kubectl("-n kube-system delete configmap kubeadm-config");
    user.write("pull.json", r#"{"auths": {}}"#);
    let render = "render --profile openshift-legacy --version 4.1.7 --name old --out . \
                  --pull-secret pull.json";
    user.fails(render, "render.input")
        .names("--bootstrap-kubeconfig");
    user.passes(&format!("{render} --bootstrap-kubeconfig {kubeconfig}"));
    assert!(user.read("old.yaml").contains(&cluster.address()));
}

#[test]
#[ignore = "slow"]
fn the_list_of_clusters_shows_the_name_and_the_health_of_a_member() {
    needs_lab!();
    let karmada = Cluster::own("fix-karmada");
    let member = Cluster::main();
    let user = User::on(&karmada);
    karmada.apply(include_str!("../clusters/crds/karmada.yaml"));
    eventually("the CRD is served", || {
        user.succeeds("kubectl get clusters.cluster.karmada.io")
    });

    let token = member.admin_token("fix-karmada");
    let ca = member.kubeconfig.replace("admin.conf", "pki/ca.crt");
    karmada.kubectl(&format!(
        "create secret generic east --from-literal token={token} --from-file caBundle={ca}"
    ));
    let east = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": "east"},
        "spec": {
            "syncMode": "Push",
            "apiEndpoint": format!("https://{}:6443", member.address()),
            "secretRef": {"namespace": "default", "name": "east"},
        },
    });
    karmada.apply(&east.to_string());
    let listed = |command: &str| user.pastes(&format!("{command} -o json")).json()[1].take();

    let fix = user.fails("doctor --member eest", "cluster.not_found");
    assert_eq!(listed(&fix.command("muster clusters"))["member"], "east");

    let fix = user.fails("doctor --member east", "cluster.not_ready");
    let clusters = fix.command("muster clusters");
    assert_eq!(listed(&clusters)["healthy"], false);

    let ready = json!({
        "type": "Ready",
        "status": "True",
        "reason": "ClusterReady",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    karmada.patch(
        "cluster east --subresource status --type merge",
        &json!({"status": {"conditions": [ready]}}),
    );
    assert_eq!(listed(&clusters)["healthy"], true);
    user.passes("doctor --member east")
        .stdout_has(&member.address());
}

#[test]
#[ignore = "slow"]
fn a_machine_with_no_address_gives_its_logs_at_the_one_that_the_user_gives() {
    needs_lab!();
    let management = Cluster::own("fix-management");
    let host = Host::light("fix-machine");
    let user = User::on(&management);
    management.apply(include_str!("../clusters/crds/cluster-api-v1beta2.yaml"));
    eventually("the CRDs are served", || {
        user.succeeds("kubectl get clusters.cluster.x-k8s.io,machines.cluster.x-k8s.io")
    });

    let reference = json!({"apiGroup": "example.com", "kind": "Some", "name": "east"});
    let machine = json!({
        "clusterName": "east",
        "bootstrap": {"dataSecretName": "unused"},
        "infrastructureRef": reference,
    });
    for (kind, name, spec) in [
        ("Cluster", "east", json!({"infrastructureRef": reference})),
        ("Machine", "fix-machine", machine),
    ] {
        let object = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        });
        management.apply(&object.to_string());
    }
    management.kubectl(&format!(
        "create secret generic east-kubeconfig --from-file value={}",
        Cluster::main().kubeconfig
    ));

    let logs = "logs --workload default/east --out logs";
    user.fails(logs, "logs.none").names("fix-machine=HOST");
    user.passes(&format!("{logs} fix-machine={}", host.address));
    let collected = user.pastes("find logs/machines/fix-machine -type f -size +0");
    assert_ne!(collected.stdout, "");
}
