//! A dry run names what would make the join fail, or its node useless.

use super::{assert_says, check};
use crate::support::{Cluster, Host, Muster, assert_has, mirror};

const KUBELET_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/site.conf";

/// One way to damage a host, and what a dry run must then say.
struct Fault<'a> {
    damage: &'a str,
    outcome: &'a str,
    code: &'a str,
    words: &'a str,
    /// What the check's fix says to do. Without one, the command that the fix quotes is run.
    repair: Option<&'a str>,
}

/// Damages the host in each way in turn, and asserts that the check is gone after its repair.
#[track_caller]
fn assert_each_is_named(host: &Host, faults: &[Fault<'_>]) {
    let muster = Muster::on(&Cluster::main());
    let dry_run = || muster.join(&format!("--dry-run {}", host.arg()));
    let before = dry_run().exits(0);

    for fault in faults {
        host.sh(fault.damage);
        let run = dry_run();
        assert_says(&run, fault.outcome, fault.code, fault.words);

        let found = check(&run, fault.outcome, fault.code);
        let quoted = found["fix"].as_str().unwrap().split('`').nth(1);
        host.sh(fault.repair.or(quoted).unwrap());
    }
    let after = dry_run().exits(0);
    assert_eq!(after.checks(0, "warning"), before.checks(0, "warning"));
}

fn drop_in(line: &str) -> String {
    format!(
        "mkdir -p $(dirname {KUBELET_DROP_IN}); printf '[Service]\\n{line}\\n' >{KUBELET_DROP_IN}
         systemctl daemon-reload"
    )
}

#[test]
fn what_would_fail_the_join_fails_the_dry_run() {
    needs_lab!();
    let failed = |damage, code, words, repair| Fault {
        damage,
        outcome: "failed",
        code,
        words,
        repair,
    };
    let standalone = drop_in("ExecStart=\\nExecStart=/usr/bin/kubelet");
    let remove_drop_in = format!("rm {KUBELET_DROP_IN}; systemctl daemon-reload");
    let proxied = drop_in("Environment=HTTPS_PROXY=http://127.0.0.1:9 NO_PROXY=localhost");
    let excluded = drop_in("Environment=HTTPS_PROXY=http://127.0.0.1:9 NO_PROXY=a,10.77.0.0/16");

    assert_each_is_named(
        &Host::new("will-fail"),
        &[
            failed(
                "systemctl mask kubelet",
                "host.service_down",
                "masked",
                None,
            ),
            failed(
                &standalone,
                "host.tool_missing",
                "--bootstrap-kubeconfig",
                Some(&remove_drop_in),
            ),
            failed(
                &proxied,
                "host.proxy",
                "NO_PROXY does not include 10.77.0.1",
                Some(&excluded),
            ),
            failed(
                "mv /usr/sbin/runc /root",
                "host.cri",
                "runc",
                Some("mv /root/runc /usr/sbin"),
            ),
            failed(
                "mv /usr/lib/cni/loopback /root",
                "host.cni",
                "loopback",
                Some("mv /root/loopback /usr/lib/cni"),
            ),
            failed(
                "mv /etc/resolv.conf /root",
                "host.resolv_conf",
                "/etc/resolv.conf",
                Some("mv /root/resolv.conf /etc"),
            ),
            failed(
                "mkdir -p /etc/kubernetes; mount -t tmpfs -o ro none /etc/kubernetes",
                "host.disk",
                "read-only",
                Some("umount /etc/kubernetes"),
            ),
            failed(
                "mkdir -p /var/lib/kubelet; mount -t tmpfs -o size=2g,nr_inodes=99 none /var/lib/kubelet",
                "host.disk",
                "inodes",
                Some("umount /var/lib/kubelet"),
            ),
            failed(
                "mkdir -p /var/lib/kubelet/pki; touch /var/lib/kubelet/pki/kubelet-client-current.pem",
                "host.leftovers",
                "kubelet-client-current.pem",
                None,
            ),
            failed(
                "echo KUBELET_EXTRA_ARGS=--network-plugin=cni >/etc/default/kubelet",
                "join.failed",
                "unknown flag: --network-plugin",
                Some("rm /etc/default/kubelet"),
            ),
            // Only kubeadm's own checks know of this one.
            failed(
                "mv /usr/sbin/losetup /root",
                "join.failed",
                "FileExisting-losetup",
                Some("mv /root/losetup /usr/sbin"),
            ),
        ],
    );
}

#[test]
fn what_would_leave_a_useless_node_is_a_warning() {
    needs_lab!();
    let warning = |damage, code, words, repair| Fault {
        damage,
        outcome: "warning",
        code,
        words,
        repair,
    };

    assert_each_is_named(
        &Host::new("useless"),
        &[
            warning(
                "ctr -n k8s.io images rm lab.invalid/pause:stand-in",
                "host.sandbox_image",
                "lab.invalid/pause:stand-in",
                Some("ctr -n k8s.io images import /usr/lib/lab/pause.tar"),
            ),
            warning(
                "iptables -A INPUT -p tcp --dport 10250 -j DROP",
                "host.node_ip",
                "10250",
                Some("iptables -I INPUT -p tcp --dport 10250 -j ACCEPT"),
            ),
            warning(
                "echo nameserver 127.0.0.53 >/etc/resolv.conf",
                "host.resolv_conf",
                "loopback",
                Some("echo nameserver 10.77.0.250 >/etc/resolv.conf"),
            ),
            warning(
                "echo 'net.ipv4.ip_forward = 0' >/etc/sysctl.d/zz-hardening.conf",
                "host.reboot",
                "zz-hardening.conf",
                Some("echo net.ipv4.ip_forward=1 >/etc/sysctl.d/zz-hardening.conf"),
            ),
            warning(
                "ip link add cni0 type bridge; ip address add 10.99.3.1/24 dev cni0",
                "host.cni",
                "10.99.3.1/24",
                None,
            ),
        ],
    );
}

/// Wrappers and fixtures stand in for what a lab host can't be.
#[test]
fn swap_modules_and_versions_are_judged_by_what_the_kubelet_needs() {
    needs_lab!();
    let host = Host::new("mismatched");
    let muster = Muster::on(&Cluster::main());
    let dry_run = |flags: &str| muster.join(&format!("--dry-run {} {flags}", host.arg()));
    let refuses_swap = "--kubelet-arg fail-swap-on=true";

    host.sh("echo '/swapfile none swap sw 0 0' >>/etc/fstab");
    host.sh("echo Filename >/root/swaps; mount --bind /root/swaps /proc/swaps");
    let run = dry_run(refuses_swap).exits(0);
    assert_says(&run, "warning", "host.reboot", "/etc/fstab");
    assert_says(&run, "warning", "host.runtime_version", "containerd 1.6");

    host.sh("echo '/swapfile file' >>/root/swaps");
    host.sh("mount -t tmpfs none /proc/sys/net; mkdir /proc/sys/net/ipv4; echo 1 >/proc/sys/net/ipv4/ip_forward");
    host.fake("modprobe", "exit 1");
    host.fake("kubelet", "echo Kubernetes v1.38.0; exit");
    host.sh("mount -t tmpfs none /sys/fs/cgroup");
    let run = dry_run(refuses_swap).exits(1);
    assert_says(&run, "failed", "host.swap", "/swapfile");
    assert_says(&run, "failed", "host.kernel", "br_netfilter");
    assert_says(&run, "failed", "host.runtime_version", "v1.38.0");
    run.stdout_has("the host uses cgroup v1");
}

#[test]
fn a_shell_that_cannot_run_programs_is_the_only_cause() {
    needs_lab!();
    let host = Host::new("noexec");
    host.sh("useradd -m ops; cp -r /root/.ssh ~ops; chown -R ops ~ops/.ssh");
    host.write(
        "/etc/sudoers.d/ops",
        "Defaults noexec\nops ALL=(ALL) NOPASSWD:ALL",
    );
    let muster = Muster::on(&Cluster::main());
    let dry_run = || muster.join(&format!("--dry-run noexec=ops@{}", host.address));

    let failure = dry_run().fails_with("host.shell");
    let line = failure.split('`').nth(1).unwrap();
    host.sh(&format!("echo '{line}' >>/etc/sudoers"));
    dry_run().exits(0);
}

#[test]
fn a_cluster_that_no_host_could_enter_fails_the_dry_run() {
    needs_lab!();
    let cluster = Cluster::own("closed");
    let host = Host::new("locked-out");
    let muster = Muster::on(&cluster);
    let dry_run = || muster.join(&format!("--dry-run {}", host.arg()));

    let address = cluster.address();
    cluster.kubectl(&format!(
        "-n kube-public get configmap cluster-info -o yaml | sed s/{address}/lb.test/ | kubectl replace -f -"
    ));
    let failure = dry_run().fails_with("host.cloud_unreachable");
    assert_has(&failure, "can't resolve the cluster's DNS name, lb.test");
    host.sh(&format!("echo {address} lb.test >>/etc/hosts"));
    dry_run().exits(0);

    let cluster = cluster.strict();
    assert_says(&dry_run().exits(0), "warning", "cluster.bootstrap", "CSR");
    cluster.kubectl("-n kube-public delete rolebinding kubeadm:bootstrap-signer-clusterinfo");
    assert_has(&dry_run().fails_with("cluster.bootstrap"), "anonymous");
}

#[test]
fn a_sandbox_image_that_a_mirror_has_is_no_problem() {
    needs_lab!();
    let host = Host::new("pause-mirrored");
    host.write(
        "/etc/containerd/certs.d/registry.k8s.io/hosts.toml",
        &format!("[host.\"{}\"]", mirror()),
    );
    host.sh(
        "sed -i s,lab.invalid/pause:stand-in,registry.k8s.io/pause:1, /etc/containerd/config.toml",
    );
    let muster = Muster::on(&Cluster::main());
    let warnings = || {
        let run = muster.join(&format!("--dry-run {}", host.arg()));
        run.exits(0).checks(0, "warning").join(" ")
    };
    assert_has(&warnings(), "host.sandbox_image");

    host.sh(
        "printf '%s\\n' \"[plugins.'io.containerd.grpc.v1.cri'.registry]\" \
         \"config_path = '/etc/containerd/certs.d'\" >>/etc/containerd/config.toml",
    );
    assert!(!warnings().contains("host.sandbox_image"));
}
