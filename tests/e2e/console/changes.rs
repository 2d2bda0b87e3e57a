//! The request `status` with `changedSince`, by which the console follows a job.

use muster_messages::call::Report;
use serde_json::{Value, json};

use crate::support::scripted::{ScriptedAgent, host_key};
use crate::support::{Fleet, eventually};

#[test]
fn only_the_tasks_that_have_changed_are_sent_and_any_coordinator_can_go_on() {
    let mut fleet = Fleet::start();
    let site = ScriptedAgent::site("default").start(&fleet);
    let api = fleet.api();
    let hosts = "[{address: a}, {address: b}, {address: c}]";
    let job = api.submit(format!(
        "{{apiVersion: muster/v1, kind: HostKeys, concurrency: 1, hosts: {hosts}}}"
    ));
    let since =
        |revision: &Value| api.expect_ok("status", json!({"job": job, "changedSince": revision}));
    let targets = |reply: Value| {
        Value::from_iter(
            reply["tasks"]
                .as_array()
                .unwrap()
                .iter()
                .map(|task| task["target"].clone()),
        )
    };

    let first = site.next_task();
    first.claim();
    assert_eq!(targets(since(&json!(0))), json!(["a", "b", "c"]));
    let mut revision = Value::Null;
    eventually("nothing has changed", || {
        revision = since(&json!(0))["revision"].take();
        targets(since(&revision)) == json!([])
    });

    first.report(Report::Scanned(host_key()));
    api.wait_for_task(&job, 1, "queued");
    fleet.coordinator = None;
    fleet.coordinator = Some(fleet.start_coordinator());
    assert_eq!(targets(since(&revision)), json!(["a", "b"]));
}
