//! Fixes for a host that has joined before, or that is mistaken for another.

use serde_json::json;

use super::user::User;
use crate::support::{Cluster, Host, eventually};

const CREDENTIALS: &str = "/etc/kubernetes/kubelet.conf";

/// Runs a `muster leave` or a `muster replace` from a fix. Without a terminal, `--yes` answers its question.
#[track_caller]
fn paste_confirmed(user: &User, command: &str) {
    user.pastes(&format!("{command} --yes"));
}

fn uid_of(cluster: &Cluster, host: &Host) -> String {
    cluster.assert_joined(host)["metadata"]["uid"].to_string()
}

#[test]
fn a_node_that_is_stopped_deleted_or_renamed_comes_back() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-member");
    let user = User::on(&cluster);
    let join = format!("join --recheck {}", host.arg());
    user.passes(&format!("join fix-misnamed={}", host.address));

    let fix = user.fails(&join, "host.other_name");
    paste_confirmed(&user, &fix.command("muster leave"));
    user.passes(&join);
    assert_eq!(cluster.node("fix-misnamed"), None);

    host.sh("systemctl stop kubelet");
    host.sh(&user.fails(&join, "host.service_down").command("systemctl"));
    user.passes(&join);

    let first_uid = uid_of(&cluster, &host);
    cluster.kubectl("delete node fix-member");
    host.sh(&user.fails(&join, "host.node_gone").command("systemctl"));
    eventually("it registers again", || cluster.is_ready(&host.name));
    user.passes(&join);
    assert_ne!(uid_of(&cluster, &host), first_uid);

    // This user has no host record to go by.
    let user = User::on(&cluster);
    cluster.kubectl("delete node fix-member");
    user.fails("leave --yes fix-member", "node.not_found")
        .names("fix-member=HOST");
    let leave = user.fails(&join, "host.node_gone").command("muster leave");
    paste_confirmed(&user, &leave);
    assert!(!host.has(CREDENTIALS));
    user.passes(&join);
    cluster.assert_joined(&host);
}

#[test]
#[ignore = "slow"]
fn a_host_that_was_reset_or_is_in_another_cluster_joins_after_a_leave() {
    needs_lab!();
    let cluster = Cluster::main();
    let other = Cluster::edge();
    let host = Host::new("fix-mover");
    let user = User::on(&cluster);
    let join = format!("join --recheck --method kubeadm {}", host.arg());
    user.passes(&join);

    host.sh("kubeadm reset --force");
    let replace = user.fails(&join, "node.stale").command("muster replace");
    user.fails("leave --yes fix-mover", "node.alive")
        .names("wait a minute");
    eventually("the Node shows it", || !cluster.is_ready(&host.name));
    paste_confirmed(&user, &replace);
    cluster.assert_joined(&host);

    let other_user = User::on(&other);
    let fix = other_user.fails(&join, "host.other_cluster");
    paste_confirmed(&user, &fix.command("muster leave"));
    other_user.passes(&join);
    other.assert_joined(&host);
    assert_eq!(cluster.node(&host.name), None);
}

#[test]
fn a_clone_gets_its_own_identity_and_then_replaces_its_dead_original() {
    needs_lab!();
    let cluster = Cluster::main();
    let original = Host::new("fix-original");
    let clone = Host::new("fix-clone");
    User::on(&cluster).passes(&format!("join {}", original.arg()));
    let user = User::on(&cluster);
    let leave = "leave --yes fix-original";

    user.fails(&format!("{leave}={}", clone.address), "host.mismatch")
        .names("fix-original=HOST");
    user.fails(&format!("{leave} --unreachable"), "node.alive")
        .names("remove --unreachable");
    user.passes(&format!("{leave}={} --dry-run", original.address));

    clone.write("/etc/machine-id", &original.sh("cat /etc/machine-id"));
    let fix = user.fails(&format!("join {}", clone.arg()), "host.machine_id_taken");
    clone.sh(&fix.command("rm"));

    let join = format!("join fix-original={}", clone.address);
    let fix = user.fails(&join, "node.name_taken");
    fix.names("another name, as NAME=");
    user.passes(&format!("join --dry-run {}", clone.arg()));

    original.sh("systemctl stop kubelet ssh");
    cluster.mark_silent("fix-original");
    user.fails(leave, "ssh.unreachable").names("--unreachable");
    paste_confirmed(&user, &fix.command("muster replace"));
    assert_eq!(
        cluster.node("fix-original").unwrap()["status"]["nodeInfo"]["machineID"],
        clone.sh("cat /etc/machine-id")
    );
    // The journal is filed under the machine id, and a failed join is explained from it.
    assert_ne!(clone.sh("journalctl --sync; journalctl -q -u kubelet"), "");
}

#[test]
#[ignore = "slow"]
fn a_host_that_was_reinstalled_with_its_old_key_gets_its_name_back() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-reinstalled");
    let user = User::on(&cluster);
    let join = format!("join {}", host.arg());
    user.passes(&join);

    host.sh(
        "kubeadm reset --force; rm -r /var/lib/muster /etc/machine-id
         systemd-machine-id-setup",
    );
    cluster.kubectl("delete node fix-reinstalled");
    let fix = user.fails(&join, "node.name_taken");
    user.pastes(&fix.command("muster replace"));
    cluster.assert_joined(&host);
}

#[test]
fn a_node_with_no_address_is_reached_at_the_one_that_the_user_gives() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::light("fix-blank");
    let user = User::on(&cluster);
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "fix-blank"},
        "status": {"nodeInfo": {"machineID": host.sh("cat /etc/machine-id")}},
    });
    cluster.apply(&node.to_string());
    let with_address = format!("fix-blank={}", host.address);

    user.fails("leave --yes fix-blank", "ssh.unreachable")
        .names("fix-blank=HOST");
    user.passes(&format!("leave --yes {with_address}"));
    assert_eq!(cluster.node("fix-blank"), None);
}
