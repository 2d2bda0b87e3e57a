//! A QEMU guest, with Debian's own kernel and only cgroup v2.

use super::life::Life;
use crate::support::{Host, assert_has, skip};

/// Prints the modules and sysctls that pod networking needs.
const KERNEL_STATE: &str = "cd /proc/sys/net
    { grep -owE '^(overlay|br_netfilter)' /proc/modules | sort
      cat ipv4/ip_forward bridge/bridge-nf-call-iptables; } | xargs";

#[test]
#[ignore = "slow"]
fn a_bare_guest_installs_joins_runs_a_pod_reboots_and_leaves() {
    needs_lab!();
    if !cfg!(target_arch = "x86_64") {
        return skip("the lab's QEMU guest needs an x86-64 machine");
    }
    let host = Host::with_flags("emulated", &["--vm", "--bare"]);
    let life = Life::of(&host);
    assert_eq!(host.sh("stat -fc %T /sys/fs/cgroup"), "cgroup2fs");
    assert_eq!(host.sh(KERNEL_STATE), "0");

    let info = life.install_and_join();
    assert_has(&info["kernelVersion"].to_string(), "deb13");

    life.run_pod();
    assert_has(
        &host.sh(&format!("cat /proc/{}/cgroup", life.pod_process())),
        "0::/kubepods.slice/",
    );

    life.reboot();
    assert_eq!(host.sh(KERNEL_STATE), "br_netfilter overlay 1 1");

    life.leave();
}
