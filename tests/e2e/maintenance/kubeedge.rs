//! `muster upgrade` on KubeEdge nodes.

use tempfile::TempDir;

use super::fixtures::kubelet_version;
use crate::support::{
    Cluster, Host, Muster, Process, Run, assert_has, eventually, lab, mirror, sh, skip,
};

/// The release of the lab's cloudcore.
const CURRENT: &str = "v1.23.1";
const CRASH_MESSAGE: &str = "this edgecore always crashes";
const CONFIG: &str = "/etc/kubeedge/config/edgecore.yaml";
const LOCK_FILE: &str = "/etc/kubeedge/idempotency_record";

/// A KubeEdge node, and a directory with releases for `--keadm-from` and `--images-from`.
struct Edge {
    cluster: Cluster,
    muster: Muster,
    host: Host,
    releases: TempDir,
}

impl Edge {
    /// Joins a host with the first of the `versions`. `flags` are for `lab edge-release`.
    fn join(name: &str, cluster: Cluster, versions: [&str; 2], flags: &[&str]) -> Self {
        let releases = tempfile::tempdir().unwrap();
        let directory = releases.path().to_str().unwrap();
        let publish = |version| lab(&[&["edge-release", directory, version], flags].concat());
        let host = Host::new(name);
        let muster = Muster::on(&cluster);

        // A join imports every image that is in the directory.
        let [old, new] = versions;
        publish(old);
        let sources = format!("--keadm-from {directory} --images-from {directory}");
        let join = format!("{} --keadm-version {old} {sources}", host.arg());
        muster.join(&join).exits(0);
        publish(new);

        Self {
            cluster,
            muster,
            host,
            releases,
        }
    }

    fn directory(&self) -> &str {
        self.releases.path().to_str().unwrap()
    }

    fn start_upgrade(&self, arguments: &str) -> Process {
        self.muster.start(&format!(
            "upgrade {} --yes --soak 2s -o json --keadm-from {} {} {arguments}",
            self.host.name,
            self.directory(),
            Muster::ssh_flags()
        ))
    }

    fn upgrade(&self, arguments: &str) -> Run {
        self.start_upgrade(arguments).wait()
    }

    /// Returns a text that changes with edgecore, keadm, their settings and their leftovers.
    fn software(&self) -> String {
        self.host.sh(&format!(
            "sha256sum /usr/local/bin/{{edgecore,keadm}} {CONFIG} /etc/systemd/system/edgecore.service
             find /etc/kubeedge /usr/local/bin -type f | sort
             systemctl is-enabled edgecore"
        ))
    }

    /// Asserts that the node is in service, with the edgecore and the keadm of this release.
    #[track_caller]
    fn assert_runs(&self, version: &str) {
        let node = self.cluster.assert_joined(&self.host);
        assert_ne!(node["spec"]["unschedulable"], true);

        let reported = kubelet_version(&self.cluster, &self.host.name);
        assert!(
            reported.ends_with(&format!("-kubeedge-{version}")),
            "{reported}"
        );
        assert_eq!(self.host.sh("keadm version -o short"), version);
    }

    fn wait_for_cleanup(&self) {
        eventually("the host has cleaned up", || {
            !self.host.has("/var/lib/muster/upgrade")
        });
    }
}

/// Returns the older release in `MUSTER_KUBEEDGE_DIR`, if there is one.
fn older_real_release() -> Option<String> {
    let entries = std::fs::read_dir(std::env::var_os("MUSTER_KUBEEDGE_DIR")?).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("v1.")).min()
}

/// Writes an image whose edgecore migrates its files, as a new release does, and then crashes.
fn publish_crashing_image(directory: &str) {
    sh(&format!(
        "cd {directory}
         printf '%s\\n' '#!/bin/bash' 'echo migrated | tee {CONFIG} /var/lib/kubeedge/edgecore.db{{,-wal}}' \
           'echo panic: {CRASH_MESSAGE}' 'exit 2' >edgecore
         lab image crashing.tar docker.io/crashing/installation-package:{CURRENT} edgecore
         sha256sum crashing.tar >crashing.tar.sha256"
    ));
}

/// Has the host's containerd pull Docker Hub's images from the lab's mirror.
fn use_registry_mirror(host: &Host) {
    let hosts = format!("[host.\"{}\"]", mirror());
    host.write("/etc/containerd/certs.d/docker.io/hosts.toml", &hosts);
    host.sh(
        r#"printf '%s\n' '[plugins."io.containerd.grpc.v1.cri".registry]' \
                 'config_path = "/etc/containerd/certs.d"' >>/etc/containerd/config.toml
               systemctl restart containerd"#,
    );
}

