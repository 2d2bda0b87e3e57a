//! How Kubernetes' binaries and packages reach a host, and how they are installed and restored there.

use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;

use super::fixtures::Install::{Binaries, Packages};
use super::fixtures::{OLD_MINOR, TARGET, boot, kubelet_version};
use crate::installation::repositories::Repository;
use crate::support::{
    Cluster, Host, Muster, Process, Run, assert_has, eventually, lab, lab_file, mirror, repository,
    sh,
};

const INSTALLER: &str = "sh /var/lib/muster/software/installer";

/// A joined host, and a user who upgrades it in embedded mode.
struct Node {
    host: Host,
    muster: Muster,
}

impl Node {
    fn join(host: Host) -> Self {
        let muster = Muster::on(&Cluster::main()).with("TZ", "UTC");
        muster.join(&host.arg()).exits(0);
        Self { host, muster }
    }

    fn start_upgrade(&self, flags: &str) -> Process {
        self.muster.start(&format!(
            "upgrade {} --to {TARGET} --yes --no-drain --soak 0 -o json {} {flags}",
            self.host.name,
            Muster::ssh_flags()
        ))
    }

    fn upgrade(&self, flags: &str) -> Run {
        self.start_upgrade(flags).wait()
    }

    fn dry_run(&self, flags: &str) -> Run {
        self.upgrade(&format!("--dry-run {flags}"))
    }

    /// Has the software staged by a job whose window is hours away, and interrupts that job.
    fn stage(&self, flags: &str) {
        let hour = |later| (Timestamp::now() + SignedDuration::from_hours(later)).strftime("%H");
        let window = format!("--window '{}:00-{}:00'", hour(10), hour(14));
        let mut upgrade = self.start_upgrade(&format!("{window} {flags}"));

        eventually("the software is staged", || {
            assert!(
                !upgrade.has_exited(),
                "{}{}",
                upgrade.stdout(),
                upgrade.stderr()
            );
            self.host.has("/var/lib/muster/software/installer")
        });
        upgrade.signal(Signal::INT);
    }

    fn installer(&self, command: &str) {
        self.host.sh(&format!("{INSTALLER} {command}"));
    }

    /// Returns the versions of the programs in `/usr/bin`.
    fn versions(&self) -> String {
        self.host
            .sh("echo $(/usr/bin/kubeadm version -o short) $(/usr/bin/kubelet --version)")
    }

    fn kubelet_process(&self) -> String {
        self.host.sh("systemctl show kubelet -p InvocationID")
    }
}

fn both_at(version: &str) -> String {
    format!("{version} Kubernetes {version}")
}

/// Copies the lab's packages to a directory of the mirror as links, and returns the flag for it.
fn copy_of_packages(name: &str, then: &str) -> String {
    sh(&format!(
        "cd $MUSTER_LAB/mirror; cp -rs $(readlink -f kubernetes/packages) {name}
         cd {name}/core:/stable:/v1.34/deb; {then}"
    ));
    format!("--package-mirror {}/{name}", mirror())
}

