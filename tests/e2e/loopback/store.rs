//! A refused job leaves nothing in the store, and a damaged record stops only what needs it.

use futures::TryStreamExt;
use muster_messages::subject::STATE_BUCKET;
use serde_json::json;

use super::large::large_scan;
use crate::support::scripted::{CLUSTER_UID, ScriptedAgent};
use crate::support::{Api, Fleet, assert_has};

const SCAN: &str = "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: a}]}";

fn keys(fleet: &Fleet, prefix: &str) -> Vec<String> {
    let mut keys: Vec<String> = fleet.with_bus(async |bus| {
        let bucket = bus.jetstream().get_key_value(STATE_BUCKET).await.unwrap();
        bucket.keys().await.unwrap().try_collect().await.unwrap()
    });
    keys.retain(|key| key.starts_with(prefix));
    keys
}

/// Damages a record while no coordinator runs.
fn damage_and_restart(fleet: &mut Fleet, key: &str) {
    fleet.coordinator = None;
    fleet.damage_record(key);
    fleet.coordinator = Some(fleet.start_coordinator());
}

fn cancel(api: &Api, job: &str) {
    api.expect_ok("cancel", json!({"job": job}));
    api.wait_for_end(job);
}

#[track_caller]
fn assert_doctor_names(fleet: &Fleet, key: &str) {
    let report = fleet.user().run("doctor -o json").stdout;
    assert_has(&report, "store.damaged");
    assert_has(&report, key);
}

#[test]
fn a_large_job_that_is_refused_for_its_key_leaves_no_hosts_behind() {
    let fleet = Fleet::start();
    let api = fleet.api().with_header("Muster-Idempotency-Key", "once");
    let first = api.submit(SCAN);
    cancel(&api, &first);

    let refusal = api.request("submit", large_scan(700, "default"));

    assert_eq!(refusal["error"]["code"], "request.conflict");
    assert_eq!(keys(&fleet, "annex."), [""; 0]);
}

#[test]
fn the_hosts_of_an_ended_job_are_read_once_for_all_pages_of_its_status() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let job = api.submit(large_scan(700, "default"));
    cancel(&api, &job);
    let first_page = api.status(&job);

    // From here on, only a coordinator that does not read the hosts again can answer.
    fleet.damage_record(&keys(&fleet, "annex.")[0]);
    let second_page = api.expect_ok("status", json!({"job": job, "from": first_page["next"]}));

    assert_eq!(second_page["tasks"][0]["index"], first_page["next"]);
}

#[test]
fn a_running_job_with_unreadable_hosts_does_not_stop_the_coordinators_start() {
    let mut fleet = Fleet::start();
    fleet.api().submit(large_scan(700, "default"));
    let healthy = fleet.api().submit(SCAN);
    let chunk = keys(&fleet, "annex.").remove(0);

    damage_and_restart(&mut fleet, &chunk);

    cancel(&fleet.api(), &healthy);
    assert_doctor_names(&fleet, chunk.split('.').nth(1).unwrap());
}

#[test]
fn an_unreadable_task_ends_as_unknown_and_its_job_goes_on() {
    let mut fleet = Fleet::start();
    let api = fleet.api();
    let job = api.submit(SCAN.replace("a}", "a}, {address: b}"));
    api.wait_for_task(&job, 1, "waiting");
    let key = format!("task.{job}.0");

    damage_and_restart(&mut fleet, &key);
    let site = ScriptedAgent::site("default").start(&fleet);
    site.next_task().succeed();

    let status = api.wait_for_end(&job);
    assert_eq!(status["tasks"][0]["state"], "unknown");
    assert_eq!(status["tasks"][0]["failure"]["code"], "store.damaged");
    assert_eq!(status["tasks"][1]["state"], "succeeded");
    assert_doctor_names(&fleet, &key);
}

#[test]
fn an_unreadable_host_record_does_not_hide_the_others() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("default").start(&fleet);
    api.submit("{apiVersion: muster/v1, kind: Join, hosts: [{name: whole, address: a}]}");
    site.next_task().succeed();

    let key = format!("host.{CLUSTER_UID}.broken");
    fleet.damage_record(&key);

    let records = api.list("hosts");
    assert_eq!(records.len(), 1);
    assert_eq!(records[0]["name"], "whole");
    assert_doctor_names(&fleet, &key);
}
