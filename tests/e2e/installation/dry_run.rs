//! A dry run tests what the installation will use, and changes nothing.

use super::repositories::Repository;
use super::{headline, install, packages};
use crate::support::{Cluster, Host, Muster, assert_has, mirror};

/// Lists the size and change time of every file that apt or the installation might touch.
const FILES: &str = "find /etc /usr/bin /opt /var/lib/apt /var/lib/dpkg /var/cache/apt \
                     /var/log/apt -printf '%p %s %C@\\n' | sort; ls /var/tmp";

#[test]
fn a_dry_run_names_each_mirror_that_would_fail() {
    needs_lab!();
    let host = Host::bare("mirrored");
    let muster = Muster::on(&Cluster::main());
    let dry_run = |flags: &str| install(&muster, &host, &format!("--dry-run {flags}"));
    let closed_port = mirror().replace(":8080", ":9");
    let published = |kind| Repository::publish(kind, &format!("dry-{kind}")).flag();
    let before = host.sh(FILES);

    for (flags, cause) in [
        (format!("--package-mirror {closed_port}"), "connect"),
        (format!("{}/none", packages()), "404"),
        (published("expired"), "has expired"),
        (published("other-version"), "has no kubelet 1."),
        (published("partial"), "/kubelet_1."),
        (
            format!("--package-mirror http://packages.invalid --proxy {closed_port}"),
            "connect",
        ),
    ] {
        assert_has(&headline(dry_run(&flags), "host.packages"), cause);
    }

    let proxied = format!(
        "--package-mirror http://packages.invalid --proxy {}",
        mirror()
    );
    let run = dry_run(&proxied).exits(0);
    run.stdout_has("install and hold the kubelet and kubeadm 1.");
    run.stdout_has("containerd=1.");
    assert_eq!(host.sh(FILES), before);
}

#[test]
fn a_dry_run_names_what_the_host_cannot_install_with() {
    needs_lab!();
    let host = Host::bare("unfitting");
    let muster = Muster::on(&Cluster::main());
    let dry_run = || install(&muster, &host, &format!("--dry-run {}", packages()));

    // Each row breaks the host, names the cause, and repairs the host.
    for [damage, cause, repair] in [
        [
            "sed -i s,/debian/,/moved/, /etc/apt/sources.list",
            "/moved",
            "sed -i s,/moved/,/debian/, /etc/apt/sources.list",
        ],
        [
            "echo 'deb nonsense' >/etc/apt/sources.list.d/shop.list",
            "/etc/apt/sources.list.d/shop.list",
            "rm /etc/apt/sources.list.d/shop.list",
        ],
        [
            "mv /usr/bin/apt-get /root",
            "neither apt nor dnf",
            "mv /root/apt-get /usr/bin",
        ],
        [
            "systemctl mask kubelet",
            "kubelet.service is masked",
            "systemctl unmask kubelet",
        ],
    ] {
        host.sh(damage);
        assert_has(&headline(dry_run(), "host.packages"), cause);
        host.sh(repair);
    }

    // A wrapper stands in for a 32-bit system, which even a real run must leave alone.
    host.fake("getconf", "[ $1 != LONG_BIT ] || exec echo 32");
    let before = host.sh(FILES);
    assert_has(&headline(install(&muster, &host, ""), "host.cpu"), "32-bit");
    assert_eq!(host.sh(FILES), before);
    dry_run().exits(0);
}
