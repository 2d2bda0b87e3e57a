//! Fixes for a join with keadm.

use super::user::User;
use crate::support::{Cluster, Host, keadm_release, lab};

#[test]
fn an_edge_join_is_led_to_each_flag_that_it_needs() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("fix-edge");
    let user = User::on(&cluster);
    let join = format!("join {}", host.arg());

    user.fails(&join, "cluster.method").names("--method");
    let join = format!("{join} --method keadm");

    user.pastes("mkdir empty");
    user.fails(&format!("{join} --keadm-from empty"), "keadm.download")
        .names("--keadm-from");
    let join = format!("{join} --keadm-from {}", release.path().display());

    user.fails(&format!("{join} --keadm-version v1.24.0"), "version.skew")
        .names("remove --keadm-version");
    let with_driver = format!("{join} --cgroup-driver cgroupfs");
    user.fails(&with_driver, "host.cgroup_driver")
        .names("remove --cgroup-driver");
    user.passes(&format!("{join} --dry-run"));

    // This namespace has only cloudcore's token, so nothing else can be read from the cluster.
    cluster.add_edge_namespace("fix-edge", &cluster.edge_token());
    let misspelled = format!("{join} --kubeedge-namespace fix-egde");
    user.fails(&misspelled, "cloudcore.absent")
        .names("--kubeedge-namespace");
    let join = format!("{join} --kubeedge-namespace fix-edge");

    user.fails(&join, "cloudcore.address").names("--cloudcore");
    let elsewhere = format!("{join} --cloudcore {}:10000", Cluster::edge().address());
    user.fails(&elsewhere, "cloudcore.version")
        .names("--keadm-version");
    let version = "--keadm-version v1.23.1";
    user.fails(&format!("{elsewhere} {version}"), "cloudcore.certificate")
        .names("--cloudcore");
    let join = format!("{join} --cloudcore {}:10000 {version}", cluster.address());

    // A pasted command must cope with any path, and with any working directory.
    user.pastes("mkdir \"Joe's images\"; echo cut short >\"Joe's images/extra one.tar\"");
    let join = format!("{join} --images-from \"Joe's images\"");
    let fix = user.fails(&join, "images.archive");
    let archive = user.path("Joe's images/extra one.tar");
    lab(&["image", &archive, "example.com/extra:1"]);
    user.pastes(&format!("cd /; {}", fix.command("sha256sum")));

    user.passes(&join);
    cluster.assert_joined(&host);
    assert!(host.sh("ctr -n k8s.io images ls -q").contains("extra:1"));

    // A process of that name stands in for a cloudcore on the same host.
    host.sh("cp /bin/sleep /root/cloudcore; systemd-run -p Type=exec /root/cloudcore 900");
    user.fails("leave --yes fix-edge", "node.control_plane")
        .names("stop edgecore manually and use --unreachable");
    host.sh("systemctl stop edgecore");
    cluster.mark_silent(&host.name);
    user.passes("leave --yes fix-edge --unreachable");
    assert_eq!(cluster.node(&host.name), None);
    assert!(host.has("/etc/kubeedge"));
}

/// The lab's cloudcore is a plain process, so its Deployment has a pod that never runs.
#[test]
fn the_command_for_a_silent_cloudcore_shows_why_its_pod_is_not_ready() {
    needs_lab!();
    let user = User::on(&Cluster::with_stand_in());

    let doctor = "doctor --method keadm --cloudcore 127.0.0.1:1 --cert-port 1";
    let fix = user.fails(doctor, "cloudcore.absent");
    user.pastes(&fix.command("kubectl"))
        .stdout_has("lab.invalid/no-such-node");
}
