//! Fixes for a machine that has run its join command, and is not yet a working node.

use serde_json::json;

use super::fix::Fix;
use super::user::User;
use crate::support::{Cluster, Host, assert_has, eventually, keadm_release};

#[test]
#[ignore = "slow"]
fn a_node_that_is_not_ready_is_led_to_a_serving_certificate() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-not-ready");
    let user = User::on(&cluster);
    let join = format!("join {}", host.arg());
    host.sh("mv /etc/cni/net.d/* /root/; systemctl restart containerd");

    let hurried = format!("{join} --waive host.cni --ready-timeout 15s");
    let run = user.run(&format!("{hurried} -o json")).exits(1);
    run.stdout_has("cni plugin not initialized");
    let journal = Fix::of(&run, "node.not_ready").command("journalctl");
    assert_has(&host.sh(&journal), "Successfully registered node");
    host.sh("cp /root/*.conflist /etc/cni/net.d/");
    user.passes(&join);
    cluster.assert_joined(&host);

    let twin = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "fix-twin"},
        "status": {"addresses": [{"type": "InternalIP", "address": host.address}]},
    });
    cluster.apply(&twin.to_string());
    let unnamed = format!("monitor --timeout 5s {}", host.address);
    user.fails(&unnamed, "node.ambiguous")
        .names(&format!("NAME={}", host.address));

    let monitor = format!("monitor --until serving fix-not-ready={}", host.address);
    let fix = user.fails(&format!("{monitor} --timeout 5s"), "task.expired");
    user.pastes(&fix.command("kubectl certificate approve"));
    user.passes(&monitor);
    cluster.kubectl("delete node fix-twin");
}

#[test]
#[ignore = "slow"]
fn a_serving_certificate_that_breaks_a_rule_is_approved_by_hand() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-unsigned");
    let user = User::on(&cluster);
    // The address appears after Muster has read the host, so Muster does not vouch for it.
    host.before_kubeadm_join(
        "ip address add 10.77.9.9/32 dev eth0
         echo KUBELET_EXTRA_ARGS=--node-ip=10.77.9.9 >/etc/default/kubelet",
    );
    let join = format!("join --approve-csrs {}", host.arg());

    let fix = user.fails(&format!("{join} --ready-timeout 25s"), "csr.not_issued");
    user.pastes(&fix.command("kubectl certificate approve"));
    eventually("the kubelet has its certificate", || {
        host.has("/var/lib/kubelet/pki/kubelet-server-current.pem")
    });
    user.passes(&join);
    cluster.assert_joined(&host);
}

#[test]
#[ignore = "slow"]
fn the_journal_shows_why_no_node_appeared() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("fix-no-node");
    let user = User::on(&cluster);
    let join = format!(
        "join {} --keadm-from {}",
        host.arg(),
        release.path().display()
    );
    host.sh("mv /dev/kmsg /dev/kmsg.away");

    let fix = user.fails(
        &format!("{join} --ready-timeout 8s"),
        "node.never_registered",
    );
    assert_has(&host.sh(&fix.command("journalctl")), "/dev/kmsg");
    host.sh("mv /dev/kmsg.away /dev/kmsg");
    user.passes(&join);
    cluster.assert_joined(&host);
}
