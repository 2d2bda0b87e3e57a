//! Joining with keadm, embedded. With `MUSTER_KUBEEDGE_DIR`, those on `Cluster::edge` use the real
//! programs.

use crate::support::{Cluster, Host, Muster, Process, assert_has, keadm_release, sh};

#[test]
fn hosts_share_one_download_and_a_second_run_uploads_nothing() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let hosts = ["edge-1", "edge-2"].map(Host::edge);

    hosts[0].sh("echo another program >/usr/local/bin/keadm; chmod +x /usr/local/bin/keadm");
    let muster = Muster::on(&cluster);
    let directory = release.path().display();
    sh(&format!(
        "cd {directory}; mkdir v1.23.1; mv *keadm* v1.23.1"
    ));
    let serve =
        format!("exec python -u -m http.server --bind 127.0.0.1 --directory {directory} 0 >&2");
    let mirror = Process::start(&mut muster.shell(&serve)).wait_for_log("(http://");
    let url = mirror.stderr().split(['(', ')']).nth(1).unwrap().to_owned();
    let arguments = format!(
        "{} {} --keadm-from {url} --label shop=17 --cert-path /etc/edge-certs \
         --set modules.edged.tailoredKubeletConfig.maxPods=42",
        hosts[0].arg(),
        hosts[1].arg()
    );

    muster
        .join(&arguments)
        .exits(0)
        .stderr_has("uploading keadm v1.23.1");
    for host in &hosts {
        let labels = cluster.assert_joined(host)["metadata"]["labels"].take();
        assert_eq!(labels["shop"], "17");
        assert_eq!(labels["node-role.kubernetes.io/edge"], "");
        assert_has(
            &host.sh("cat /etc/kubeedge/config/edgecore.yaml"),
            "maxPods: 42",
        );
        assert!(host.has("/etc/edge-certs/server.key"));
        assert!(!host.has("/var/lib/muster/upload"));
        assert!(!host.has("/run/muster"));
    }
    assert_eq!(mirror.stderr().matches("GET /v1.23.1/keadm-").count(), 1);

    let before = hosts.each_ref().map(Host::fingerprint);
    let requests = mirror.stderr();
    assert!(!muster.join(&arguments).exits(0).stderr.contains("upload"));
    muster.join(&hosts[0].arg()).exits(0);
    assert_eq!(hosts.each_ref().map(Host::fingerprint), before);
    assert_eq!(mirror.stderr(), requests);
}

#[test]
fn exit_0_without_a_node_fails_with_the_journal_and_the_next_run_clears_it() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("no-node");
    host.sh("mv /dev/kmsg /dev/kmsg.away");
    let muster = Muster::on(&cluster);
    let arguments = format!("{} --keadm-from {}", host.arg(), release.path().display());

    let failure = muster
        .join(&format!("{arguments} --ready-timeout 8s"))
        .fails_with("node.never_registered");
    assert_has(&failure, "edgecore: ");
    assert_has(&failure, "/dev/kmsg");
    assert_eq!(host.sh("cat /var/lib/muster/status"), "0");

    host.sh("systemctl stop edgecore; mv /dev/kmsg.away /dev/kmsg");
    host.leave_upload_behind(&format!("{}/keadm-*.tar.gz", release.path().display()));
    let retry = muster.join(&arguments).exits(0);
    assert!(!host.has("/var/lib/muster/upload"));
    assert_has(&retry.stderr, "cleaning up an earlier attempt");
    assert!(
        !retry.stderr.contains("upload"),
        "the right keadm was there already"
    );
    cluster.assert_joined(&host);
}

#[test]
#[ignore = "slow"]
fn each_release_joins_and_leaves_with_its_own_commands() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    for (version, reset) in [
        ("v1.10.3", "reset --force"),
        ("v1.12.6", "reset --force --kube-config=/nonexistent"),
        ("v1.15.2", "reset --force --kube-config=/nonexistent"),
        ("v1.16.0", "reset --force --cloudcore-ipport=/nonexistent"),
        ("v1.18.0", "reset edge --force"),
        ("v1.20.0", "reset edge --force"),
    ] {
        let release = keadm_release(Some(version));
        let host = Host::new(&version.replace('.', "-"));
        let mut arguments = format!(
            "{} --keadm-version {version} --keadm-from {} --label a=1 --label b=2",
            host.arg(),
            release.path().display()
        );
        if version == "v1.10.3" {
            // Stands in for Docker, which that release needs.
            host.sh("ln -s /run/containerd/containerd.sock /var/run/docker.sock");
            arguments.push_str(" --cgroup-driver systemd");
        }
        Muster::on(&cluster).join(&arguments).exits(0);
        assert_eq!(cluster.assert_joined(&host)["metadata"]["labels"]["b"], "2");
        let stream = "import yaml; \
                      config = yaml.safe_load(open('/etc/kubeedge/config/edgecore.yaml')); \
                      print(config['modules']['edgeStream'])";
        assert_eq!(
            host.sh(&format!("python3 -c \"{stream}\"")),
            format!(
                "{{'enable': True, 'server': '{}:10004'}}",
                cluster.address()
            )
        );

        // With this, a bare reset would delete the cluster's kubeedge namespace.
        host.write("/root/.kube/config", "a kubeconfig");
        Muster::on(&cluster).leave(&host.name).exits(0);
        assert_eq!(
            host.sh(
                "tail -n 1 /var/log/keadm-stand-in.log | tr -d '\"[],' | sed 's/^[^ ]*keadm //'"
            ),
            reset
        );
        assert!(!host.has("/etc/kubeedge"));
        assert!(cluster.node(&host.name).is_none());
    }
}

#[test]
fn a_bad_archive_stops_the_join_before_the_host_is_touched() {
    needs_lab!();
    let cluster = Cluster::with_stand_in();
    let release = keadm_release(Some("v1.23.1"));
    let host = Host::new("untouched");
    let muster = Muster::on(&cluster);
    let before = host.fingerprint();
    let join = |more: &str| {
        muster.join(&format!(
            "{} --keadm-from {} {more}",
            host.arg(),
            release.path().display()
        ))
    };

    let failure = muster.join(&host.arg()).fails_with("cluster.method");
    assert_has(&failure, "--method");
    let failure = join("--keadm-version v1.22.0").fails_with("keadm.download");
    assert_has(&failure, "keadm-v1.22.0-linux-");

    sh(&format!(
        "for archive in {}/keadm-*.tar.gz; do echo more >>$archive; done",
        release.path().display()
    ));
    assert_has(&join("").fails_with("keadm.checksum"), "SHA-512");
    assert_eq!(host.fingerprint(), before);
}
