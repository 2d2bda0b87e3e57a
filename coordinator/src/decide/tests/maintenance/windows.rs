//! Windows, with a clock that starts on Monday, 4 January 2027, at 12:00 UTC.

use muster_messages::call::Report;
use muster_messages::event::{Action, Step};
use muster_messages::failure::Code;

use super::cluster::Cluster;
use crate::decide::tests::fixtures::step;

/// Returns what a reboot of one node shows at each of these times, if it is still waiting before.
fn states_at(window: &str, zone: &str, times: &[&str]) -> String {
    let state_at = |time: &&str| {
        let mut cluster = Cluster::new();
        cluster.set_site("a", zone, Some(window));
        cluster.set_time(time);
        cluster.reboot("a1", "");
        cluster.settle()
    };
    times.iter().map(state_at).collect()
}

#[test]
fn a_node_starts_only_while_its_work_fits_a_window_that_crosses_midnight() {
    let times = [
        "2027-01-09T02:00+09:00",
        "2027-01-09T21:59+09:00",
        "2027-01-09T22:00+09:00",
        "2027-01-10T03:29+09:00",
        "2027-01-10T03:30+09:00",
        "2027-01-10T22:00+09:00",
    ];
    assert_eq!(states_at("Sat 22:00-04:00", "Asia/Tokyo", &times), "wwddww");
}

#[test]
fn a_skipped_hour_opens_late_and_a_repeated_one_opens_once() {
    let spring = ["2027-03-28T01:59+01:00", "2027-03-28T03:00+02:00"];
    assert_eq!(states_at("02:30-04:00", "Europe/Berlin", &spring), "wd");

    // Only 20 minutes of this window exist on that day.
    let shortened = ["2027-03-27T01:50+01:00", "2027-03-28T01:50+01:00"];
    assert_eq!(states_at("01:50-03:10", "Europe/Berlin", &shortened), "dw");

    let fall = ["2027-10-31T02:10+02:00", "2027-10-31T02:10+01:00"];
    assert_eq!(states_at("02:00-02:55", "Europe/Berlin", &fall), "dw");
}

#[test]
fn every_node_prepares_at_once_and_then_waits_for_its_own_sites_night_with_no_lease() {
    let mut cluster = Cluster::new();
    cluster.set_site("a", "America/New_York", None);
    cluster.set_site("b", "Asia/Tokyo", None);
    cluster.reboot("a1 a2 b1 b2", "rollout: {canary: 1, window: '01:00-05:00'}");
    let leases = |cluster: &Cluster| [0, 1, 2, 3].map(|index| cluster.party((0, index)).lease());
    let first_leases = leases(&cluster);

    assert_eq!(cluster.settle(), "wwww");
    for (index, lease) in first_leases.iter().enumerate() {
        let party = cluster.party((0, index));
        assert!(party.task.turn.is_prepared && !party.holds(lease));
        assert_eq!(party.task.status.attempt, 1);
    }
    assert_eq!(
        cluster.task((0, 2)).status.message,
        "waiting for the window that opens Tue 2027-01-05 01:00 Asia/Tokyo"
    );

    cluster.set_time("2027-01-05T01:00+09:00");
    assert_eq!(cluster.settle(), "wwdp");
    cluster.act((0, 2));

    // The node that has begun goes on, and the next one waits for another night.
    cluster.set_time("2027-01-05T04:45+09:00");
    assert_eq!(cluster.settle(), "wwrw");
    cluster.succeed((0, 2));
    cluster.set_time("2027-01-05T01:00-05:00");
    assert_eq!(cluster.settle(), "dpsw");
}

#[test]
fn waiting_for_a_window_uses_up_no_timeout_but_a_deadline_holds() {
    let mut cluster = Cluster::new();
    cluster.reboot("a1", "rollout: {window: 'Sat 01:00-05:00'}");
    cluster.reboot("b1", "timeout: 4h, rollout: {window: 'Sat 01:00-05:00'}");
    cluster.reboot(
        "c1",
        "rollout: {window: 'Sat 01:00-05:00', deadline: '2027-01-08T00:00Z'}",
    );
    cluster.offline = "b";
    assert_eq!(cluster.settle(), "w w w");

    cluster.set_time("2027-01-09T01:00Z");
    assert_eq!(cluster.settle(), "d w e");

    // Each Saturday counts until the last time at which a node could start.
    cluster.set_time("2027-01-16T01:29Z");
    assert_eq!(cluster.settle(), "d w e");
    cluster.wait(60);
    assert_eq!(cluster.settle(), "d e e");
}

