//! Credentials, and what is in deploy/.

mod chart;
mod compose;
mod confinement;
mod existing;
mod forged_tasks;
mod renewal;
mod sites;
mod websocket;

use crate::support::{Cluster, Deployment, Host, holder_of, lab_file, repository, serve, sh};

#[test]
fn the_systemd_units_join_a_host() {
    needs_deployment!();
    let cluster = Cluster::main();
    let deployment = Deployment::start();
    let server = Host::new("server");
    let host = Host::new("by-unit");
    let root = lab_file("hosts/server/root");
    let agent = deployment.enroll("--cluster prod --site prod");

    sh(&format!(
        "cp {} {root}/usr/local/bin/; cp {}/deploy/systemd/* {root}/etc/systemd/system/; \
         cd {root}/etc; mkdir -pm700 muster/agent
         cp {} muster/; cp {agent} muster/agent/muster.creds; cp {} {} {} muster/agent/",
        deployment.admin.program.display(),
        repository().display(),
        deployment.file("coordinator/coordinator.creds"),
        cluster.kubeconfig,
        lab_file("id"),
        lab_file("known_hosts"),
    ));
    let files = "/run/credentials/muster-agent.service/file_";
    server.write(
        "/etc/default/muster-agent",
        &format!(
            "MUSTER_FLAGS=--kubeconfig {files}admin.conf --identity {files}id \
             --known-hosts {files}known_hosts"
        ),
    );
    assert_eq!(
        server.sh("systemd-analyze verify /etc/systemd/system/muster-*.service 2>&1"),
        ""
    );

    server.sh("systemctl enable --now muster-coordinator muster-agent");
    deployment.wait_for_agents(2);
    deployment
        .operator()
        .run(&format!("join {}", host.arg()))
        .exits(0);
    cluster.assert_joined(&host);
    assert_eq!(
        server.sh("ps -o uid= -C muster | sort -u | grep -cvw 0"),
        "2",
        "each has a user of its own"
    );
}
