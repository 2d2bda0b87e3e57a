//! No reset deletes what Muster did not create.

use serde_json::json;

use super::{assert_says, run_pod};
use crate::support::{Cluster, Host, Muster, assert_has, eventually, keadm_release};

/// Files that `kubeadm reset` by itself deletes.
const OTHERS_FILES: [&str; 5] = [
    "/etc/kubernetes/manifests/balancer.yaml",
    "/etc/kubernetes/admin.conf",
    "/etc/kubernetes/pki/etcd/peer.key",
    "/var/lib/kubelet/config.json",
    "/var/lib/kubelet/seccomp/audit.json",
];

#[test]
fn a_crash_loop_is_named_and_neither_the_retry_nor_the_leave_deletes_other_files() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("lived-in");
    let muster = Muster::on(&cluster);
    host.sh("mkdir -p /srv/disk; rm -rf /var/lib/kubelet; ln -s /srv/disk /var/lib/kubelet");
    for file in OTHERS_FILES {
        host.write(file, "{}");
    }
    host.write("/var/lib/kubelet/config.yaml", "from the image");
    host.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--container-runtime=remote",
    );

    // kubeadm by itself would wait for four minutes, which is longer than a test waits.
    let run = muster.join(&host.arg()).exits(1);
    assert_says(
        &run,
        "warning",
        "host.data_loss",
        "config.yaml.before-muster",
    );
    let message = &run.json()["tasks"][0]["failure"]["message"];
    assert_has(
        message.as_str().unwrap(),
        "unknown flag: --container-runtime",
    );

    host.sh("rm /etc/default/kubelet");
    muster
        .join(&host.arg())
        .exits(0)
        .stderr_has("cleaning up an earlier attempt");
    run_pod(&cluster, &host);

    // A volume that is still in use, with a space in its path.
    host.write("/srv/volume/data", "precious");
    host.sh(
        "volume='/var/lib/kubelet/plugins/csi/my volume'; mkdir -p \"$volume\"
         mount --bind /srv/volume \"$volume\"; systemd-run --working-directory=\"$volume\" sleep 900",
    );
    host.sh("ctr -n k8s.io containers create lab.invalid/pause:stand-in handmade");
    muster.leave(&host.name).exits(0);

    assert_eq!(host.sh("ctr -n k8s.io containers ls -q"), "handmade");
    for file in OTHERS_FILES {
        assert_eq!(host.sh(&format!("cat {file}")), "{}");
    }
    assert_eq!(
        host.sh("cat /var/lib/kubelet/config.yaml.before-muster"),
        "from the image"
    );
    assert_eq!(host.sh("cat /srv/volume/data"), "precious");
    assert_eq!(host.sh("ctr -n k8s.io tasks ls -q; ls /var/lib/kubelet/pods /var/lib/kubelet/pki | grep -v : | xargs"), "");
    assert!(!host.has("/etc/kubernetes/kubelet.conf"));
}

#[test]
fn a_leave_ends_the_pods_of_a_host_with_no_cni_and_a_shared_kubelet_directory() {
    needs_lab!();
    let cluster = Cluster::main();
    let host = Host::new("shared-mount");
    let muster = Muster::on(&cluster);
    // Storage drivers ask for this mount. Each mount below it then appears twice.
    host.sh("mkdir -p /var/lib/kubelet; mount --make-shared /
         mount --bind /var/lib/kubelet /var/lib/kubelet; mount --make-shared /var/lib/kubelet");
    muster.join(&host.arg()).exits(0);

    // A drain does not evict a static pod, so it is still running at the reset.
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "resident"},
        "spec": {
            "volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}],
            "containers": [{
                "name": "c",
                "image": "lab.invalid/pause:stand-in",
                "volumeMounts": [{"name": "v", "mountPath": "/v"}],
            }],
        },
    });
    host.write("/etc/kubernetes/manifests/resident.json", &pod.to_string());
    let running_tasks = || host.sh("ctr -n k8s.io tasks ls -q").lines().count();
    eventually("the pod and its container run", || running_tasks() == 2);
    host.sh("rm -r /etc/cni/net.d/* /usr/lib/cni/*");

    muster.leave(&host.name).exits(0);

    assert_eq!(running_tasks(), 0);
    assert_eq!(host.sh("ls -A /var/lib/kubelet/pods"), "");
    host.sh("mountpoint -q /var/lib/kubelet");
}

#[test]
fn an_edge_nodes_other_files_are_deleted_only_with_consent() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("edge-lived-in");
    let muster = Muster::on(&cluster);
    host.write("/usr/local/bin/keadm", "someone's own");
    let from = format!("--keadm-from {}", release.path().display());
    muster.join(&format!("{} {from}", host.arg())).exits(0);
    assert_eq!(
        host.sh("cat /usr/local/bin/keadm.before-muster"),
        "someone's own"
    );
    muster.leave(&format!("{} --dry-run", host.name)).exits(0);

    let manifest = "/etc/kubeedge/manifests/broker.yaml";
    host.write(manifest, "{}");
    assert_has(
        &muster.leave(&host.name).fails_with("host.data_loss"),
        manifest,
    );
    assert!(host.has(manifest));
    cluster.assert_joined(&host);

    muster
        .leave(&format!("{} --waive host.data_loss", host.name))
        .exits(0);
    assert!(!host.has("/etc/kubeedge"));
}
