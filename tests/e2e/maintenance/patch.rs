//! `muster patch`, with real apt and dnf. The lab's mirror serves the updates.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::fixtures::{Install, OLD_PATCH, boot, kubelet_version};
use super::reboot::is_cordoned;
use crate::support::{
    Cluster, Host, Muster, Process, Run, assert_has, eventually, lab_file, mirror, repository, sh,
};

const SCRIPTS: &str = "tests/e2e/maintenance";

fn start_patch(muster: &Muster, arguments: &str) -> Process {
    let flags = Muster::ssh_flags();
    muster.start(&format!("patch --yes --soak 0 {flags} {arguments}"))
}

fn patch(muster: &Muster, arguments: &str) -> Run {
    start_patch(muster, &format!("-o json {arguments}")).wait()
}

/// Publishes a host's repositories, and installs the first versions. See `updates.sh` for `part`.
fn prepare(host: &Host, part: &str) {
    let url = format!("{}/{}", mirror(), host.name);
    let script = repository().join(SCRIPTS).join("updates.sh");
    sh(&format!("{} {} {part}", script.display(), host.name));

    host.sh(&format!(
        "curl -sf -o /etc/apt/trusted.gpg.d/till.asc {url}/1/Release.key
         rm -f /etc/apt/sources.list"
    ));
    offer(host, "1");
    host.sh("apt-get -qq update; apt-get -qq install cri-tools=1 kubectl=1 'till-*'");
}

/// Points the host at one of its repositories.
fn offer(host: &Host, repository: &str) {
    let source = format!("deb {}/{}/{repository}/ /", mirror(), host.name);
    host.write("/etc/apt/sources.list.d/till.list", &source);
}

fn version(host: &Host, package: &str) -> String {
    let format = "'${db:Status-Status} ${Version}'";
    host.sh(&format!("dpkg-query -W -f {format} {package}"))
}

/// Returns a text that changes if a file of the package manager, or of a patch, does.
fn package_files(host: &Host) -> String {
    host.sh(
        "find /etc /var/cache /var/lib/{apt,dpkg,rpm} /var/log/{apt,dnf*} /var/tmp/muster* \
               -type f ! -name '*-shm' -printf '%p %s %T@\\n' 2>/dev/null | sort | sha256sum",
    )
}

fn change(name: &str, from: Option<&str>, to: &str) -> Value {
    json!({"name": name, "from": from, "to": to})
}

/// Has the service `lock` hold the lock that apt takes, as unattended-upgrades would.
fn hold_dpkgs_lock(host: &Host) {
    let program = "import fcntl, time\n\
                   lock = open('/var/lib/dpkg/lock-frontend', 'w')\n\
                   fcntl.lockf(lock, fcntl.LOCK_EX)\n\
                   open('/run/locked', 'w')\n\
                   time.sleep(3600)";
    host.write("/root/lock.py", program);
    host.sh("systemd-run --quiet --unit lock python3 /root/lock.py");
    eventually("the lock is held", || host.has("/run/locked"));
}

