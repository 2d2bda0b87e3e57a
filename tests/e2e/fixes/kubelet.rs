//! Fixes for a host on which the kubelet would not work.

use serde_json::json;

use super::fix::Fix;
use super::user::User;
use crate::support::{Cluster, Host, lab, skip};

/// Returns the fix of a dry run's warning or failure with this code, if there is one.
fn rehearse(user: &User, arguments: &str, code: &str) -> Option<Fix> {
    let run = user.run(&format!("{arguments} --dry-run -o json"));
    Fix::find(&run.json(), code)
}

#[test]
#[ignore = "slow"]
fn a_host_with_no_resolver_and_no_pause_image_is_led_to_a_running_pod() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-kubelet");
    let user = User::on(&cluster);
    host.sh("rm /etc/resolv.conf /usr/sbin/losetup
         ctr -n k8s.io images rm --sync lab.invalid/pause:stand-in");
    let join = format!("join {}", host.arg());

    user.fails(&join, "host.resolv_conf")
        .names("--kubelet-arg resolv-conf=");
    host.write("/etc/pods-resolv.conf", "nameserver 10.77.0.250");
    let join = format!("{join} --kubelet-arg resolv-conf=/etc/pods-resolv.conf");

    let ignore = "--ignore-preflight-errors FileExisting-losetup";
    user.fails(&join, "join.failed").names(ignore);
    let join = format!("{join} {ignore}");

    host.sh("systemctl mask containerd");
    let fix = rehearse(&user, &join, "host.reboot").unwrap();
    host.sh("systemctl unmask containerd");
    host.sh(&fix.command("systemctl enable"));
    assert_eq!(host.sh("systemctl is-enabled containerd"), "enabled");

    let fix = rehearse(&user, &join, "host.sandbox_image").unwrap();
    fix.names("--images-from");
    user.pastes("mkdir images");
    lab(&["pause-image", &user.path("images/pause.tar")]);
    user.pastes("cd images; sha256sum pause.tar >SHA256SUMS");
    user.passes(&format!("{join} --images-from images"));

    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "fix-kubelet"},
        "spec": {
            "nodeName": "fix-kubelet",
            "automountServiceAccountToken": false,
            "containers": [{"name": "c", "image": "lab.invalid/pause:stand-in"}],
        },
    });
    cluster.apply(&pod.to_string());
    cluster.kubectl("wait --timeout 3m --for condition=Ready pod/fix-kubelet");

    let fix = rehearse(&user, "leave fix-kubelet", "drain.data_loss").unwrap();
    let rehearsal = user.pastes(&fix.command("muster leave"));
    rehearsal.stdout_has("default/fix-kubelet");
    cluster.assert_joined(&host);
}

/// Only a guest has swap of its own. Other hosts have the machine's.
#[test]
#[ignore = "slow"]
fn a_guest_passes_its_dry_run_once_its_swap_is_off() {
    needs_lab!();
    if !cfg!(target_arch = "x86_64") {
        return skip("the lab's QEMU guest needs an x86-64 machine");
    }
    let host = Host::with_flags("fix-guest", &["--vm"]);
    let user = User::on(&Cluster::main());
    let join = format!("join {} --kubelet-arg fail-swap-on=true", host.arg());
    host.sh("fallocate -l 32M /swapfile; chmod 600 /swapfile; mkswap /swapfile; swapon /swapfile");

    let fix = rehearse(&user, &join, "host.swap").unwrap();
    host.sh(&fix.command("swapoff"));
    assert_eq!(host.sh("swapon --show"), "");
    let run = user.passes(&format!("{join} --dry-run -o json"));
    assert!(Fix::find(&run.json(), "host.swap").is_none());
}
