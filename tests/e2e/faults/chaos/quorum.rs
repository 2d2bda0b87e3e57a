//! What `doctor` says of a NATS cluster that loses a server to a full disk, and then its majority.

use super::fault::Role;
use super::nats_cluster::NatsCluster;
use crate::support::{Muster, eventually};

/// Submits a job, which writes to every stream.
fn submit(admin: &Muster) -> Option<i32> {
    admin.run("hostkeys a b c d e f g h --detach").status
}

#[test]
fn doctor_names_a_server_with_a_full_disk_and_a_cluster_with_no_leader() {
    needs_deployment!();
    let (nats, mut services) = NatsCluster::start();
    services.add(Role::Coordinator, "muster coordinator --replicas 3");
    services.supervise(&[]);
    let doctor = |admin: &Muster| admin.run("doctor").stdout;
    eventually("a job is accepted", || submit(&services.admin) == Some(0));
    assert!(!doctor(&services.admin).contains("no current copy"));

    nats.fill_store(1);
    eventually("the full server is named", || {
        submit(&services.admin);
        doctor(&services.admin).contains("no current copy on the NATS server s1")
    });
    eventually("the others still accept a job", || {
        submit(&services.admin) == Some(0)
    });

    services.kill(2);
    eventually("the store is found unavailable", || {
        doctor(&services.admin).contains("the store is unavailable")
    });

    nats.restart_until_healthy(&[2, 0], &mut services);
    eventually("a job is accepted again", || {
        submit(&services.admin) == Some(0)
    });
}
