//! No cordon stays on a healthy node, however its task stops.

use muster_messages::call::Report;
use muster_messages::event::Action;

use super::cluster::Cluster;

/// Returns a cluster in which `a1` is being drained, and `b1` is being rebooted.
fn at_work(fields: &str) -> Cluster {
    let mut cluster = Cluster::rebooting("a1 b1", fields);
    assert_eq!(cluster.settle(), "dd");
    cluster.act((0, 1));
    cluster
}

#[test]
fn a_cancel_stops_a_drain_and_lets_a_change_finish() {
    let mut cluster = at_work("");
    cluster.steer(0, Action::Cancel);
    assert_eq!(cluster.settle(), "cr");
    assert_eq!(cluster.cordoned(), "b1");

    cluster.succeed((0, 1));
    assert_eq!(cluster.settle(), "cs");
}

#[test]
fn no_change_begins_after_a_cancel() {
    let mut cluster = at_work("");
    cluster.steer(0, Action::Cancel);
    cluster.act((0, 0));
    assert!(cluster.task((0, 0)).has_ended());
}

#[test]
fn a_cordon_that_arrives_after_its_task_has_ended_is_lifted_too() {
    let mut cluster = at_work("");
    cluster.steer(0, Action::Cancel);
    cluster.settle();
    cluster
        .cordons
        .insert("a1".to_owned(), cluster.jobs[0].id.clone());

    cluster.wait(60);
    cluster.settle();
    assert_eq!(cluster.cordoned(), "b1");
    assert_eq!(cluster.permits.0.len(), 1);
}

#[test]
fn after_an_expiry_a_changed_node_is_uncordoned_once_its_ready_condition_can_be_trusted() {
    let mut cluster = at_work("timeout: 1m");
    cluster.wait(75 + 30 * 60);
    assert_eq!(cluster.settle(), "uu");
    assert_eq!(cluster.cordoned(), "b1");

    cluster.not_ready.insert("b1");
    cluster.wait(3600);
    cluster.settle();
    assert_eq!(cluster.cordoned(), "b1");

    cluster.not_ready.clear();
    cluster.settle();
    assert_eq!(cluster.cordoned(), "");
    assert_eq!(cluster.permits.0, []);
}

#[test]
fn the_nodes_of_sites_that_never_return_are_uncordoned_while_the_job_waits() {
    let mut cluster = at_work("");
    cluster.offline = "ab";
    cluster.wait(30);
    assert_eq!(cluster.settle(), "ww");
    assert_eq!(cluster.cordoned(), "b1");

    cluster.wait(60);
    assert_eq!(cluster.settle(), "ww");
    assert_eq!(cluster.cordoned(), "");

    cluster.steer(0, Action::Cancel);
    assert_eq!(cluster.settle(), "cc");
    assert_eq!(cluster.permits.0, []);
}

#[test]
fn the_healthy_node_of_an_interrupted_command_blocks_no_other_job() {
    let mut cluster = Cluster::rebooting("a1", "");
    assert_eq!(cluster.settle(), "d");
    cluster.report((0, 0), Report::Release("stopped".to_owned()));
    cluster.is_interrupted = true;
    cluster.review_permits();
    assert_eq!(cluster.cordoned(), "");

    // The new job is the first to ask, and the resumed one must then wait for it.
    cluster.is_interrupted = false;
    cluster.reboot("a2", "");
    for (index, input) in cluster.due(1) {
        cluster.apply((1, index), &input);
    }
    cluster.start_if_queued((1, 0));
    assert_eq!(cluster.settle(), "w d");
}

#[test]
fn a_node_that_was_only_draining_in_a_backup_keeps_its_cordon_until_it_is_ready() {
    let mut cluster = at_work("");
    cluster.not_ready.insert("a1");
    for task in &mut cluster.tasks[0] {
        let saved = (**task).clone();
        *task = saved
            .restored(&cluster.jobs[0], cluster.now, cluster.now)
            .into();
    }

    cluster.wait(61);
    assert_eq!(cluster.settle(), "uu");
    assert_eq!(cluster.cordoned(), "a1");

    cluster.not_ready.clear();
    cluster.settle();
    assert_eq!(cluster.cordoned(), "");
    assert!(cluster.permits.0.is_empty());
}