/// With two releases in `MUSTER_KUBEEDGE_DIR`, this runs the real keadm, edgecore and cloudcore.
#[test]
fn a_node_is_rolled_back_from_a_crash_loop_and_then_upgraded() {
    needs_lab!();
    let real = older_real_release();
    if real.is_none() && std::env::var_os("MUSTER_KUBEEDGE_DIR").is_some() {
        return skip("it needs an older release in MUSTER_KUBEEDGE_DIR too");
    }
    let old = real.as_deref().unwrap_or("v1.22.0");
    let flags = Vec::from_iter(real.as_ref().map(|_| "--real"));
    let edge = Edge::join("edge-upgrade", Cluster::edge(), [old, CURRENT], &flags);
    let Edge { host, muster, .. } = &edge;
    let before = edge.software();
    let fingerprint = host.fingerprint();
    let to_current = format!("--to {CURRENT}");

    let failure = edge.upgrade("--to v1.23.2").fails_with("upgrade.skew");
    assert_has(&failure, "upgrade cloudcore first");
    let planned = edge.upgrade(&format!("{to_current} --dry-run")).exits(0);
    planned.stdout_has("run keadm upgrade edge --toVersion=v1.23.1");
    planned.stdout_has("found no registry that has it");
    assert_eq!(host.fingerprint(), fingerprint);

    host.sh(&format!("touch {LOCK_FILE}"));
    let failure = edge.upgrade(&to_current).fails_with("upgrade.in_progress");
    let fix = format!("exec {} -- rm {LOCK_FILE}", host.name);
    assert_has(&failure, &fix);
    let flags = format!(" --yes {} -- ", Muster::ssh_flags());
    muster.run(&fix.replace(" -- ", &flags)).exits(0);

    let failure = edge.upgrade(&to_current).fails_with("images.import");
    assert_has(
        &failure,
        "could not pull kubeedge/installation-package:v1.23.1",
    );

    publish_crashing_image(edge.directory());
    let images = format!("--images-from {}", edge.directory());
    let crashing = edge.upgrade(&format!(
        "{to_current} {images} --image-repository crashing"
    ));
    assert_has(&crashing.fails_with("upgrade.rolled_back"), CRASH_MESSAGE);
    edge.assert_runs(old);
    edge.wait_for_cleanup();
    assert_eq!(edge.software(), before);
    assert_eq!(
        host.sh("grep -lx migrated /var/lib/kubeedge/edgecore.db* || true"),
        ""
    );

    use_registry_mirror(host);
    let upgraded = edge.upgrade(&format!("{to_current} --image-repository kubeedge"));
    upgraded
        .exits(0)
        .stderr_has("pulling kubeedge/installation-package");
    edge.assert_runs(CURRENT);
    edge.wait_for_cleanup();

    let fingerprint = host.fingerprint();
    edge.upgrade(&to_current).exits(0);
    assert_eq!(host.fingerprint(), fingerprint);
}

/// Up to v1.20, keadm takes other flags and replaces the unit. Only the stand-in simulates that.
#[test]
fn an_older_keadm_is_undone_after_a_power_cut_and_keeps_the_hosts_own_unit() {
    needs_lab!();
    let [old, new] = ["v1.19.2", "v1.20.0"];
    let edge = Edge::join("edge-power", Cluster::with_stand_in(), [old, new], &[]);
    let host = &edge.host;
    let unit = "/etc/systemd/system/edgecore.service";
    host.sh(&format!(
        "sed -i '/^Type=/a Environment=SHOP=17' {unit}; systemctl daemon-reload"
    ));
    let arguments = format!("--to {new} --images-from {}", edge.directory());

    // The power goes when keadm has disabled and deleted the unit, and has half written the program.
    host.fake(
        "systemctl",
        &format!(
            "if [ $1 = daemon-reload ] && [ -e {LOCK_FILE} ] && [ ! -e /root/cut ]; then
               truncate --size 100 /usr/local/bin/edgecore; touch /root/cut; sleep 3600
             fi"
        ),
    );
    let before = edge.software();
    let interrupted = edge.start_upgrade(&arguments);
    eventually("keadm is halfway", || host.has("/root/cut"));
    assert!(!host.has(unit));
    host.reboot();

    interrupted.wait().fails_with("upgrade.rolled_back");
    edge.assert_runs(old);
    edge.wait_for_cleanup();
    assert_eq!(edge.software(), before);

    edge.upgrade(&arguments).exits(0);
    edge.assert_runs(new);
    let environment = "cat /proc/$(systemctl show edgecore -p MainPID --value)/environ";
    assert_has(&host.sh(environment), "SHOP=17");
    assert_eq!(
        host.sh("find /etc/kubeedge -name edgecore -o -name backup"),
        ""
    );
}
