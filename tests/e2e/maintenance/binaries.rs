//! `join --install` with plain binaries, at a site with no route out.

use super::fixtures::Install::Binaries;
use super::fixtures::{OLD_PATCH, Shop, TARGET, kubelet_version};
use crate::support::{assert_has, lab, lab_file, mirror, sh};

#[test]
#[ignore = "slow"]
fn a_site_fetches_each_binary_once_and_its_hosts_join_with_them() {
    needs_deployment!();
    let shop = Shop::open("first-binaries");
    let hosts = ["first-1", "first-2"].map(|name| shop.boot(name, OLD_PATCH, Binaries, &[]));
    let release = lab_file("mirror/first-binaries");
    let join = |flags: &str| {
        shop.run(&format!(
            "join --site {} {} {} --install --kubernetes-from {}/first-binaries {flags}",
            shop.name,
            hosts[0].arg(),
            hosts[1].arg(),
            mirror()
        ))
    };
    let dry_run = || join("--dry-run -o json");

    assert_has(&dry_run().fails_with("host.packages"), "remove kubeadm");
    for host in &hosts {
        host.sh("systemctl disable --quiet kubelet
                 rm /usr/bin/kube{adm,let} /usr/lib/systemd/system/kubelet.service
                 systemctl daemon-reload");
    }
    let failure = dry_run().fails_with("kubernetes.download");
    assert_has(&failure, "through the cluster agent failed too");

    lab(&["kubernetes-release", &release, TARGET]);
    sh(&format!(
        "truncate --size 1000 {release}/*/bin/linux/*/kubeadm"
    ));
    assert_has(&dry_run().fails_with("kubernetes.checksum"), "kubeadm");

    lab(&["kubernetes-release", &release, TARGET]);
    let progress = join("").exits(0).stderr;
    for host in &hosts {
        shop.cluster.assert_joined(host);
        assert_eq!(kubelet_version(&shop.cluster, &host.name), TARGET);
        assert_eq!(host.sh("systemctl is-enabled kubelet"), "enabled");
        assert_eq!(host.sh("command -v kubelet"), "/usr/local/bin/kubelet");
    }

    let relayed = progress.matches("downloading kubelet through the cluster agent");
    assert_eq!(relayed.count(), 1, "{progress}");
    let requests = "grep -c 'GET /first-binaries/.*/kubelet ' $MUSTER_LAB/mirror.log";
    assert_eq!(sh(requests), "1");
}