#[test]
fn debian_12_and_13_get_their_updates_and_one_reboot_while_kubernetes_stays() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    // Their Kubernetes repository has a newer kubelet and kubeadm.
    let hosts = [
        boot("patch-12", OLD_PATCH, Install::Packages, &[]),
        boot(
            "patch-13",
            OLD_PATCH,
            Install::Packages,
            &["--os", "debian13"],
        ),
    ];
    let [bookworm, trixie] = &hosts;
    muster
        .join(&format!("{} {}", bookworm.arg(), trixie.arg()))
        .exits(0);

    for (host, part) in hosts.iter().zip(["host-root", "debian13-root"]) {
        prepare(host, part);
        offer(host, "2");
        host.sh("apt-mark unhold kubeadm; apt-mark hold till-held; echo mine >/etc/till.conf");
    }
    // The host's own pin asks for the new kubeadm, even more strongly than Muster's keeps the old.
    let pin = "Package: kubeadm\nPin: version 1.34.3*\nPin-Priority: 2000";
    bookworm.write("/etc/apt/preferences", pin);
    bookworm.write("/root/on-update", "touch /run/reboot-required");
    // This restart ends every process that a login has started.
    let kill_mode = "[Service]\nKillMode=control-group";
    trixie.write("/etc/systemd/system/ssh.service.d/kill.conf", kill_mode);
    trixie.write(
        "/root/on-update",
        "systemctl restart ssh; sleep 1; echo >>/root/updated",
    );
    trixie.sh("systemctl daemon-reload");

    let both = "patch-12 patch-13 --site-concurrency 2";
    let boots = hosts.each_ref().map(Host::boot_id);
    let before = hosts.each_ref().map(package_files);
    let planned = patch(&muster, &format!("{both} --dry-run")).exits(0);
    for expected in [
        "update till-app from 1 to 2",
        "install till-lib 2",
        "can't be rolled back",
        "the updates of till-held, till-plugin are kept back",
    ] {
        assert_eq!(
            planned.stdout.matches(expected).count(),
            2,
            "{}",
            planned.text()
        );
    }
    assert_eq!(hosts.each_ref().map(package_files), before);

    let result = patch(&muster, both).exits(0).json();
    for (index, host) in hosts.iter().enumerate() {
        let containerd = version(host, "containerd").replace("installed ", "");
        let expected = [
            change(
                "containerd",
                containerd.strip_suffix("+update"),
                &containerd,
            ),
            change("till-app", Some("1"), "2"),
            change("till-lib", None, "2"),
        ];
        assert_eq!(result["tasks"][index]["packages"], json!(expected));

        assert_eq!(version(host, "till-app"), "installed 2");
        for package in ["cri-tools", "kubectl", "till-held", "till-plugin"] {
            assert_eq!(version(host, package), "installed 1");
        }
        assert_eq!(host.sh("kubeadm version -o short"), OLD_PATCH);
        assert_eq!(kubelet_version(&cluster, &host.name), OLD_PATCH);
        assert_eq!(host.sh("apt-mark showhold | xargs"), "kubelet till-held");
        assert_eq!(host.sh("cat /etc/till.conf"), "mine");
        assert_has(&host.sh("cat /etc/containerd/config.toml"), "SystemdCgroup");
        assert!(!host.has("/var/cache/muster-patch"));
        cluster.assert_joined(host);
        assert!(!is_cordoned(&cluster, host));
    }
    assert_ne!(bookworm.boot_id(), boots[0]);
    assert_eq!(trixie.boot_id(), boots[1]);
    assert_eq!(trixie.sh("wc -l </root/updated"), "1");

    let before = hosts.each_ref().map(package_files);
    let again = patch(&muster, both).exits(0);
    assert_eq!(again.stdout.matches("no updates").count(), 2);
    assert!(!again.stderr.contains("drain"), "{}", again.stderr);
    assert_eq!(hosts.each_ref().map(package_files), before);
}

#[test]
#[ignore = "slow"]
fn a_broken_source_a_lock_a_failing_package_and_a_power_cut_are_named_or_overcome() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let host = Host::new("patch-faults");
    muster.join(&host.arg()).exits(0);
    prepare(&host, "");
    let name = &host.name;

    // A source that can't be read must not pass for one that has no updates.
    let dead_source = "/etc/apt/sources.list.d/dead.list";
    host.write(dead_source, &format!("deb {}/nowhere/ /", mirror()));
    assert_has(
        &patch(&muster, name).fails_with("host.packages"),
        "/nowhere",
    );

    offer(&host, "2");
    hold_dpkgs_lock(&host);
    let waived = format!("{name} --waive host.packages");
    let failure =
        patch(&muster, &format!("{waived} --patch-timeout 2s")).fails_with("patch.failed");
    assert_has(&failure, "no package has changed");
    assert_has(&failure, "held by process");

    host.write("/root/on-update", "echo no license; exit 3");
    let waiting = start_patch(&muster, &format!("-o json {waived}"));
    eventually("apt waits", || {
        host.sh("pgrep -fc '^apt-get .* check' || true") == "1"
    });
    assert!(!is_cordoned(&cluster, &host));
    host.sh(&format!("systemctl stop lock; rm {dead_source}"));
    let failure = waiting.wait().fails_with("patch.failed");
    for expected in [
        "package till-app",
        "no license",
        "can't be rolled back",
        "till-lib",
    ] {
        assert_has(&failure, expected);
    }
    assert_eq!(version(&host, "till-app"), "half-configured 2");
    assert!(!is_cordoned(&cluster, &host));

    // The next run finishes that package, but this time it stops containerd for good.
    host.write("/root/on-update", "systemctl mask --now containerd");
    let failure = patch(&muster, name).fails_with("patch.failed");
    assert_has(&failure, "containerd does not run after the update");
    assert_eq!(version(&host, "till-app"), "installed 2");
    host.sh("systemctl unmask containerd; systemctl start containerd");

    // Both the agent and the host go down while dpkg is at work.
    offer(&host, "3");
    host.write(
        "/root/on-update",
        "[ -e /root/cut ] || { touch /root/cut; sleep 3600; }",
    );
    let interrupted = start_patch(&muster, name);
    eventually("dpkg is at work", || host.has("/root/cut"));
    interrupted.signal(Signal::KILL);
    host.reboot();

    let table = start_patch(&muster, name).wait().exits(0).stdout;
    let words: Vec<_> = table.split_whitespace().take(8).collect();
    assert_eq!(
        words.join(" "),
        "PACKAGE FROM TO NODES till-app 2 3 patch-faults"
    );
    assert_eq!(version(&host, "till-app"), "installed 3");
    assert_eq!(version(&host, "kubectl"), "installed 1");
    assert_eq!(host.sh("apt-mark showhold; dpkg --audit"), "");
    assert!(!is_cordoned(&cluster, &host));
}

