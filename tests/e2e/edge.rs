//! An edge node that works: images without a registry, and a tunnel for logs and stats.

use crate::support::{
    Cluster, Host, Muster, assert_has, eventually, keadm_release, output_of, sh, skip,
};

#[test]
fn a_host_with_no_images_gets_them_once_and_its_tunnel_is_on() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::new("air-gapped");

    host.sh("ctr -n k8s.io images rm --sync $(ctr -n k8s.io images ls -q)");
    let muster = Muster::on(&cluster);
    let directory = release.path().display();
    sh(&format!(
        "cd {directory}; cpu=$(dpkg --print-architecture); mkdir $cpu mips; \
         echo junk >mips/other.tar
         lab edge-image $cpu/edge.tar; gzip -1 $cpu/edge.tar; (cd $cpu; \
           sha512sum edge.tar.gz >SHA512SUMS); lab pause-image pause.tar"
    ));
    let join = || {
        muster.join(&format!(
            "{} --keadm-from {directory} --images-from {directory}",
            host.arg()
        ))
    };

    let failure = join().fails_with("images.archive");
    assert_has(&failure, "pause.tar can't be used: it has no checksum file");
    sh(&format!(
        "cd {directory}; sha256sum <$(ls keadm-*.gz) >pause.tar.sha256"
    ));
    assert_has(&join().fails_with("images.archive"), "does not match");

    sh(&format!(
        "cd {directory}; sha256sum pause.tar >pause.tar.sha256"
    ));
    let first = join().exits(0).stderr;
    assert_has(&first, "uploading pause.tar");
    assert_has(&first, "uploading edge.tar.gz");
    cluster.assert_joined(&host);
    assert_has(
        &host.sh("ctr -n k8s.io images ls -q"),
        "installation-package:v1.23.1",
    );
    assert_has(
        &host.sh("sed -n '/edgeStream:/,/enable:/p' /etc/kubeedge/config/edgecore.yaml"),
        "enable: true",
    );

    // Only the real cloudcore has a tunnel. With no iptables manager in the lab, it is asked as the
    // API server would be.
    if std::env::var_os("MUSTER_KUBEEDGE_DIR").is_some() {
        let pki = "$MUSTER_LAB/clusters/edge/pki/apiserver-kubelet-client";
        let cloud = cluster.address();
        let node = &host.address;
        let stats = format!(
            "curl -sk -m 5 --cert {pki}.crt \
             --key {pki}.key -H 'Host: {node}:10351' https://{cloud}:10003/stats/summary || true"
        );
        eventually("stats come through the tunnel", || {
            output_of(std::process::Command::new("bash").args(["-c", &stats]))
                .contains("\"air-gapped\"")
        });
    } else {
        skip("its check of the tunnel needs the real KubeEdge in MUSTER_KUBEEDGE_DIR");
    }

    muster.leave(&host.name).exits(0);
    host.sh("rm /usr/local/bin/keadm");
    host.leave_upload_behind(&format!("{directory}/pause.tar"));
    let second = join().exits(0).stderr;
    assert!(!host.has("/var/lib/muster/upload"));
    assert_has(&second, "uploading keadm");
    assert!(!second.contains(".tar"), "{second}");
    cluster.assert_joined(&host);
}
