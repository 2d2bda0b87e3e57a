//! What a site agent does for its hosts: pinning their keys, and downloading artifacts.

use crate::support::{Cluster, Fleet, Host, assert_has, lab_file, mirror, sh};

#[test]
fn a_pinned_key_lets_a_job_in_and_another_key_is_refused_until_it_is_replaced() {
    needs_lab!();
    let fleet = Fleet::start();
    let host = Host::light("scanned");
    let _agent = fleet.agent(&format!(
        "--role site --site default --site twin --identity {}",
        lab_file("id")
    ));
    let run = |command: &str| {
        fleet
            .user()
            .run(&format!("{command} root@{} -o json", host.address))
    };
    run("hostkeys --dry-run").exits(0);
    run("logs --out out").fails_with("ssh.host_key_unknown");

    let key = run("hostkeys").exits(0).json()["tasks"][0]["hostKey"].take();
    assert_eq!(
        key,
        host.sh("cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub")
    );
    run("logs --out out").exits(0);
    run("logs --out out --site twin").fails_with("ssh.host_key_unknown");

    host.sh("cd /etc/ssh; rm ssh_host_ed25519_key*; \
         ssh-keygen -qt ed25519 -N '' -f ssh_host_ed25519_key");
    host.reboot();
    let failure = run("logs --out out --accept-new-host-keys").fails_with("ssh.host_key_mismatch");
    assert_has(&failure, "--replace");
    run("hostkeys").fails_with("ssh.host_key_mismatch");

    let _cluster_agent = fleet.cluster_agent(&Cluster::main(), "default");
    let leave = format!(
        "leave -y -o json --accept-new-host-keys scanned=root@{}",
        host.address
    );
    fleet.user().run(&leave).fails_with("ssh.host_key_mismatch");
    run("hostkeys --replace").exits(0);
    run("logs --out out").exits(0);
}

#[test]
fn an_image_comes_once_for_the_site_and_goes_on_from_what_had_arrived() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let hosts = ["supplied-1", "supplied-2"].map(Host::new);
    let url = format!("{}/supplies", mirror());
    let directory = lab_file("mirror/supplies");

    sh(&format!(
        "mkdir {directory}; cd {directory}; lab image extra.tar example.com/extra:1; \
         sha256sum extra.tar >SHA256SUMS"
    ));
    let _cluster_agent = fleet.agent(&format!(
        "--role cluster --cluster prod --kubeconfig {} --images-from {url}",
        cluster.kubeconfig
    ));
    let (_site, machine) = fleet.site_agent("prod", &format!("--images-from {url}-not-reached"));
    sh(&format!(
        "copy={}/$(printf %s $(dpkg --print-architecture) | sha256sum | cut -c -16); \
         mkdir -p $copy; cd {directory}
        head -c 300000 extra.tar >$copy/$(cut -c -64 SHA256SUMS)",
        machine.path("state/cache/images")
    ));

    let progress = fleet
        .user()
        .run(&format!("join {} {}", hosts[0].arg(), hosts[1].arg()))
        .exits(0)
        .stderr;
    assert_eq!(
        progress.matches("through the cluster agent").count(),
        1,
        "{progress}"
    );
    assert_has(&progress, "from byte 300000");
    for host in &hosts {
        assert_has(
            &host.sh("ctr -n k8s.io images ls -q"),
            "example.com/extra:1",
        );
    }
}