#[test]
#[ignore = "slow"]
fn packages_are_verified_and_then_installed_and_restored_with_no_network() {
    needs_lab!();
    let node = Node::join(boot("software-debs", OLD_MINOR, Packages, &[]));
    let host = &node.host;
    host.sh("echo KUBELET_EXTRA_ARGS=--v=1 >/etc/default/kubelet; apt-mark unhold kubeadm");
    let packages = || {
        host.sh(
            "dpkg-query -W -f '${db:Status-Abbrev}${Package} ${Version}\\n'; dpkg --audit
             cat /etc/apt/sources.list.d/* /etc/default/kubelet; sha256sum /etc/apt/keyrings/*",
        )
    };
    switch_to_repository_with_renewed_key(&node);
    let before = (packages(), host.fingerprint());

    refuse_bad_repositories(&node);
    let plan = node.dry_run("").exits(0).stdout;
    assert_has(&plan, "from its own mirror");
    assert_has(&plan, "kubernetes.list from v1.33 to v1.34");
    assert_eq!((packages(), host.fingerprint()), before);

    node.stage("");
    let (before, _) = before;
    assert_eq!(packages(), before);
    lab(&["link", &host.name, "down"]);

    // dpkg runs this after it has replaced the kubelet's files, and before it has noted that.
    host.write(
        "/var/lib/dpkg/info/kubelet.postrm",
        "#!/bin/sh\n! mkdir /root/in-dpkg || sleep 600",
    );
    host.sh(&format!(
        "chmod +x /var/lib/dpkg/info/kubelet.postrm; {INSTALLER} install-kubeadm
         systemd-run --quiet {INSTALLER} install-kubelet"
    ));
    eventually("dpkg is at work", || host.has("/root/in-dpkg"));
    host.reboot();
    assert_has(&packages(), "H");
    assert_eq!(node.versions(), both_at(TARGET));
    for _ in 0..2 {
        node.installer("restore");
        assert_eq!(packages(), before);
        assert_eq!(node.versions(), both_at(OLD_MINOR));
    }

    // The lock is let go only once dpkg has been refused it.
    let process = node.kubelet_process();
    host.fake(
        "dpkg",
        "if [ -e /run/locked ]; then /usr/bin/dpkg \"$@\" && exit; rm /run/locked; exit 2; fi",
    );
    host.write(
        "/root/lock.py",
        "import fcntl, os, time\n\
         lock = open('/var/lib/dpkg/lock-frontend', 'w')\n\
         fcntl.lockf(lock, fcntl.LOCK_EX)\n\
         open('/run/locked', 'w')\n\
         while os.path.exists('/run/locked'): time.sleep(0.1)",
    );
    host.sh("systemd-run --quiet python3 /root/lock.py");
    eventually("dpkg is locked", || host.has("/run/locked"));
    for command in ["install-kubeadm", "install-kubelet", "install-kubelet"] {
        node.installer(command);
    }
    assert!(!host.has("/run/locked"));
    assert_eq!(node.kubelet_process(), process);

    let without_key = |text: &str| text.rsplit_once('\n').unwrap().0.to_owned();
    let expected = before
        .replace("1.33.4-1.1", "1.34.3-1.1")
        .replace("/v1.33/", "/v1.34/");
    assert_eq!(without_key(&packages()), without_key(&expected));
    lab(&["link", &host.name, "up"]);
    assert_has(
        &host.sh("apt-get -q update; apt-cache madison kubelet"),
        "1.34.0",
    );

    node.installer("discard");
    assert_eq!(
        host.sh("find /usr/bin /var/lib/muster -name '*.muster*' -o -name software"),
        ""
    );
}

/// Gives the host a source whose key has been renewed, and the copy of that key which has expired.
fn switch_to_repository_with_renewed_key(node: &Node) {
    const KEYRING: &str = "/etc/apt/keyrings/kubernetes-apt-keyring.gpg";
    let Repository { url, .. } = Repository::publish("renewed", "software-renewed");
    node.host.sh(&format!(
        "sed -i 's#http.*/packages#{url}#' /etc/apt/sources.list.d/kubernetes.list"
    ));

    // The repository serves the key that has signed it, but the host has pinned another.
    let failure = node.dry_run("").fails_with("kubernetes.checksum");
    assert_has(&failure, KEYRING);
    node.host
        .sh(&format!("curl -fsS {url}/expired.gpg >{KEYRING}"));
}

fn refuse_bad_repositories(node: &Node) {
    let refuses = |flag: &str, code: &str, cause: &str| {
        assert_has(&node.dry_run(flag).fails_with(code), cause);
    };

    let expired = Repository::publish("expired", "software-expired");
    refuses(
        &expired.flag(),
        "kubernetes.key_expired",
        "v1.34 has expired",
    );
    // With the renewed key, apt gets as far as a dependency of this repository's kubelet.
    expired.renew_key_in_a_later_minor();
    refuses(
        &expired.flag(),
        "host.packages",
        "a change to kubernetes-cni",
    );

    let other = Repository::publish("other-version", "software-other");
    refuses(
        &other.flag(),
        "kubernetes.download",
        "has no kubeadm 1.34.3",
    );

    let flag = copy_of_packages("software-index", "sed -i s/iptables/iptablez/ Packages");
    refuses(&flag, "kubernetes.checksum", "can't verify the index");
    let flag = copy_of_packages("software-file", "ln -sf kubeadm_1.34.0* kubeadm_1.34.3*");
    refuses(&flag, "kubernetes.checksum", "kubeadm_1.34.3");
}

