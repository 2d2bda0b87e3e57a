//! The steps in a node's life, each checked in the cluster and on the host.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Cluster, Host, Muster, mirror};

/// How long a step may take. An emulated CPU needs more than the usual limit.
const STEP_LIMIT: Duration = Duration::from_secs(900);

/// The argument by which the pod's process is found on the host.
const POD_SECONDS: &str = "86399";

/// A host on its way into the main cluster and out again.
pub(super) struct Life<'a> {
    host: &'a Host,
    cluster: Cluster,
    muster: Muster,
}

impl<'a> Life<'a> {
    pub(super) fn of(host: &'a Host) -> Self {
        let cluster = Cluster::main();
        let muster = Muster::on(&cluster);
        Self {
            host,
            cluster,
            muster,
        }
    }

    /// Joins a bare host with `--install`, and returns its Node's `nodeInfo`.
    pub(super) fn install_and_join(&self) -> Value {
        assert!(!self.host.has("/usr/bin/containerd"));
        assert!(!self.host.has("/usr/bin/kubelet"));

        let arguments = format!("{} --install {}", self.host.arg(), mirror_flags());
        let mut join = self.muster.start_join(&arguments);
        patiently("the join ends", || join.has_exited());
        join.wait().exits(0);

        self.cluster.assert_joined(self.host)["status"]["nodeInfo"].take()
    }

    /// Runs a Deployment's pod on the node.
    pub(super) fn run_pod(&self) {
        let name = &self.host.name;
        let pod = json!({
            "metadata": {"labels": {"app": name}},
            "spec": {
                "nodeSelector": {"kubernetes.io/hostname": name},
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "containers": [{
                    "name": "sleep",
                    "image": "registry.k8s.io/pause:1",
                    "command": ["sleep", POD_SECONDS],
                }],
            },
        });
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod},
        });

        self.cluster.apply(&deployment.to_string());
        self.wait_for_pod();
    }

    /// Reboots the host with Muster, and waits until its pod is back.
    pub(super) fn reboot(&self) {
        let first_boot = self.host.boot_id();

        let mut reboot = self.muster.start(&format!(
            "reboot --yes --soak 0 {} {}",
            Muster::ssh_flags(),
            self.host.arg()
        ));
        patiently("the reboot ends", || reboot.has_exited());
        reboot.wait().exits(0);

        assert!(self.cluster.is_ready(&self.host.name));
        assert_ne!(self.host.boot_id(), first_boot);
        assert_eq!(self.reported_boot_id(), self.host.boot_id());
        self.wait_for_pod();
    }

    /// Takes the node out, by its address: Muster has no record of a host that booted user-data.
    pub(super) fn leave(&self) {
        let mut leave = self.muster.start(&format!(
            "leave --yes {} {}",
            Muster::ssh_flags(),
            self.host.arg()
        ));
        patiently("the leave ends", || leave.has_exited());
        leave.wait().exits(0);

        assert_eq!(self.cluster.node(&self.host.name), None);
        assert!(!self.host.has("/etc/kubernetes/kubelet.conf"));
        assert_eq!(self.host.sh("pidof kubelet || true"), "");
        assert_eq!(self.pod_process(), "");

        self.cluster
            .kubectl(&format!("delete deployment {}", self.host.name));
    }

    /// Returns the id of the pod's process on the host, or nothing if it does not run.
    pub(super) fn pod_process(&self) -> String {
        self.host
            .sh(&format!("pgrep -xf 'sleep {POD_SECONDS}' || true"))
    }

    fn wait_for_pod(&self) {
        let readiness = format!(
            "get pods -l app={} -o jsonpath={{..containerStatuses[0].ready}}",
            self.host.name
        );
        patiently("the pod runs", || {
            self.cluster.kubectl(&readiness).contains("true") && !self.pod_process().is_empty()
        });
    }

    fn reported_boot_id(&self) -> String {
        self.cluster.kubectl(&format!(
            "get node {} -o jsonpath={{.status.nodeInfo.bootID}}",
            self.host.name
        ))
    }
}

/// Returns the flags with which a bare host finds its packages and images.
pub(super) fn mirror_flags() -> String {
    let mirror = mirror();
    format!("--package-mirror {mirror} --registry-mirror registry.k8s.io={mirror}")
}

/// Polls until `condition` holds. It polls slowly, to leave the CPU to the host.
#[track_caller]
fn patiently(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < STEP_LIMIT,
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_secs(1) + started.elapsed() / 30);
    }
}
