//! Reaching a cluster through the one that manages it.

use serde_json::json;

use super::management::{ApiVersion, Crds, Management, start_karmada};
use crate::support::{Cluster, Fleet, Host, Muster, eventually};

#[test]
fn a_host_joins_a_workload_cluster_under_either_version_of_cluster_api() {
    needs_lab!();
    join_a_workload_cluster(Crds::Minimal);
}

#[test]
fn a_host_joins_a_workload_cluster_with_the_published_crds() {
    needs_lab!();
    join_a_workload_cluster(Crds::Published);
}

fn join_a_workload_cluster(crds: Crds) {
    for version in [ApiVersion::V1Beta1, ApiVersion::V1Beta2] {
        let Some(management) = Management::start(version.name(), version, crds) else {
            continue;
        };
        let workload = Cluster::main();
        let host = Host::new(&crds.unique(&format!("by-{}", version.name())));
        management.add_workload("east", "SomeCluster", &workload.kubeconfig);
        let muster = Muster::on(&management.cluster);

        let run = muster
            .join(&format!("--workload shops/east {}", host.arg()))
            .exits(0);
        workload.assert_joined(&host);
        assert_eq!(management.cluster.node(&host.name), None);
        assert_eq!(workload.tokens_of(&run.job()), 0);
        muster
            .run("nodes --workload shops/east")
            .exits(0)
            .stdout_has(&host.name);
        muster
            .join(&format!("--workload shops/west {}", host.arg()))
            .exits(2)
            .stderr_has("shops/west");

        let clusters = muster.run("clusters -o json").exits(0).json();
        assert_eq!(clusters[1]["workload"], "shops/east");
        assert_eq!(clusters[1]["healthy"], true);
        muster
            .leave(&format!("--workload shops/east {}", host.name))
            .exits(0);
        assert_eq!(workload.node(&host.name), None);
    }
}

#[test]
fn one_agent_follows_a_rotated_secret_and_refuses_one_that_names_a_program_or_a_file() {
    needs_lab!();
    let management = Management::start("rotating", ApiVersion::V1Beta2, Crds::Minimal).unwrap();
    let workload = Cluster::main();
    let fleet = Fleet::start();
    let scratch = Muster::new();
    let first = workload.unprivileged("rotated", &scratch.path(""));

    workload.kubectl(
        "create clusterrolebinding rotated-all --clusterrole cluster-admin \
             --serviceaccount default:rotated",
    );
    management.add_workload("east", "SomeCluster", &first.kubeconfig);
    let _agent = fleet.cluster_agent(&management.cluster, "hub");
    let user = fleet.user();
    user.run("csrs --workload shops/east").exits(0);

    workload.kubectl(
        "delete clusterrolebinding rotated rotated-all; kubectl delete serviceaccount rotated",
    );
    management.set_kubeconfig("east", &workload.kubeconfig);
    eventually("the new Secret is used", || {
        user.run("nodes --workload shops/east --timeout 1s").status == Some(0)
    });

    let genuine = std::fs::read_to_string(&workload.kubeconfig).unwrap();
    let witness = scratch.path("ran");
    let plugin = format!(
        "exec: {{apiVersion: client.authentication.k8s.io/v1, command: touch, args: [{witness}]}}"
    );
    for field in [plugin.as_str(), "tokenFile: /etc/hostname"] {
        let hostile = genuine.replace(
            "  user:\n    client-",
            &format!("  user:\n    {field}\n    client-"),
        );
        management.set_kubeconfig("east", &scratch.write("hostile", &hostile));
        user.run("nodes --workload shops/east")
            .exits(2)
            .stderr_has("would run a program or read a file");
    }
    assert!(!std::fs::exists(witness).unwrap());
}

#[test]
fn a_host_joins_a_member_of_karmada_only_while_that_is_ready() {
    needs_lab!();
    join_a_karmada_member(Crds::Minimal);
}

#[test]
fn a_host_joins_a_member_of_karmada_with_the_published_crd() {
    needs_lab!();
    join_a_karmada_member(Crds::Published);
}

fn join_a_karmada_member(crds: Crds) {
    let Some(karmada) = start_karmada(crds) else {
        return;
    };
    let member = Cluster::main();
    let host = Host::new(&crds.unique("by-karmada"));
    let muster = Muster::on(&karmada);

    let token = member.admin_token(&crds.unique("karmada"));
    let ca = member.kubeconfig.replace("admin.conf", "pki/ca.crt");
    karmada.kubectl(&format!(
        "-n shops create secret generic east --from-literal token={token} \
         --from-file caBundle={ca}"
    ));
    karmada.apply(&format!(
        "apiVersion: cluster.karmada.io/v1alpha1\nkind: Cluster\nmetadata: {{name: east}}\n\
        spec: {{syncMode: Push, apiEndpoint: 'https://{}:6443', secretRef: {{namespace: shops, \
        name: east}}}}",
        member.address()
    ));
    let report = |status: &str, reason: &str| {
        let condition = json!({
            "type": "Ready",
            "status": status,
            "reason": reason,
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let patch = json!({"status": {"conditions": [condition]}});
        karmada.patch("cluster east --subresource status --type merge", &patch);
    };

    report("False", "ClusterNotReachable");
    muster
        .join(&format!("--member east {}", host.arg()))
        .exits(3)
        .stderr_has("ClusterNotReachable");
    muster
        .run("clusters")
        .exits(0)
        .stdout_has("ClusterNotReachable");
    assert_eq!(host.logins(), 0);

    report("True", "ClusterReady");
    muster
        .join(&format!("--member east {}", host.arg()))
        .exits(0);
    member.assert_joined(&host);
}