#[test]
#[ignore = "slow"]
fn binaries_come_from_a_directory_and_only_those_of_the_kubelet_are_replaced() {
    needs_lab!();
    let node = Node::join(boot("software-bins", OLD_MINOR, Binaries, &[]));
    let host = &node.host;
    let directory = node.muster.path("release");
    let flag = format!("--kubernetes-from {directory}");
    host.sh(&format!(
        "curl -fsS {}/kubernetes/release/{OLD_MINOR}/bin/linux/$(dpkg --print-architecture)/kubectl |
           install /dev/stdin /usr/bin/kubectl
         cp /usr/bin/kubectl /usr/local/bin/; chmod 750 /usr/bin/kubelet",
        mirror()
    ));

    lab(&["kubernetes-release", &directory, OLD_MINOR]);
    let failure = node.dry_run(&flag).fails_with("kubernetes.download");
    assert_has(&failure, "--kubernetes-from");

    // A directory that is named for the wrong version has checksums that match.
    sh(&format!("mv {directory}/{OLD_MINOR} {directory}/{TARGET}"));
    let failure = node.upgrade(&flag).fails_with("kubernetes.checksum");
    assert_has(&failure, "does not report v1.34.3");
    assert_eq!(node.versions(), both_at(OLD_MINOR));

    lab(&["kubernetes-release", &directory, TARGET]);
    host.sh("mount -t tmpfs -o size=20m small /var/lib/muster");
    assert_has(&node.dry_run(&flag).fails_with("host.disk"), "/var/lib");
    host.sh("umount /var/lib/muster");

    node.upgrade(&flag).exits(0);
    assert_eq!(kubelet_version(&Cluster::main(), &host.name), TARGET);
    assert_eq!(host.sh("stat -c %a /usr/bin/kubelet"), "750");
    assert_has(&host.sh("/usr/bin/kubectl version --client"), TARGET);
    assert_has(
        &host.sh("/usr/local/bin/kubectl version --client"),
        OLD_MINOR,
    );
}

/// It runs Debian's builds of dnf 4 and rpm, on a host whose rpm database has only Kubernetes.
#[test]
#[ignore = "it builds and signs RPM packages"]
fn rpm_packages_are_verified_rolled_back_and_upgraded() {
    needs_lab!();
    let host = boot("software-rpms", OLD_MINOR, Binaries, &[]);
    let name = host.name.clone();
    let url = format!("{}/{name}", mirror());
    let channel = lab_file(&format!("mirror/{name}/core:/stable:"));
    sh(&format!(
        "disk=$MUSTER_LAB/hosts/{name}/root
         tar -C $MUSTER_LAB/parts/dnf/root -c etc/dnf lib usr | tar -C $disk -x --skip-old-files --keep-directory-symlink
         lab on {name} bash -s {} <{} >&2
         mv $disk/root/repositories $MUSTER_LAB/mirror/{name}",
        mirror(),
        repository().join("tests/e2e/maintenance/rpm_kubernetes.sh").display()
    ));
    let source = format!("[kubernetes]\nbaseurl={url}/core:/stable:/v1.33/rpm/\nexclude=kube*");
    host.write("/etc/yum.repos.d/kubernetes.repo", &source);
    let node = Node::join(host);
    let flag = format!("--package-mirror {url}");
    let packages = || {
        node.host
            .sh("rpm -qa | sort; rpm -Va; cat /etc/yum.repos.d/*")
    };
    let before = packages();

    sh(&format!("mv {channel}/v1.33 {channel}/gone"));
    let failure = node.dry_run(&flag).fails_with("kubernetes.download");
    assert_has(&failure, "a rollback needs the installed packages");
    sh(&format!("mv {channel}/gone {channel}/v1.33"));

    let key = format!("{channel}/v1.34/rpm/repodata/repomd.xml.key");
    sh(&format!(
        "mv {key} {key}.right; cp $MUSTER_LAB/mirror/debian/Release.key {key}"
    ));
    assert_has(
        &node.upgrade(&flag).fails_with("kubernetes.checksum"),
        "not signed",
    );
    sh(&format!("mv {key}.right {key}"));

    node.upgrade(&format!("{flag} --check false")).exits(1);
    assert_eq!(packages(), before);
    assert_eq!(node.versions(), both_at(OLD_MINOR));

    node.upgrade("").exits(0);
    assert_eq!(kubelet_version(&Cluster::main(), &name), TARGET);
    let expected = before
        .replace("1.33.4", "1.34.3")
        .replace("/v1.33/", "/v1.34/");
    assert_eq!(packages(), expected);
}
