//! A store that is lost or restored, a coordinator that is frozen, and clocks that are wrong.

use std::time::Duration;

use muster_messages::call::AttemptStatus;
use muster_messages::subject::EVENT_STREAM;
use rustix::process::Signal;
use serde_json::json;

use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, Muster, assert_has, eventually, wait_for};

pub(super) const SCAN: &str = "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: a}]}";

/// Waits until the coordinator has reloaded this many times, and is ready.
pub(super) fn wait_for_reloads(fleet: &Fleet, count: usize) {
    let coordinator = fleet.coordinator.as_ref().unwrap();
    eventually("the coordinator has reloaded", || {
        coordinator
            .stderr()
            .matches("reloading from the store")
            .count()
            == count
            && coordinator.is_ready()
    });
}

#[test]
fn a_coordinator_forgets_the_jobs_of_a_store_that_is_lost_and_serves_new_ones() {
    let mut fleet = Fleet::start();
    let _site = fleet.agent("--role site --site default --allow 192.0.2.0/24");
    fleet
        .api()
        .submit(SCAN.replace("address: a", "address: a, site: offline"));

    fleet.restart_server_after("rm -r jetstream");
    wait_for_reloads(&fleet, 1);

    let api = fleet.api();
    assert_eq!(api.list("jobs").len(), 0);
    fleet
        .user()
        .run("doctor")
        .stdout_has("the store was lost at");
    // The agent refuses this address, so it has to take the task to end it.
    let job = api.submit(SCAN.replace("address: a", "address: 127.0.0.1"));
    assert_eq!(api.wait_for_end(&job)["tasks"][0]["state"], "failed");
}

#[test]
fn a_job_that_was_canceled_after_a_copy_of_the_store_was_made_comes_back_paused() {
    let mut fleet = Fleet::start();
    let job = fleet.api().submit(SCAN);
    fleet.api().wait_for_task(&job, 0, "waiting");
    fleet.restart_server_after("cp -r jetstream copy");
    eventually("the coordinator is back", || {
        fleet.user().succeeds("muster jobs")
    });
    fleet.user().run(&format!("cancel {job}")).exits(0);
    fleet.api().wait_for_end(&job);
    wait_for_reloads(&fleet, 0);

    fleet.restart_server_after("rm -r jetstream && mv copy jetstream");
    wait_for_reloads(&fleet, 1);

    let site = ScriptedAgent::site("default").start(&fleet);
    let status = fleet.api().wait_for_task(&job, 0, "pending");
    assert_has(
        &fleet.api().status(&job)["paused"].to_string(),
        "gone back to an earlier state",
    );
    assert!(!site.has_task(), "{status}");
    fleet
        .user()
        .run("doctor")
        .stdout_has("went back to an earlier state");
    fleet.user().run(&format!("cancel {job}")).exits(0);
}

#[test]
fn a_coordinator_is_not_ready_while_nats_runs_without_jetstream() {
    let mut fleet = Fleet::start();
    fleet.restart_server_after("cp nats.conf whole.conf && sed -i /jetstream/d nats.conf");
    let report = wait_for("doctor reports that the store is unavailable", || {
        let run = fleet.user().run("doctor");
        run.stdout
            .contains("the store is unavailable")
            .then_some(run)
    });
    report.exits(1);
    let coordinator = fleet.coordinator.as_ref().unwrap();
    eventually("the coordinator has noticed", || {
        coordinator.stderr().contains("the store is unavailable")
    });
    assert!(!coordinator.is_ready());

    fleet.restart_server_after("cp whole.conf nats.conf");
    wait_for_reloads(&fleet, 0);
}

#[test]
fn a_suspended_embedded_command_does_not_block_the_others() {
    let user = Muster::new();
    let suspended = user.start("up --role site").wait_for_log("ready");
    suspended.send(Signal::STOP);

    for _ in 0..8 {
        user.run("jobs").exits(0);
    }
    suspended.send(Signal::CONT);
    eventually("it has reconnected", || suspended.is_ready());
}

