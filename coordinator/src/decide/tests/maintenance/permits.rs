//! Which nodes are out of service together, and in which order.

use muster_messages::call::Report;
use muster_messages::event::Action;
use muster_messages::failure::Code;

use super::cluster::Cluster;

#[test]
fn one_node_of_a_site_is_out_at_a_time_across_jobs_unless_a_job_allows_more() {
    let mut cluster = Cluster::rebooting("a1 a2 b1", "");
    cluster.reboot("a3 c1", "");
    assert_eq!(cluster.settle(), "dpd wd");
    assert!(cluster.task((1, 0)).status.message.contains("the job j0"));

    cluster.reboot("a4 a5", "rollout: {siteConcurrency: 2}");
    assert_eq!(cluster.settle(), "dwd wd dw");
}

#[test]
fn the_cap_counts_the_nodes_of_every_job() {
    let mut cluster = Cluster::rebooting("a1 b1 c1 d1 e1 f1 g1 h1 i1 j1 k1", "");
    assert_eq!(cluster.settle(), "ddddddddddp");

    cluster.reboot("x1 y1", "maxUnavailable: 11");
    assert_eq!(cluster.settle(), "ddddddddddw dw");
    cluster.succeed((0, 0));
    assert_eq!(cluster.settle(), "sdddddddddw dd");
}

#[test]
fn the_agents_host_goes_last_and_alone_even_if_the_job_allows_more() {
    let mut cluster = Cluster::rebooting("a0 a1 a2", "rollout: {siteConcurrency: 3}");
    assert_eq!(cluster.settle(), "pdd");
    cluster.succeed((0, 1));
    cluster.fail((0, 2));
    // The failed node counts until its Ready condition can be trusted.
    assert_eq!(cluster.settle(), "psf");
    cluster.wait(60);
    assert_eq!(cluster.settle(), "dsf");

    cluster.reboot("a3", "rollout: {siteConcurrency: 3}");
    assert_eq!(cluster.settle(), "dsf w");
}

#[test]
fn the_canary_is_a_node_that_changes_and_runs_no_agent_if_there_is_one() {
    let mut cluster = Cluster::rebooting("a0 b1 c1 d1", "rollout: {canary: 1}");
    cluster.needs_nothing.insert("b1");
    assert_eq!(cluster.settle(), "psdp");
    cluster.act((0, 2));
    cluster.succeed((0, 2));
    assert_eq!(cluster.settle(), "dssd");

    assert_eq!(
        Cluster::rebooting("a0 b0", "rollout: {canary: 1}").settle(),
        "dp"
    );
}

#[test]
fn a_failed_canary_pauses_the_nodes_that_have_prepared() {
    let mut cluster = Cluster::rebooting("a1 a2 b1", "rollout: {canary: 1}");
    assert_eq!(cluster.settle(), "dpp");
    cluster.fail((0, 0));
    assert_eq!(cluster.settle(), "fpp");
    assert!(cluster.jobs[0].pause().is_some());

    cluster.steer(0, Action::Retry);
    assert_eq!(cluster.settle(), "dpp");
    cluster.act((0, 0));
    cluster.succeed((0, 0));
    cluster.steer(0, Action::Resume);
    assert_eq!(cluster.settle(), "sdd");
}

#[test]
fn a_site_that_goes_offline_keeps_its_permit_and_its_task_goes_on_with_the_same_run() {
    let mut cluster = Cluster::rebooting("a0", "maxUnavailable: 1");
    assert_eq!(cluster.settle(), "d");
    cluster.act((0, 0));
    let run = cluster.jobs[0].run_id(cluster.task((0, 0)));

    cluster.reboot("b1", "maxUnavailable: 1");
    cluster.offline = "a";
    cluster.report((0, 0), Report::Release("stopped".to_owned()));
    cluster.steer(0, Action::Pause);
    cluster.wait(600);
    assert_eq!(cluster.settle(), "w w");

    cluster.offline = "";
    assert_eq!(cluster.settle(), "r w");
    assert_eq!(cluster.jobs[0].run_id(cluster.task((0, 0))), run);
}

#[test]
fn a_node_that_is_left_unavailable_stops_its_site_until_it_is_repaired() {
    let mut cluster = Cluster::rebooting("a1 a2 b1 b2", "rollout: {maxFailures: 2}");
    assert_eq!(cluster.settle(), "dpdp");
    cluster.not_ready.insert("a1");
    cluster.fail((0, 0));
    cluster.fail((0, 2));
    assert_eq!(cluster.settle(), "fffp");
    cluster.wait(60);
    assert_eq!(cluster.settle(), "fffd");
    assert_eq!(
        cluster.task((0, 1)).failure_code(),
        Some(&Code::TASK_BLOCKED)
    );

    // A job may work on the broken node itself, and its other nodes wait for that.
    cluster.reboot("a3", "");
    cluster.reboot("a4 a1", "");
    assert_eq!(cluster.settle(), "fffd w pd");
    cluster.succeed((2, 1));
    assert_eq!(cluster.settle(), "fffd d ws");
}
