//! `join --install`.

use super::{keadm_from, mirrors};
use crate::support::{Cluster, Host, Muster, assert_has, mirror};

#[test]
fn one_command_takes_a_bare_host_to_ready() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::bare("prepared");
    let muster = Muster::on(&cluster);
    let join = |flags: &str| muster.join(&format!("{} {flags}", host.arg()));

    join("").exits(1).stdout_has("--install");
    join(&format!("--install --dry-run {}", mirrors()))
        .exits(0)
        .stdout_has("install");
    assert!(!host.has("/usr/bin/containerd"));
    let failure =
        join(&format!("--install --package-mirror {}/none", mirror())).fails_with("install.failed");
    assert_has(&failure, "404");

    join(&format!("--install {}", mirrors())).exits(0);
    cluster.assert_joined(&host);
    cluster.run_pod_on(&host);
    let before = host.fingerprint();
    assert_eq!(
        join(&format!("--install {}", mirrors())).exits(0).json()["tasks"][0]["changed"],
        false
    );
    assert_eq!(host.fingerprint(), before);
}

#[test]
fn containerd_gets_its_cri_and_keeps_its_imports_or_is_put_back() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("had-docker");
    let muster = Muster::on(&cluster);
    let config = "/etc/containerd/config.toml";
    let join = || muster.join(&format!("{} --install {}", host.arg(), mirrors()));
    let old_mirrors = "version = 2\n\
                       [plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'docker.io']\n\
                       endpoint = ['http://a']";

    host.write(config, old_mirrors);
    let failure = join().fails_with("install.failed");
    assert_has(&failure, "`mirrors` cannot be set");
    assert_eq!(host.sh(&format!("cat {config}")), old_mirrors);

    host.write(
        config,
        "disabled_plugins = ['cri']\nimports = [\n  '/etc/containerd/conf.d/*.toml',\n]",
    );
    host.sh("mkdir -p /opt/cni; ln -s /usr/lib/cni /opt/cni/bin; systemctl restart containerd");
    join().exits(0);
    cluster.assert_joined(&host);

    let written = host.sh(&format!("stat -c %a {config}; cat {config}"));
    assert!(
        written.starts_with("600\nimports = [\n  '/etc/containerd/conf.d/*.toml',\n]\n"),
        "{written}"
    );
    assert_has(&written, "SystemdCgroup = true");
    assert_has(&written, "certs.d");
}

/// The lab mounts the controller again at the next boot, as a Raspberry Pi's kernel would after
/// that change.
#[test]
fn an_edge_host_gets_a_bridge_and_its_memory_cgroup_but_reboots_only_when_allowed() {
    needs_lab!();
    let cluster = Cluster::edge();
    let host = Host::bare("raspberry");
    host.sh("rm /etc/cni/net.d/*");
    host.write("/boot/firmware/cmdline.txt", "console=tty1 rootwait");
    host.sh(
        "if [ -e /sys/fs/cgroup/memory/tasks ]; then umount /sys/fs/cgroup/memory
             else grep -o '[a-z]*' /sys/fs/cgroup/cgroup.controllers | grep -vx memory | \
               xargs >/run/controllers
                  mount --bind /run/controllers /sys/fs/cgroup/cgroup.controllers; fi",
    );
    let muster = Muster::on(&cluster);
    let flags = format!(
        "{} --install {} {}",
        host.arg(),
        mirrors(),
        keadm_from("for-ssh")
    );

    assert_has(&muster.join(&flags).fails_with("host.cgroups"), "--reboot");
    assert_eq!(
        host.sh("cat /boot/firmware/cmdline.txt"),
        "console=tty1 rootwait"
    );

    let first_boot = host.boot_id();
    muster.join(&format!("{flags} --reboot")).exits(0);
    assert_ne!(host.boot_id(), first_boot);
    cluster.assert_joined(&host);
    assert_eq!(
        host.sh("cat /boot/firmware/cmdline.txt"),
        "console=tty1 rootwait cgroup_enable=memory cgroup_memory=1"
    );
    cluster.run_pod_on(&host);
    assert_has(&host.sh("ip -4 address show cni0"), "10.88.0.1/16");
}