#[test]
fn an_agent_whose_clock_is_past_the_deadline_is_named_and_still_runs_longer_jobs() {
    let fleet = Fleet::start();
    let flags = "--role site --site default --allow 192.0.2.0/24";
    let fast = fleet.agent_on(fleet.user().with_clock_ahead(7200), flags);
    let user = fleet.user();
    let api = fleet.api();
    let scan = |timeout| {
        let hosts = [json!({"address": "127.0.0.1"})];
        api.submit(json!({"apiVersion": "muster/v1", "kind": "HostKeys", "timeout": timeout, "hosts": hosts}))
    };

    let short = scan("1h");
    api.wait_for_task(&short, 0, "waiting");
    for command in ["agents", "doctor", &format!("jobs {short}")] {
        eventually(&format!("`muster {command}` names the clock"), || {
            user.run(command)
                .text()
                .contains("ahead of the coordinator's")
        });
    }
    assert_has(&user.run("doctor -o json").stdout, "service.clock");
    assert_eq!(api.wait_for_end(&scan("3h"))["tasks"][0]["state"], "failed");

    fast.0.signal(Signal::TERM);
    let _right = fleet.agent(flags);
    assert_eq!(api.wait_for_end(&short)["tasks"][0]["state"], "failed");
}

#[test]
fn coordinators_whose_clocks_differ_do_not_end_each_others_claims() {
    let fleet = Fleet::start();
    let state = fleet.admin.path("state");
    let _others = [45, -45].map(|seconds| {
        let machine = fleet
            .user()
            .with("MUSTER_STATE_DIR", &state)
            .with_clock_ahead(seconds);
        (machine.start("coordinator").wait_for_log("ready"), machine)
    });
    let site = ScriptedAgent::site("default").start(&fleet);

    let hosts: Vec<_> = (0..8)
        .map(|number| json!({"address": format!("h{number}")}))
        .collect();
    let job = fleet
        .api()
        .submit(json!({"apiVersion": "muster/v1", "kind": "HostKeys", "hosts": hosts}));
    let tasks: Vec<_> = hosts.iter().map(|_| site.next_task()).collect();
    for task in &tasks {
        task.claim();
    }
    // A coordinator expires no claim in its first two seconds with a job.
    std::thread::sleep(Duration::from_secs(4));

    for task in &tasks {
        assert_eq!(task.succeed(), AttemptStatus::Succeeded);
    }
    assert_eq!(fleet.api().wait_for_end(&job)["state"], "succeeded");
    eventually("a coordinator with a wrong clock answers", || {
        fleet.user().run("doctor").stdout.contains("that of NATS")
    });
}

#[test]
fn setting_a_coordinators_clock_ahead_ends_no_claim() {
    let mut fleet = Fleet::start_server(Muster::new());
    let state = fleet.admin.path("state");
    let machine = fleet
        .user()
        .with("MUSTER_STATE_DIR", &state)
        .with_clock_ahead(0);
    fleet.coordinator = Some(machine.start("coordinator").wait_for_log("ready"));
    let site = ScriptedAgent::site("default").start(&fleet);
    fleet.api().submit(SCAN);
    let task = site.next_task();
    task.claim();

    // The steps go on past the two seconds in which a coordinator expires no claim.
    for minutes in 1..=5 {
        machine.write("skew", &(minutes * 60).to_string());
        std::thread::sleep(Duration::from_millis(1100));
        assert_eq!(task.renew(), AttemptStatus::Working);
    }
}

#[test]
fn watching_a_job_whose_events_have_expired_shows_its_outcome() {
    let fleet = Fleet::start();
    let site = ScriptedAgent::site("default").start(&fleet);
    let job = fleet.api().submit(SCAN);
    let task = site.next_task();
    task.claim();
    task.succeed();
    fleet.api().wait_for_end(&job);

    fleet.with_bus(async |bus| {
        let stream = bus.jetstream().get_stream(EVENT_STREAM).await.unwrap();
        stream.purge().await.unwrap();
    });
    let watch = fleet
        .user()
        .run(&format!("watch {job} --timeout 10s"))
        .exits(0);
    assert_has(&watch.text(), "1 succeeded");
}

#[test]
fn new_keys_for_the_embedded_server_keep_its_store() {
    let user = Muster::new();
    let sheet = user.write("hosts.csv", "address\n127.0.0.1:1\n");
    let job = user.run(&format!("hostkeys -i {sheet} -o json")).job();

    user.write("state/broker/keys", "damaged");
    user.run("jobs")
        .stderr_has("move it away to generate a new one");
    assert!(user.succeeds("mv state/broker/keys old-keys"));
    user.run("jobs").exits(0).stdout_has(&job);
}