/// It runs Debian's build of dnf 4, on a host whose rpm database has only made-up packages.
#[test]
#[ignore = "slow"]
fn dnf_installs_updates_and_keeps_the_kubelet_and_a_changed_file() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let host = Host::new("patch-dnf");
    muster.join(&host.arg()).exits(0);
    let name = &host.name;

    let dnf = lab_file("parts/dnf/root");
    let disk = lab_file(&format!("hosts/{name}/root"));
    let script = repository().join(SCRIPTS).join("rpm_updates.sh");
    let url = format!("{}/{name}", mirror());
    sh(&format!(
        "tar -C {dnf} -c etc/dnf lib usr | tar -C {disk} -x --skip-old-files --keep-directory-symlink
         lab on {name} bash -s <{} >&2
         cp -r {disk}/root/updates $MUSTER_LAB/mirror/{name}",
        script.display()
    ));
    let source = |id: &str, url: &str| {
        let text = format!("[{id}]\nname={id}\nbaseurl={url}\ngpgcheck=0\nskip_if_unavailable=1");
        host.write(&format!("/etc/yum.repos.d/{id}.repo"), &text);
    };
    source("till", &url);
    source("dead", &format!("{url}/nowhere"));
    host.sh("echo mine >/etc/till-app.conf");
    let library = "till-library-with-a-name-that-is-too-long-for-one-line.noarch";

    assert_has(
        &patch(&muster, name).fails_with("host.packages"),
        "/nowhere",
    );
    let waived = format!("{name} --waive host.packages");
    let planned = patch(&muster, &format!("{waived} --dry-run")).exits(0);
    planned.stdout_has("update till-app.noarch from 1-1 to 2-1");
    planned.stdout_has(&format!("install {library} 2-1"));
    planned.stdout_has("till-plugin.noarch are kept back");

    let result = patch(&muster, &waived).exits(0).json();
    let expected = [
        change("till-app.noarch", Some("1-1"), "2-1"),
        change(library, None, "2-1"),
    ];
    assert_eq!(result["tasks"][0]["packages"], json!(expected));
    assert_eq!(
        host.sh("rpm -q --qf '%{VERSION} ' kubelet till-app till-plugin"),
        "1 2 1"
    );
    assert_eq!(host.sh("cat /etc/till-app.conf"), "mine");
    assert_has(&host.sh("cat /etc/till-app.conf.rpmnew"), "version 2");
    patch(&muster, &waived).exits(0).stdout_has("no updates");

    host.sh("rm /usr/bin/dnf");
    assert_has(
        &patch(&muster, name).fails_with("patch.unsupported"),
        "`muster reboot`",
    );
    let boot = host.boot_id();
    let flags = Muster::ssh_flags();
    muster
        .run(&format!("reboot {name} --yes --soak 0 {flags}"))
        .exits(0);
    assert_ne!(host.boot_id(), boot);
}
