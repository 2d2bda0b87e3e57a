//! A join reports what is wrong with a host before it changes the host.

use serde_json::json;

use crate::support::{Cluster, Host, Muster, assert_has, keadm_release};

/// Lists the size and change time of every file that a join might touch.
const FILES: &str = "find /etc /usr/local /var/lib /opt /root /tmp \
                     -path /var/lib/containerd -prune -o -printf '%p %s %C@\\n' | sort";

/// Breaks the host in each way in turn, and asserts that a dry run fails just then.
///
/// A row has a script that breaks the host, the codes of the checks that must then fail, a part of
/// their text, and a script that repairs the host.
#[track_caller]
fn assert_each_fails(muster: &Muster, host: &Host, arguments: &str, rows: &[[&str; 4]]) {
    let dry_run = || muster.join(&format!("--dry-run {} {arguments}", host.arg()));
    dry_run().exits(0);
    for [damage, codes, words, repair] in rows {
        host.sh(damage);
        let run = dry_run().exits(1);
        assert_eq!(
            run.checks(0, "failed").join(" "),
            *codes,
            "after {damage}:\n{}",
            run.text()
        );
        assert_has(&run.stdout, words);
        host.sh(repair);
    }
    dry_run().exits(0);
}

/// Returns a script that wraps `program`, as [`Host::fake`] does. [`UNFAKE`] undoes it.
fn faking(program: &str, script: &str) -> String {
    format!(
        "printf '#!/bin/sh\\n%s\\nexec /usr/bin/{program} \"$@\"' '{script}' \
         >/usr/local/bin/{program}; chmod +x /usr/local/bin/{program}"
    )
}

const UNFAKE: &str = "rm /usr/local/bin/*";

#[test]
fn each_check_for_kubeadm_has_a_host_that_fails_it() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("unfit");
    let cni = "/etc/cni/net.d/10-pods.conflist";
    let cni_away = format!("mv {cni} /root/cni");
    let cni_back = format!("mv /root/cni {cni}");
    // Such a kubelet also refuses cgroup v1, which hosts have if the machine does.
    let too_new = if host.has("/sys/fs/cgroup/cgroup.controllers") {
        "version.skew"
    } else {
        "version.skew host.cgroups"
    };
    let rows = [
        [
            "systemctl stop containerd",
            "host.runtime",
            "no container runtime",
            "systemctl start containerd",
        ],
        [
            "sed -i '1a disabled_plugins = [\"io.containerd.grpc.v1.cri\"]' \
             /etc/containerd/config.toml; systemctl restart containerd",
            "host.cri",
            "disabled_plugins",
            "sed -i 2d /etc/containerd/config.toml; systemctl restart containerd",
        ],
        [&cni_away, "host.cni", "no CNI configuration", &cni_back],
        [
            "chmod -x /usr/lib/cni/host-local",
            "host.cni",
            "not in /usr/lib/cni: host-local",
            "chmod +x /usr/lib/cni/host-local",
        ],
        [
            "mv /usr/bin/kubelet /root",
            "host.tool_missing",
            "missing on the host: kubelet",
            "mv /root/kubelet /usr/bin",
        ],
        [
            "systemd-run -u rival busybox nc -ll -p 10250 -e true
             timeout 180 sh -c 'until ss -ltn | grep -q :10250; do sleep 0.1; done'",
            "host.kubelet_running",
            "10250",
            "systemctl stop rival",
        ],
        [
            "mkdir -p /var/lib/containerd; mount -t tmpfs -o size=9m small /var/lib/containerd",
            "host.disk",
            "9 MiB free",
            "umount /var/lib/containerd",
        ],
        [
            "sysctl -q net.ipv4.ip_forward=0",
            "host.ip_forward",
            "sysctl",
            "sysctl -q net.ipv4.ip_forward=1",
        ],
        [
            "iptables -A OUTPUT -p tcp --dport 6443 -j DROP",
            "host.cloud_unreachable",
            ":6443: timed out",
            "iptables -F OUTPUT",
        ],
        [
            &faking("date", "echo 0; exit"),
            "host.clock",
            "behind the agent",
            UNFAKE,
        ],
        [
            &faking("date", "echo $(($(/usr/bin/date +%s) + 120)); exit"),
            "host.clock",
            "ahead of the agent",
            UNFAKE,
        ],
        [
            &faking("kubelet", "echo Kubernetes v1.35.0; exit"),
            too_new,
            "newer than the API server",
            UNFAKE,
        ],
        [
            "mv /etc/machine-id /root",
            "host.machine_id",
            "systemd-machine-id-setup",
            "mv /root/machine-id /etc",
        ],
    ];
    let muster = Muster::on(&cluster);
    assert_each_fails(&muster, &host, "", &rows);

    host.sh(
        "printf 'Filename\\n/swapfile file\\n' >/root/swaps; mount --bind /root/swaps /proc/swaps",
    );
    assert_eq!(
        muster
            .join(&format!("--dry-run {}", host.arg()))
            .exits(0)
            .checks(0, "warning"),
        ["host.runtime_version", "host.swap"]
    );

    host.sh(
        "umount /proc/swaps; sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' \
         /etc/containerd/config.toml",
    );
    for (change, words) in [
        ("true", "was changed after the runtime started"),
        (
            "systemctl restart containerd",
            "kubeadm's default of systemd",
        ),
    ] {
        host.sh(change);
        muster
            .join(&format!("--dry-run {}", host.arg()))
            .exits(0)
            .stdout_has(words);
    }

    let run = muster.join(&format!(
        "--dry-run {} --runtime-endpoint /run/none.sock",
        host.arg()
    ));
    let failure = run.fails_with("host.runtime");
    assert_has(&failure, "no socket at unix:///run/none.sock");
}

