//! What passes between the coordinator and its agents, whatever the kind of job.

use muster_messages::call::{AttemptStatus, Report};
use muster_messages::failure::{Code, Failure};
use muster_messages::nodes::NodeList;
use muster_messages::query::Query;
use serde_json::json;

use crate::support::Fleet;
use crate::support::scripted::{CLUSTER_UID, ScriptedAgent};

const JOIN: &str = "{apiVersion: muster/v1, kind: Join, hosts: [{name: till-1, address: a}]}";
const SCAN: &str = "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: a}]}";

#[test]
fn a_join_succeeds_only_once_the_cluster_agent_sees_its_node_ready() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("default").start(&fleet);
    let job = api.submit(JOIN);

    let join = site.next_task();
    assert_eq!(join.succeed(), AttemptStatus::Verifying);
    api.wait_for_task(&job, 0, "verifying");
    assert!(api.list("hosts")[0]["joined"].is_null());

    assert_eq!(cluster.next_task().succeed(), AttemptStatus::Succeeded);
    assert_eq!(api.wait_for_end(&job)["state"], "succeeded");
    let record = &api.list("hosts")[0];
    assert_eq!(record["clusterUid"], CLUSTER_UID);
    assert_eq!(record["joined"]["nodeUid"], "uid-till-1");
}

#[test]
fn a_task_that_is_given_back_gets_another_attempt_and_the_first_is_superseded() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let site = ScriptedAgent::site("default").start(&fleet);
    let job = api.submit(SCAN);

    let first = site.next_task();
    first.claim();
    first.report(Report::Release("stopped".to_owned()));
    let second = site.next_task();
    assert_eq!(second.task.attempt.number, 2);

    assert_eq!(
        first.report(first.final_report()),
        AttemptStatus::Superseded
    );
    assert_eq!(second.succeed(), AttemptStatus::Succeeded);
    assert_eq!(api.wait_for_end(&job)["tasks"][0]["attempt"], 2);
}

#[test]
fn a_task_waits_while_its_site_has_no_agent() {
    let fleet = Fleet::start();
    let api = fleet.api();
    ScriptedAgent::site("default").start(&fleet).stop();
    let job = api.submit(SCAN);
    api.wait_for_task(&job, 0, "waiting");

    let site = ScriptedAgent::site("default").start(&fleet);
    site.next_task().succeed();
    assert_eq!(api.wait_for_end(&job)["state"], "succeeded");
}

#[test]
fn the_cluster_agents_answer_to_a_query_reaches_the_client() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    assert_eq!(api.expect_ok("nodes", "{}")["nodes"], json!([]));

    cluster.answer_queries::<NodeList>(|query| match query {
        Query::Nodes(_) => Some(Err(Failure::new(Code::CLUSTER_UNREACHABLE, "down", "wait"))),
        _ => None,
    });
    let refusal = api.request("nodes", "{}");
    assert_eq!(refusal["error"]["code"], "cluster.unreachable");
}

#[test]
fn attempts_share_a_run_id_until_a_user_retries_the_task() {
    const TWO_SCANS: &str =
        "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: a}, {address: b, site: away}]}";

    let fleet = Fleet::start();
    let api = fleet.api();
    let site = ScriptedAgent::site("default").start(&fleet);
    let job = api.submit(TWO_SCANS);

    let first = site.next_task();
    let run_id = first.claim_run();
    first.report(Report::Release("stopped".to_owned()));
    drop(first);

    let second = site.next_task();
    assert_eq!(second.claim_run(), run_id);
    let failure = Failure::new(Code::SSH_UNREACHABLE, "down", "wait");
    second.report(Report::Failed(failure));
    drop(second);

    api.expect_ok("retry", json!({"job": job}));
    let retried = site.next_task();
    assert_eq!(retried.task.attempt.task.job.to_string(), job);
    assert_ne!(retried.claim_run(), run_id);
}
