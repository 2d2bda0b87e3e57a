//! Upgrades of real kubelets at a site with no route out.

use serde_json::json;

use super::fixtures::Install::{Binaries, Packages};
use super::fixtures::{OLD_MINOR, OLD_PATCH, Shop, TARGET, source_flags};
use crate::support::{Cluster, Host, eventually};

/// Asserts that a host runs `version`, and that its Node is Ready and schedulable with it.
#[track_caller]
pub(super) fn assert_runs(cluster: &Cluster, host: &Host, version: &str) {
    let node = cluster.assert_joined(host);
    assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], version);
    assert_ne!(node["spec"]["unschedulable"], true, "{}", host.name);

    let running = host.sh("/proc/$(systemctl show kubelet -p MainPID --value)/exe --version");
    assert_eq!(running, format!("Kubernetes {version}"));
    assert_eq!(host.sh("/usr/bin/kubeadm version -o short"), version);
}

/// Returns what an upgrade has left on a host: units, timers and large files.
pub(super) fn leftovers(host: &Host) -> String {
    host.sh("/usr/bin/systemctl list-units --no-legend 'muster*'
         find /etc/systemd /run/systemd/transient -name 'muster*'
         find /var/lib/muster /var/cache/apt/archives -size +1M
         find /usr/bin /var/lib/kubelet -name '*muster*'")
}

/// Returns the version of each Kubernetes package, and whether it is held.
pub(super) fn packages(host: &Host) -> String {
    host.sh("dpkg-query -W -f '${db:Status-Abbrev}${Version} ' kubeadm kubelet")
}

/// Runs two pods on different nodes, of which a budget lets one go at a time.
fn run_guarded_deployment(cluster: &Cluster) {
    let labels = json!({"app": "web"});
    let selector = json!({"matchLabels": labels});
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]);
    let pod = json!({
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
        "containers": [{"name": "c", "image": "lab.invalid/pause:stand-in"}],
    });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 2,
            // The condition Available is then true for as long as one pod is.
            "strategy": {"rollingUpdate": {"maxUnavailable": 1}},
            "selector": selector,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    });

    cluster.apply(&deployment.to_string());
    cluster.kubectl(
        "create poddisruptionbudget web --selector app=web --min-available 1
         kubectl wait --timeout 3m deployment/web --for jsonpath={.status.availableReplicas}=2",
    );
}

#[test]
#[ignore = "slow"]
fn packages_and_binaries_are_upgraded_while_a_deployment_stays_available() {
    needs_deployment!();
    let shop = Shop::open("upgrades");
    let cluster = &shop.cluster;
    let hosts = shop.join(&[
        ("minor-debs", OLD_MINOR, Packages),
        ("patch-debs", OLD_PATCH, Packages),
        ("minor-bins", OLD_MINOR, Binaries),
        ("patch-bins", OLD_PATCH, Binaries),
    ]);
    run_guarded_deployment(cluster);

    let pods = || cluster.kubectl("get pods -o name");
    let available_since = || {
        cluster.kubectl(
            r#"get deployment web -o jsonpath='{range .status.conditions[?(@.type=="Available")]}{.status} {.lastTransitionTime}{end}'"#,
        )
    };
    let old_pods = pods();
    let availability = available_since();
    assert!(availability.starts_with("True "), "{availability}");

    let upgrade = format!(
        "upgrade --all --yes --to {TARGET} --soak 2s {}",
        source_flags()
    );
    let mut running = shop.start(&upgrade);
    // The whole job may outlast the limit of one wait, so each line of progress starts a new one.
    while !running.has_exited() {
        let log = running.stderr();
        eventually("the job moves on", || {
            running.has_exited() || running.stderr() != log
        });
    }
    running.wait().exits(0);

    for host in &hosts {
        assert_runs(cluster, host, TARGET);
        assert_eq!(leftovers(host), "");
    }
    for host in &hosts[..2] {
        assert_eq!(packages(host), "hi 1.34.3-1.1 hi 1.34.3-1.1");
    }
    assert_eq!(available_since(), availability);
    let new_pods = pods();
    assert!(old_pods.lines().all(|pod| !new_pods.contains(pod)));

    let fingerprints = || hosts.iter().map(Host::fingerprint).collect::<Vec<_>>();
    let before = fingerprints();
    shop.run(&upgrade).exits(0);
    assert_eq!(fingerprints(), before);
    assert_eq!(pods(), new_pods);
}
