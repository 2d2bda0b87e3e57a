//! The checks before an upgrade, on a node that Muster did not join.

use super::fixtures::{Install, OLD_MINOR, TARGET, boot, kubelet_version, source_flags};
use super::upgrade::assert_runs;
use crate::support::{Cluster, Muster, assert_has, eventually};

const CONFIG: &str = "/var/lib/kubelet/config.yaml";

#[test]
fn each_refusal_changes_nothing_and_the_nodes_own_settings_are_kept() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = boot("by-hand", OLD_MINOR, Install::Binaries, &[]);
    host.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--register-schedulable=true",
    );
    host.sh(&cluster.join_command());
    host.sh(&format!("printf '# Small box\\nmaxPods: 42\\n' >>{CONFIG}"));
    eventually("the node is Ready", || cluster.is_ready(&host.name));

    let muster = Muster::on(&cluster);
    let flags = format!("{} {}", Muster::ssh_flags(), source_flags());
    let upgrade = |arguments: &str| {
        muster.run(&format!(
            "upgrade by-hand --yes -o json --soak 0 {flags} {arguments}"
        ))
    };
    let untouched = host.fingerprint();

    for (to, words) in [
        ("v1.35.0", "upgrade the control plane"),
        ("v1.33.1", "does not downgrade"),
        ("v1.23.1", "KubeEdge"),
    ] {
        assert_has(
            &upgrade(&format!("--to {to}")).fails_with("upgrade.skew"),
            words,
        );
    }

    let dry_run = upgrade(&format!("--to {TARGET} --dry-run"));
    dry_run.stdout_has("and are kept: maxPods\"");
    assert_has(
        &dry_run.fails_with("upgrade.kubelet_flag"),
        "--register-schedulable, which is in /etc/default/kubelet",
    );
    assert_eq!(host.fingerprint(), untouched);

    // No table has this flag, so only the new kubelet can refuse it.
    host.write("/etc/default/kubelet", "");
    cluster.restart_kubelet(&host);
    host.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS='--vendor-only 1'",
    );
    let failure = upgrade(&format!("--to {TARGET}")).fails_with("upgrade.kubelet_flag");
    assert_has(&failure, "--vendor-only");
    host.write("/etc/default/kubelet", "");

    host.sh(&format!("mv {CONFIG} /root/"));
    upgrade(&format!("--to {TARGET}")).fails_with("upgrade.unsupported_host");
    host.sh(&format!("mv /root/config.yaml {CONFIG}"));
    assert_eq!(kubelet_version(&cluster, "by-hand"), OLD_MINOR);

    // Neither version runs without the runtime. The check's child must not hold up the rollback.
    let check = "--check 'sleep 600 >/dev/null 2>&1 & systemctl mask --now containerd; false'";
    let failure = upgrade(&format!("--to {TARGET} --ready-timeout 40s {check}"))
        .fails_with("upgrade.rollback_failed");
    assert_has(&failure, &format!("the host has {OLD_MINOR} again"));
    host.sh("systemctl unmask containerd; systemctl restart containerd");
    cluster.restart_kubelet(&host);
    assert_eq!(kubelet_version(&cluster, "by-hand"), OLD_MINOR);

    upgrade(&format!("--to {TARGET}")).exits(0);
    assert_runs(&cluster, &host, TARGET);
    let node = cluster.node("by-hand").unwrap();
    assert_eq!(node["status"]["capacity"]["pods"], "42");
    assert!(host.has("/var/lib/kubelet/instance-config.yaml"));

    // The Node still reports the version, and that it is Ready.
    host.sh("systemctl stop kubelet");
    upgrade(&format!("--to {TARGET}")).fails_with("node.unhealthy");
    cluster.kubectl("delete node by-hand");
}
