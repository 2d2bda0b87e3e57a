//! Two jobs never work on one node at once.

use muster_messages::call::{AttemptStatus, CallBody, Intent};
use rustix::process::Signal;
use serde_json::json;

use crate::support::scripted::{ScriptedAgent, ScriptedTask, machine};
use crate::support::{Api, Fleet, assert_has};

const JOIN: &str = "{apiVersion: muster/v1, kind: Join, hosts: [{name: till-1, address: a}]}";
const LEAVE: &str = "{apiVersion: muster/v1, kind: Leave, nodes: [{name: till-1, address: a}]}";

/// A service in which a first job holds the lease of `till-1`.
struct Held {
    job: String,
    task: ScriptedTask,
    api: Api,
    site: ScriptedAgent,
    _cluster: ScriptedAgent,
    fleet: Fleet,
}

impl Held {
    fn by(job: &str) -> Self {
        let fleet = Fleet::start();
        let api = fleet.api();
        let cluster = ScriptedAgent::cluster("default").start(&fleet);
        let site = ScriptedAgent::site("default").start(&fleet);

        let job = api.submit(job);
        let task = site.next_task();
        task.claim();
        Self {
            job,
            task,
            api,
            site,
            _cluster: cluster,
            fleet,
        }
    }

    /// Submits a job whose claim must be put off, and returns its id.
    #[track_caller]
    fn submit_and_see_it_wait(&self, job: &str) -> String {
        let job = self.api.submit(job);
        assert!(!self.site.next_task().try_claim().standing.is_live());

        let waiting = self.api.wait_for_task(&job, 0, "waiting");
        assert_has(waiting["message"].as_str().unwrap(), &self.job);
        job
    }

    /// Asserts that `job` now gets the lease, and that waiting has cost it no attempt.
    #[track_caller]
    fn assert_goes_on(site: &ScriptedAgent, job: &str) {
        let task = site.next_task();
        assert_eq!(task.task.attempt.task.job.to_string(), job);
        assert_eq!(task.task.attempt.number, 1);
        task.claim();
    }
}

#[test]
fn a_join_waits_until_the_leave_of_its_node_has_ended() {
    let held = Held::by(LEAVE);
    let join = held.submit_and_see_it_wait(JOIN);

    assert_eq!(held.task.succeed(), AttemptStatus::Succeeded);
    drop(held.task);
    Held::assert_goes_on(&held.site, &join);
}

#[test]
fn a_leave_during_a_join_fails_and_names_the_join() {
    let held = Held::by(JOIN);
    let leave = held.api.submit(LEAVE);
    held.site.next_task().try_claim();

    let failure = &held.api.wait_for_end(&leave)["tasks"][0]["failure"];
    assert_eq!(failure["code"], "node.busy");
    assert_has(failure["message"].as_str().unwrap(), &held.job);
    assert_eq!(held.task.renew(), AttemptStatus::Working);
}

#[test]
fn a_lease_outlasts_its_coordinator_and_ends_when_its_job_is_canceled() {
    let mut held = Held::by(LEAVE);
    held.fleet.coordinator.take().unwrap().signal(Signal::KILL);
    held.fleet.coordinator = Some(held.fleet.start_coordinator());
    let second = held.submit_and_see_it_wait(LEAVE);

    held.api.expect_ok("cancel", json!({"job": held.job}));
    drop(held.task);
    Held::assert_goes_on(&held.site, &second);
}

#[test]
fn another_node_and_a_dry_run_need_not_wait() {
    let held = Held::by(LEAVE);

    for job in [
        LEAVE.replace("till-1", "till-2"),
        LEAVE.replace("kind: Leave", "kind: Leave, dryRun: true"),
    ] {
        let job = held.api.submit(job);
        Held::assert_goes_on(&held.site, &job);
    }
}

#[test]
fn a_join_with_no_name_waits_as_soon_as_it_has_identified_its_host() {
    let held = Held::by(LEAVE);
    let job = held.api.submit(JOIN.replace("name: till-1, ", ""));
    let join = held.site.next_task();
    join.claim();

    let answer = join.call(CallBody::Vet(Box::new(machine("till-1")), Intent::Join));

    assert!(!answer.standing.is_live());
    held.api.wait_for_task(&job, 0, "waiting");
}
