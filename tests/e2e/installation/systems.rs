//! Systems whose packages differ from those of the lab's Debian.

use super::repositories::Repository;
use super::{headline, install, packages};
use crate::support::{Cluster, Host, Muster, assert_has, mirror};

/// A stand-in for dnf5, which has no `--disableexcludes`. It installs by moving files.
const DNF5: &str = r#"
case $* in
  *--disableexcludes*) echo 'Unknown argument "--disableexcludes" for command "install".'; exit 2 ;;
  *kernel-modules-extra*) [ -e /root/has-modules ] || { for name; do
      case $name in kernel-*) echo "No match for argument: $name" ;; esac; done; exit 1; } ;;
esac
case $* in
  *--assumeno*) echo 'Operation aborted by the user.'; exit 1 ;;
  *kubelet-*) mv /root/kubeadm /usr/bin ;;
  *kernel-modules-extra-$(uname -r)*) umount /proc/filesystems ;;
esac
exit 0"#;

#[test]
#[ignore = "slow"]
fn a_containerd_that_is_too_old_gives_way_to_dockers_package() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::bare("oldstable");
    let muster = Muster::on(&cluster);
    let debian = Repository::publish("old-debian", "old-debian").url;
    let docker = Repository::publish("docker", "docker").url;
    host.sh(&format!(
        "curl -fsS -o /etc/apt/trusted.gpg.d/old.asc {debian}/Release.key
         echo 'deb {debian}/ /' >/etc/apt/sources.list
         apt-get update; apt-get install -y containerd"
    ));
    let join = |flags: &str| install(&muster, &host, &format!("{} {flags}", packages()));

    assert_has(&headline(join(""), "host.data_loss"), "containerd 1.4.13");
    let elsewhere = format!("--containerd-mirror {}/none --dry-run", mirror());
    assert_has(
        &join(&elsewhere).fails_with("host.packages"),
        "--containerd-mirror",
    );

    let flags = format!("--containerd-mirror {docker} --waive host.data_loss");
    join(&format!("{flags} --dry-run"))
        .exits(0)
        .stdout_has("containerd.io=");
    join(&flags).exits(0);
    cluster.assert_joined(&host);
    assert_has(&host.sh("dpkg -S /usr/bin/containerd"), "containerd.io:");
    host.sh("apt-get update --error-on=any");
}

/// dnf5 and firewalld are stand-ins, and a file over `/proc/filesystems` hides a module.
#[test]
fn dnf5_installs_the_running_kernels_modules_and_firewalld_gets_the_ports() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("fedora-like");
    let muster = Muster::on(&cluster);
    host.fake("dnf", DNF5);
    host.fake("firewall-cmd", "echo \"$*\" >>/root/firewall; exit");
    host.sh(
        "mv /usr/bin/apt-get /usr/bin/kubeadm /root; mkdir /etc/yum.repos.d
             systemd-run --unit firewalld sleep 900
             grep -v overlay /proc/filesystems >/run/filesystems
             mount --bind /run/filesystems /proc/filesystems",
    );
    let join = |flags: &str| install(&muster, &host, &format!("{} {flags}", packages()));

    let package = format!("kernel-modules-extra-{}", host.sh("uname -r"));
    assert_has(&headline(join("--dry-run"), "host.kernel"), &package);

    host.sh("touch /root/has-modules");
    join("").exits(0).stdout_has("firewalld is active");
    cluster.assert_joined(&host);
    assert_has(&host.sh("cat /proc/filesystems"), "overlay");
    assert_has(
        &host.sh("cat /etc/yum.repos.d/muster-kubernetes.repo"),
        "exclude=kubelet kubeadm",
    );
    let ports = "--add-port=10250/tcp --add-port=10256/tcp --add-port=30000-32767/tcp \
                 --add-port=30000-32767/udp";
    assert_eq!(
        host.sh("cat /root/firewall"),
        format!("{ports}\n--permanent {ports}")
    );
}