#[test]
fn a_node_that_is_being_changed_at_the_deadline_gets_the_time_to_finish() {
    let mut cluster = Cluster::rebooting("a1 a2 b1 c1", "timeout: 10m");
    assert_eq!(cluster.settle(), "dpdd");
    cluster.act((0, 0));
    cluster.act((0, 2));

    cluster.set_time("2027-01-04T12:39Z");
    assert_eq!(cluster.settle(), "reru");
    cluster.succeed((0, 0));
    cluster.set_time("2027-01-04T12:41Z");
    assert_eq!(cluster.settle(), "seuu");
}

#[test]
fn a_changed_window_applies_to_a_job_that_waits_and_gives_it_time() {
    let mut cluster = Cluster::new();
    cluster.set_site("a", "UTC", Some("Sat 01:00-05:00"));
    cluster.reboot("a1", "timeout: 1h");
    assert_eq!(cluster.settle(), "w");

    cluster.set_time("2027-01-08T12:00Z");
    cluster.set_site("a", "UTC", Some("Thu 01:00-05:00"));
    cluster.set_time("2027-01-13T12:00Z");
    assert_eq!(cluster.settle(), "w");
    cluster.set_time("2027-01-14T01:00Z");
    assert_eq!(cluster.settle(), "d");
}

#[test]
fn only_the_maintenance_kinds_keep_to_a_stored_window_unless_a_job_says() {
    let mut cluster = Cluster::new();
    cluster.set_site("a", "UTC", Some("Sat 01:00-05:00"));
    cluster.reboot("a1", "");
    cluster.reboot("a2", "rollout: {window: always}");
    cluster.reboot("a3 a4", "dryRun: true");
    cluster.submit("a5", "kind: Leave");
    cluster.submit("a6 b1", "kind: Leave, rollout: {window: site}");

    // A running task that has reported no step is at the step `check`.
    assert_eq!(cluster.settle(), "w d cc c wc");
}

#[test]
fn a_released_kind_finishes_what_it_has_changed_after_its_window_has_closed() {
    let mut cluster = Cluster::new();
    cluster.submit("a1 a2", "kind: Leave, rollout: {window: '11:00-13:00'}");
    assert_eq!(cluster.settle(), "cp");
    cluster.report((0, 0), step(Step::Drain));

    cluster.set_time("2027-01-04T13:00Z");
    cluster.report((0, 0), Report::Release("stopped".to_owned()));
    assert_eq!(cluster.settle(), "cw");
}

#[test]
fn a_drain_that_was_interrupted_is_not_taken_up_after_the_window_has_closed() {
    let mut cluster = Cluster::rebooting("a1 b1", "rollout: {window: '11:00-13:00'}");
    assert_eq!(cluster.settle(), "dd");
    cluster.act((0, 1));

    cluster.set_time("2027-01-04T13:00Z");
    for index in [0, 1] {
        cluster.report((0, index), Report::Release("stopped".to_owned()));
    }
    assert_eq!(cluster.settle(), "wr");
    assert_eq!(cluster.cordoned(), "b1");
}

#[test]
fn a_stored_window_that_is_too_short_fails_only_its_own_site() {
    let mut cluster = Cluster::new();
    cluster.set_site("a", "UTC", Some("Sat 01:00-01:30"));
    cluster.reboot("a1 b1", "rollout: {maxFailures: 0}");
    cluster.reboot("a1 b1", "dryRun: true");
    assert_eq!(cluster.settle(), "fd fc");
    assert_eq!(
        cluster.task((0, 0)).failure_code(),
        Some(&Code::SITE_WINDOW)
    );

    cluster.set_site("a", "UTC", Some("Sat 01:00-01:31"));
    cluster.steer(0, Action::Retry);
    assert_eq!(cluster.settle(), "wd fc");
}
