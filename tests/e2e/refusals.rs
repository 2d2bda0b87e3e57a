//! Hosts that must be left as they are.

use crate::support::{Cluster, Host, Muster, assert_has, lab_file, sh};

#[test]
fn a_node_is_never_joined_twice_and_an_old_ready_node_is_no_success() {
    needs_lab!();
    let cluster = Cluster::main();
    let other = Cluster::edge();
    let host = Host::new("member");
    let by_hand = cluster.join_command();

    host.sh(&by_hand);
    let muster = Muster::on(&cluster);
    assert_eq!(
        muster.join(&host.arg()).exits(0).json()["tasks"][0]["changed"],
        false
    );

    let before = host.fingerprint();
    for method in ["kubeadm", "keadm"] {
        Muster::on(&other)
            .join(&format!("{} --method {method}", host.arg()))
            .fails_with("host.other_cluster");
    }
    muster
        .join(&format!("another=root@{}", host.address))
        .fails_with("host.other_name");

    let rival = Host::new("rival");
    Muster::on(&cluster)
        .join(&format!("member=root@{}", rival.address))
        .fails_with("node.name_taken");

    let failure = muster
        .join(&format!("member=root@{}", rival.address))
        .fails_with("ssh.host_key_mismatch");
    assert_has(&failure, "host record");
    assert_eq!(host.fingerprint(), before);

    host.sh("iptables -A OUTPUT -p tcp --dport 6443 -j REJECT");
    let recheck = || muster.join(&format!("--recheck {}", host.arg()));
    recheck().fails_with("host.cloud_unreachable");
    host.sh("iptables -F OUTPUT; systemctl stop kubelet");
    recheck().fails_with("host.service_down");
    host.sh("kubeadm reset --force >/dev/null 2>&1");
    assert!(cluster.is_ready("member"), "the old Node still shows Ready");
    assert_has(&recheck().fails_with("node.stale"), "muster leave member");

    muster.leave("member --waive node.alive").exits(0);
    assert_eq!(
        muster.join(&host.arg()).exits(0).json()["tasks"][0]["changed"],
        true
    );

    cluster.kubectl("delete node member");
    let before = host.fingerprint();
    muster.join(&host.arg()).fails_with("host.node_gone");
    assert_eq!(host.fingerprint(), before);
}

#[test]
fn a_failed_attempt_gives_no_right_to_reset_a_host_that_was_joined_afterward() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fixed");
    host.before_kubeadm_join("exit 1");
    let muster = Muster::on(&cluster);
    muster.join(&host.arg()).fails_with("join.failed");
    let by_hand = cluster.join_command();
    host.sh(&format!("/usr/bin/{by_hand}"));
    cluster.kubectl("wait --timeout 3m --for=create node/fixed; kubectl delete node fixed");

    muster.join(&host.arg()).fails_with("host.node_gone");
    assert_eq!(host.kubeadm_runs(), "join");
}

#[test]
fn an_empty_key_file_in_the_state_directory_is_named() {
    let muster = Muster::new();
    let key = muster.write("state/coordinator.key", "");
    muster.run("jobs").exits(2).stderr_has(&key);
}

#[test]
fn leftovers_of_others_are_reported_and_left() {
    needs_lab!();
    let host = Host::new("dirty");
    host.sh("mkdir -p /etc/kubeedge/config");
    host.write("/etc/kubernetes/pki/ca.crt", "someone's");
    let before = host.fingerprint();
    let failure = Muster::on(&Cluster::main())
        .join(&host.arg())
        .fails_with("host.leftovers");
    assert_has(&failure, "/etc/kubernetes/pki/ca.crt, /etc/kubeedge");
    assert_eq!(host.fingerprint(), before);
}

#[test]
fn an_unknown_host_key_is_trusted_only_when_asked() {
    needs_lab!();
    let host = Host::light("stranger");
    let muster = Muster::on(&Cluster::main());
    let join = |more: &str| {
        muster.run(&format!(
            "join -o json --identity {} {} {more}",
            lab_file("id"),
            host.arg()
        ))
    };
    let fingerprint = host.key_fingerprint();
    assert_has(&join("").fails_with("ssh.host_key_unknown"), &fingerprint);

    join("--accept-new-host-keys").stderr_has("trusting the new host key");
    let known_hosts = muster.path(".ssh/known_hosts");
    let saved = sh(&format!("ssh-keygen -lF {} -f {known_hosts}", host.address));
    assert_has(&saved, &fingerprint);
}