#[test]
fn each_check_for_keadm_has_a_host_that_fails_it() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("unfit-edge");
    let cpu = |name: &str| faking("uname", &format!("[ $1 != -m ] || exec echo {name}"));
    let narrow = format!(
        "{}; {}",
        cpu("aarch64"),
        faking("getconf", "[ $1 != LONG_BIT ] || exec echo 32")
    );
    let arm = cpu("armv7l");
    let mips = cpu("mips");
    let musl = faking("getconf", "[ $1 != GNU_LIBC_VERSION ] || exit 1");
    let rows = [
        [arm.as_str(), "keadm.download", "linux-arm.tar.gz", UNFAKE],
        [&narrow, "keadm.download", "linux-arm.tar.gz", UNFAKE],
        [&mips, "host.cpu", "no keadm for mips", UNFAKE],
        [&musl, "host.userland", "not glibc", UNFAKE],
        [
            "cp /bin/sleep /root/kubelet; systemd-run -u rival -p Type=exec /root/kubelet 900",
            "host.kubelet_running",
            "edgecore",
            "systemctl stop rival",
        ],
        [
            "iptables -A OUTPUT -p tcp --dport 10002 -j REJECT",
            "host.cloud_unreachable",
            ":10002: Connection refused",
            "iptables -F OUTPUT",
        ],
    ];
    let muster = Muster::on(&cluster);
    let from = format!("--keadm-from {}", release.path().display());
    assert_each_fails(&muster, &host, &from, &rows);

    let dry_run = |more: &str| muster.join(&format!("--dry-run {} {from} {more}", host.arg()));
    let failure = dry_run("--cgroup-driver cgroupfs").fails_with("host.cgroup_driver");
    assert_has(&failure, "containerd uses systemd");
    let failure = dry_run("--keadm-version v1.13.2").fails_with("host.cgroup_driver");
    assert_has(&failure, "v1.13.3");

    let failure = dry_run("--keadm-version v1.24.0").fails_with("version.skew");
    assert_has(&failure, "newer than cloudcore v1.23.1");
    let failure = dry_run("--keadm-version v1.10.3").fails_with("host.runtime");
    assert_has(&failure, "Docker");
}

#[test]
fn the_memory_controller_is_missed_on_both_cgroup_versions() {
    needs_lab!();
    let muster = Muster::on(&Cluster::main());
    let host = Host::light("no-memory");
    for (version, fixture) in [
        (
            "v1",
            "for name in cpu cpuacct cpuset pids; do mkdir $name; touch $name/tasks; done",
        ),
        ("v2", "echo cpuset cpu io pids >cgroup.controllers"),
    ] {
        host.sh(&format!(
            "mount -t tmpfs fixture /sys/fs/cgroup; cd /sys/fs/cgroup; {fixture}"
        ));
        muster.join(&host.arg()).exits(1).stdout_has(&format!(
            "these cgroup {version} controllers are disabled: memory\""
        ));
    }
}

