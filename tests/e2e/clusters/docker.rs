//! A Docker-based workload cluster, on a real engine.
//!
//! The lab has a loopback of its own, so a relay there stands in for the port that the engine has
//! published.

use super::management::{ApiVersion, Crds, Management};
use crate::support::{Cluster, Muster, Process, assert_has, lab_file, output_of, sh, skip};

/// The name of a test's containers and image, which are removed when this is dropped.
struct Containers(String);

impl Drop for Containers {
    fn drop(&mut self) {
        sh(&format!(
            "docker rm -f {0}-lb {0}-worker || true; docker rmi {0}:x || true",
            self.0
        ));
    }
}

#[test]
fn the_endpoint_is_the_published_port_and_logs_come_from_the_containers() {
    needs_lab!();
    use_a_docker_based_cluster(Crds::Minimal);
}

#[test]
fn a_docker_based_cluster_works_with_the_published_crds() {
    needs_lab!();
    use_a_docker_based_cluster(Crds::Published);
}

fn use_a_docker_based_cluster(crds: Crds) {
    if !Muster::new().succeeds("docker info") {
        return skip("it needs a Docker engine");
    }
    let Some(management) = Management::start("dockered", ApiVersion::V1Beta1, crds) else {
        return;
    };
    let muster = Muster::on(&management.cluster).with("MUSTER_LAB", &lab_file(""));
    let containers = Containers(format!(
        "muster-test-{}",
        sh("od -An -N6 -tx1 /dev/urandom | tr -d ' '")
    ));
    let name = &containers.0;
    let workload = Cluster::main().kubeconfig;
    let port = output_of(&mut muster.shell(&format!(
        "set -e; exec 3>&1 >&2; lab image image.tar {name}:x; docker load -qi image.tar
        docker run -d --name {name}-lb -p 127.0.0.1::6443 {name}:x sh -c 'echo balancing >&2; \
          sleep 600'
        docker run -d --name {name}-worker {name}:x sleep 600
        docker exec {name}-worker sh -c 'mkdir -p /var/log/pods/p; \
          echo from-a-pod >/var/log/pods/p/0.log'
        sed s/10.77.0.1:6443/10.96.0.1:6443/ {workload} >unroutable
        docker port {name}-lb 6443 | cut -d: -f2 >&3"
    )));
    let _relay = Process::start(&mut muster.shell(&format!(
        "exec socat TCP-LISTEN:{port},bind=127.0.0.1,fork TCP:10.77.0.1:6443"
    )));
    management.add_workload(name, "DockerCluster", &muster.path("unroutable"));
    management.add_machine(name, "worker", "172.18.0.9");

    let run = muster.run(&format!("clusters --workload shops/{name} -o json"));
    let status = &run.exits(0).json()[0];
    assert_eq!(status["healthy"], true, "{status}");
    assert_has(
        status["server"].as_str().unwrap(),
        &format!("127.0.0.1:{port}"),
    );

    muster
        .run(&format!("logs --workload shops/{name} --out out"))
        .exits(0);
    let file = |name: &str| muster.read(&format!("out/{name}"));
    assert_eq!(file("machines/worker/pods/p/0.log"), "from-a-pod\n");
    assert_has(&file(&format!("infrastructure/{name}-lb.log")), "balancing");
}
