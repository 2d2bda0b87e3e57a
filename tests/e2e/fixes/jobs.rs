//! Fixes for failures that the coordinator itself reports. The agents here are scripted.

use muster_messages::call::Report;
use muster_messages::job::Feature;
use rustix::process::Signal;

use super::fix::Fix;
use super::user::User;
use crate::support::scripted::{CLUSTER_UID, ScriptedAgent, host_key};
use crate::support::{Fleet, Muster, Process, wait_for};

const JOIN: &str = "{apiVersion: muster/v1, kind: Join, hosts: [{name: till-1, address: a}]}";
const LEAVE: &str = "{apiVersion: muster/v1, kind: Leave, nodes: [{name: till-1, address: a}]}";
const SCAN: &str = "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: a}]}";

/// Stands in for `nats kv del BUCKET KEY`, since the tests do not have the `nats` CLI.
fn run_nats_kv_del(fleet: &Fleet, command: &str) {
    let arguments = command.strip_prefix("nats kv del ").unwrap();
    let (bucket, key) = arguments.split_once(' ').unwrap();
    fleet.with_bus(async |bus| {
        let bucket = bus.jetstream().get_key_value(bucket).await.unwrap();
        bucket.delete(key).await.unwrap();
    });
}

fn diagnose(user: &User, code: &str) -> Option<Fix> {
    Fix::find(&user.run("doctor -o json").json(), code)
}

#[test]
fn a_job_that_holds_a_node_is_canceled_and_the_next_one_runs() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let user = User(fleet.user());
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("default").start(&fleet);

    // A leave fails at once during a join, and waits for another leave until its timeout. That
    // timeout must outlast a stall of the test, but not the holder's claim.
    for (first, code) in [(JOIN, "node.busy"), (LEAVE, "task.expired")] {
        api.submit(first);
        let holder = site.next_task();
        holder.claim();
        let second = api.submit(LEAVE.replace("Leave,", "Leave, timeout: 15s,"));
        site.next_task().try_claim();

        let fix = Fix::in_reply(&api.wait_for_end(&second), code);
        user.pastes(&fix.command("muster cancel"));
        drop(holder);

        let again = api.submit(LEAVE);
        site.next_task().succeed();
        assert_eq!(api.wait_for_end(&again)["state"], "succeeded");
    }
}

#[test]
fn a_leave_that_was_canceled_or_abandoned_is_retried() {
    const MAX_ATTEMPTS: usize = 10;
    let fleet = Fleet::start();
    let api = fleet.api();
    let user = User(fleet.user());
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);

    let canceled = api.submit(LEAVE);
    user.pastes(&format!("muster cancel {canceled}"));

    let site = ScriptedAgent::site("default").start(&fleet);
    let abandoned = api.submit(LEAVE);
    for _ in 0..MAX_ATTEMPTS {
        let task = site.next_task();
        task.claim();
        task.report(Report::Release("stopped".to_owned()));
    }

    for (job, code) in [(abandoned, "task.abandoned"), (canceled, "task.cancelled")] {
        let retry = Fix::in_reply(&api.wait_for_end(&job), code).command("muster retry");
        assert_eq!(retry, format!("muster retry {job}"));

        let retry = Process::start(&mut user.shell(&retry));
        site.next_task().succeed();
        retry.wait().exits(0);
    }
}

#[test]
fn doctor_names_the_agent_to_upgrade_even_if_its_version_number_is_the_same() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let user = User(fleet.user());
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let old = ScriptedAgent::site("default")
        .name("old-build")
        .features(&Vec::from_iter(Feature::of_first_release()))
        .start(&fleet);

    let job = api.submit(LEAVE);
    let task = old.next_task();
    task.claim();
    task.report(Report::Scanned(host_key()));
    drop(task);
    let fix = Fix::in_reply(&api.wait_for_end(&job), "task.unsupported");
    let report = user.pastes(&format!("{} -o json", fix.command("muster doctor")));
    Fix::of(&report, "agent.version").names("upgrade old-build");

    old.stop();
    let new = ScriptedAgent::site("default").start(&fleet);
    assert!(diagnose(&user, "agent.version").is_none());
    let again = api.submit(LEAVE);
    new.next_task().succeed();
    assert_eq!(api.wait_for_end(&again)["state"], "succeeded");
}

#[test]
fn damaged_records_are_deleted_and_their_task_is_retried() {
    let mut fleet = Fleet::start();
    let api = fleet.api();
    let user = User(fleet.user());
    let job = api.submit(SCAN);
    api.wait_for_task(&job, 0, "waiting");

    fleet.coordinator = None;
    fleet.damage_record(&format!("task.{job}.0"));
    fleet.coordinator = Some(fleet.start_coordinator());
    let fix = Fix::in_reply(&api.wait_for_end(&job), "store.damaged");

    let site = ScriptedAgent::site("default").start(&fleet);
    let retry = fix.command("muster retry");
    let retry = Process::start(&mut user.shell(&retry));
    site.next_task().succeed();
    retry.wait().exits(0);

    fleet.damage_record(&format!("host.{CLUSTER_UID}.broken"));
    for record in ["host.", "damaged.task."] {
        let fix = diagnose(&user, "store.damaged").unwrap();
        run_nats_kv_del(&fleet, &fix.names(record).command("nats kv del"));
    }
    assert!(diagnose(&user, "store.damaged").is_none());
}

#[test]
fn a_full_store_takes_jobs_again_with_a_higher_limit() {
    let fleet = Fleet::start_server(Muster::new());
    let coordinator_with = |limit: &str| {
        let coordinator = fleet
            .admin
            .start(&format!("coordinator --max-bytes {limit}"));
        coordinator.wait_for_log("ready")
    };
    let coordinator = coordinator_with("128KiB");
    let api = fleet.api();

    let fix = wait_for("the store is full", || {
        (0..20).find_map(|_| Fix::find(&api.request("submit", SCAN), "store.full"))
    });
    fix.names("--max-bytes").names("--keep-jobs");
    coordinator.signal(Signal::TERM).exits(0);

    let _coordinator = coordinator_with("8MiB");
    let job = api.submit(SCAN);
    api.wait_for_task(&job, 0, "waiting");
}

/// `deploy::existing` sets up a server with the permissions that the command prints.
#[test]
fn a_server_with_no_login_is_told_the_permissions_to_set() {
    let fleet = Fleet::start();
    let user = User(fleet.user());

    let fix = diagnose(&user, "broker.weak").unwrap();
    user.pastes(&fix.command("muster init"))
        .stdout_has("muster.v1.api");
}
