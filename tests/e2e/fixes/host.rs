//! Fixes for a host that fails its preflight.

use super::user::User;
use crate::support::{Cluster, Host, assert_has};

const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";

/// Restarts containerd with its original configuration and these further lines.
fn configure_containerd(host: &Host, lines: &str) {
    host.write("/root/more.toml", lines);
    host.sh(&format!(
        "[ -e /root/original.toml ] || cp {CONTAINERD_CONFIG} /root/original.toml
         cat /root/original.toml /root/more.toml >{CONTAINERD_CONFIG}
         systemctl restart containerd"
    ));
}

#[test]
fn an_unfit_host_is_led_to_a_join() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fix-unfit");
    let user = User::on(&cluster);

    let join = format!("join {}", host.arg());

    configure_containerd(
        &host,
        "[plugins.'io.containerd.grpc.v1.cri'.registry]\n\
         config_path = '/etc/containerd/certs.d'\n\
         mirrors.'docker.io'.endpoint = ['http://lab.invalid']",
    );
    let journal = user.fails(&join, "host.cri").command("journalctl");
    host.sh("journalctl --sync");
    assert_has(&host.sh(&journal), "`mirrors` cannot be set");

    configure_containerd(&host, "");

    host.sh("python3 -c 'import socket; socket.sethostname(\"till_1\")'
         rm /etc/machine-id; sysctl -q net.ipv4.ip_forward=0");
    user.fails(&format!("join {}", host.address), "host.name")
        .names("NAME=");

    user.fails(&join, "host.machine_id")
        .names("systemd-machine-id-setup");
    host.sh("systemd-machine-id-setup");

    let fix = user.fails(&join, "host.ip_forward");
    fix.names("net.ipv4.ip_forward=1").names("/etc/sysctl.d");
    host.write("/etc/sysctl.d/forward.conf", "net.ipv4.ip_forward=1");
    // The system's other files have settings that are read-only on a lab host.
    host.sh(&format!("{} || true", fix.command("sysctl")));

    let socket = "/run/elsewhere/containerd.sock";
    configure_containerd(&host, &format!("[grpc]\naddress = '{socket}'"));
    for flags in ["", "--runtime-endpoint /run/misspelled.sock"] {
        user.fails(&format!("{join} {flags}"), "host.runtime")
            .names("--runtime-endpoint");
    }
    user.passes(&format!("{join} --runtime-endpoint {socket}"));
    cluster.assert_joined(&host);
}