#[test]
fn every_problem_comes_at_once_and_a_waiver_lets_one_through() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("many-faults");
    host.sh(
        "systemctl stop containerd; sysctl -q net.ipv4.ip_forward=0; \
         mkdir -p /etc/kubeedge/config; mv /usr/lib/cni/ptp /root",
    );
    host.fake("date", "echo 0; exit");
    let muster = Muster::on(&cluster);
    let before = host.sh(FILES);
    let logins = host.logins();
    let table = muster
        .run(&format!("join {} {}", Muster::ssh_flags(), host.arg()))
        .exits(1)
        .stdout;
    assert_has(
        &table,
        "host.leftovers, host.runtime, host.cni, host.clock, host.ip_forward",
    );
    assert_eq!(table.matches("fix: ").count(), 5, "{table}");
    assert_eq!(table.matches("--waive").count(), 4, "{table}");
    assert_eq!(host.sh(FILES), before);
    assert_eq!(host.logins() - logins, 1);

    host.sh(
        "systemctl start containerd; sysctl -q net.ipv4.ip_forward=1; rm -r /etc/kubeedge; \
         mv /root/ptp /usr/lib/cni",
    );
    assert_eq!(
        muster
            .join(&format!("{} --waive host.clock", host.arg()))
            .exits(0)
            .checks(0, "waived"),
        ["host.clock"]
    );
    cluster.assert_joined(&host);
    muster
        .join(&format!("{} --waive host.leftovers", host.arg()))
        .exits(2)
        .stderr_has("not safe without this check");
}

#[test]
fn clones_are_found_within_a_job_and_against_the_cluster() {
    needs_lab!();
    let cluster = Cluster::main();
    let first = Host::new("original");
    let clone = Host::new("clone");

    clone.write("/etc/machine-id", &first.sh("cat /etc/machine-id"));
    clone.sh("hostname original");
    let muster = Muster::on(&cluster);
    let both = muster
        .join(&format!(
            "--dry-run --concurrency 1 root@{} root@{}",
            first.address, clone.address
        ))
        .exits(1);
    assert_eq!(both.checks(0, "failed").len(), 0);
    assert_eq!(
        both.checks(1, "failed"),
        ["node.name_taken", "host.machine_id_taken"]
    );

    muster.join(&first.arg()).exits(0);
    let failure = Muster::on(&cluster)
        .join(&clone.arg())
        .fails_with("host.machine_id_taken");
    assert_has(&failure, "the Node original");
}

#[test]
fn a_dry_run_changes_neither_the_host_nor_the_cluster() {
    needs_lab!();
    let cluster = Cluster::own("quiet");
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("rehearsal");
    let objects = || {
        cluster.kubectl(
            "get nodes,secrets,csr,configmaps -A -o \
                 custom-columns=:metadata.name,:metadata.resourceVersion",
        )
    };
    let muster = Muster::on(&cluster);
    let files = host.sh(FILES);
    let before = objects();

    let plan = muster
        .run(&format!(
            "join --dry-run --idempotency-key k {} {}",
            Muster::ssh_flags(),
            host.arg()
        ))
        .exits(0)
        .stdout;
    for part in [
        "passed   containerd's CRI",
        "1. create a bootstrap token",
        "2. wait up to 5m",
        "1 planned",
    ] {
        assert_has(&plan, part);
    }

    let edge = Muster::on(&Cluster::with_stand_in()).join(&format!(
        "--dry-run {} --keadm-from {}",
        host.arg(),
        release.path().display()
    ));
    edge.exits(0)
        .stdout_has("run keadm join --cloudcore-ipport=");
    assert_eq!(host.sh(FILES), files);
    assert_eq!(objects(), before);
    assert_eq!(muster.run("hosts -o jsonl").exits(0).stdout, "");

    host.sh("rm /etc/cni/net.d/*");
    cluster.apply(
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: add-on}, \
         spec: {selector: {matchLabels: {a: b}}, template: {
          metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}], \
            volumes: [{name: v, hostPath: {path: /etc/cni/net.d}}]}}}}",
    );
    muster
        .join(&format!("--dry-run --idempotency-key k {}", host.arg()))
        .exits(0)
        .stdout_has("DaemonSet add-on installs CNI");

    let windows_only = json!({"nodeSelector": {"kubernetes.io/os": "windows"}});
    cluster.patch(
        "daemonset add-on",
        &json!({"spec": {"template": {"spec": windows_only}}}),
    );
    muster
        .join(&format!("--dry-run {}", host.arg()))
        .fails_with("host.cni");
}
