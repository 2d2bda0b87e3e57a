//! What Muster did not create is kept, or is replaced only with consent.

use super::{headline, install, packages};
use crate::support::{Cluster, Host, Muster, assert_has, eventually, mirror, sh};

const FSTAB: &str = "tmpfs /scratch tmpfs noauto 0 0 # not swap space\n/swapfile none swap sw 0 0";
const HOSTS_FILE: &str = "/etc/containerd/certs.d/registry.k8s.io/hosts.toml";
const CONFIG: &str = "/etc/containerd/config.toml";

#[test]
fn a_used_host_keeps_its_files_and_loses_nothing_else_without_consent() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("second-hand");
    let muster = Muster::on(&cluster);
    let join = |flags: &str| install(&muster, &host, &format!("{} {flags}", packages()));

    host.write("/etc/fstab", FSTAB);
    host.write(HOSTS_FILE, "server = 'https://registry.shop.test'");
    host.write("/opt/cni/bin/bridge", "our own build");
    host.write("/usr/bin/kubelet", "#!/bin/sh\necho Kubernetes v1.30.1");
    // The same repository with another key's path, beside which a second entry would stop apt.
    host.sh(&format!(
        "url={}/core:/stable:/$(kubeadm version -o short | cut -d. -f1,2)/deb/
         curl -fsS -o /etc/apt/keyrings/ours.asc ${{url}}Release.key
         rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
         echo \"deb [signed-by=/etc/apt/keyrings/ours.asc] $url /\" \
           >/etc/apt/sources.list.d/kubernetes.list
         ctr -n shop images import /usr/lib/lab/pause.tar
         ctr -n shop run --detach --null-io lab.invalid/pause:stand-in till",
        mirror()
    ));
    let kept = ["/etc/fstab", HOSTS_FILE, CONFIG];
    let originals = kept.map(|path| host.sh(&format!("cat {path}")));
    let sources = host.sh("grep -r . /etc/apt/sources.list.d");

    let refusal = headline(join(""), "host.data_loss");
    for loss in ["/usr/bin/kubelet 1.30.1", "plugins bridge", "shop/till"] {
        assert_has(&refusal, loss);
    }
    assert_eq!(host.sh("cat /etc/fstab"), FSTAB);
    assert_eq!(host.sh("kubelet"), "Kubernetes v1.30.1");

    let plan = join("--waive host.data_loss --dry-run").exits(0);
    join("--waive host.data_loss").exits(0);
    let node = cluster.assert_joined(&host);
    assert_eq!(
        node["status"]["nodeInfo"]["kubeletVersion"],
        sh("kubeadm version -o short")
    );
    for (path, original) in kept.iter().zip(originals) {
        plan.stdout_has(&format!("{path}.before-muster"));
        assert_eq!(host.sh(&format!("cat {path}.before-muster")), original);
    }
    assert_eq!(host.sh("cat /etc/fstab"), FSTAB.replace("\n/", "\n#/"));
    assert_eq!(host.sh("grep -r . /etc/apt/sources.list.d"), sources);
    host.sh("apt-get update --error-on=any");

    host.reboot();
    eventually("the services start by themselves", || {
        host.sh("systemctl is-active containerd kubelet | xargs") == "active active"
    });
    assert_eq!(host.sh("systemctl is-enabled swap.target || :"), "masked");
}

#[test]
fn a_containerd_that_is_right_is_not_restarted_and_is_described_without_crictl() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("ready-made");
    let muster = Muster::on(&cluster);
    host.sh("ctr -n shop images import /usr/lib/lab/pause.tar
             ctr -n shop run --detach --null-io lab.invalid/pause:stand-in till");
    let state = format!("systemctl show containerd -p MainPID; cat {CONFIG}");
    let before = host.sh(&state);

    muster.join(&format!("{} --install", host.arg())).exits(0);
    cluster.assert_joined(&host);
    assert_eq!(host.sh(&state), before);

    assert!(!host.has("/usr/bin/crictl"));
    let logs = format!("logs {} --out out {}", host.arg(), Muster::ssh_flags());
    muster.run(&logs).exits(0);
    let info = muster.read("out/machines/ready-made/containerd-info.txt");
    assert_has(&info, "io.containerd.grpc.v1");
}
