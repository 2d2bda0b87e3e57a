//! Debian 13, with its own systemd, OpenSSH, apt, cloud-init and containerd.

use super::life::{Life, mirror_flags};
use crate::support::{Cluster, Host, Muster, assert_has, eventually};

const BARE: [&str; 3] = ["--os", "debian13", "--bare"];

#[test]
fn a_bare_host_installs_joins_runs_a_pod_reboots_and_leaves() {
    needs_lab!();
    let host = Host::with_flags("trixie", &BARE);
    let life = Life::of(&host);

    let info = life.install_and_join();
    assert_eq!(info["osImage"], "Debian GNU/Linux 13 (trixie)");
    assert_has(&info["containerRuntimeVersion"].to_string(), "://1.7.");

    life.run_pod();
    life.reboot();
    life.leave();
}

#[test]
fn a_bare_host_boots_user_data_runs_a_pod_and_leaves() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let result = "/var/lib/muster/first-boot/result";

    muster
        .run(&format!(
            "render --name trixie-booted --out out {}",
            mirror_flags()
        ))
        .exits(0);
    let user_data = muster.path("out/trixie-booted.yaml");
    let host = Host::with_flags(
        "trixie-booted",
        &[&BARE[..], &["--user-data", &user_data]].concat(),
    );

    eventually("the setup ends", || host.has(result));
    assert_has(
        &host.sh(&format!(
            "cat {result}; journalctl -u muster-first-boot -o cat"
        )),
        "the join has ended",
    );
    eventually("the Node is Ready", || cluster.is_ready(&host.name));
    cluster.assert_joined(&host);
    assert_eq!(host.logins(), 0);
    // This cloud-init exits 2 for a warning, such as one about a deprecated key.
    host.sh("cloud-init status --wait --long >&2");

    let life = Life::of(&host);
    life.run_pod();
    life.leave();
}
