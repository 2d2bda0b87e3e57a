//! Jobs that do not fit one message or one page.

use futures::{FutureExt, StreamExt};
use muster_client::Client;
use muster_messages::job::Job;
use muster_messages::task::{QueueScope, Work};
use serde_json::{Value, json};

use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, block_on};

/// Returns a job whose hosts are too many for its record.
pub(super) fn large_scan(hosts: usize, site: &str) -> Value {
    let long_domain = ".example".repeat(12);
    let host = |number| json!({"name": format!("n{number}"), "address": format!("h{number}{long_domain}"), "site": site});
    let hosts: Vec<_> = (0..hosts).map(host).collect();
    json!({"apiVersion": "muster/v1", "kind": "HostKeys", "hosts": hosts})
}

#[test]
fn explaining_one_target_reads_only_its_own_task_and_events() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let job = api.submit(large_scan(1200, "offline"));
    api.expect_ok("cancel", json!({"job": job}));
    api.wait_for_end(&job);
    let all = fleet
        .user()
        .run(&format!("explain {job} -o json"))
        .exits(0)
        .json();

    let bus = fleet.connect();
    let mut reads = block_on(bus.client().subscribe("$JS.API.STREAM.MSG.GET.>")).unwrap();
    block_on(bus.client().flush()).unwrap();
    let target = all["tasks"][1100]["target"].as_str().unwrap();
    let one = fleet
        .user()
        .run(&format!("explain {job} {target} -o json"))
        .exits(0)
        .json();

    assert_eq!(one["tasks"], json!([all["tasks"][1100]]));
    assert_eq!(one["steers"], all["steers"]);
    // After a round trip to the server, every earlier message has arrived.
    block_on(bus.jetstream().query_account()).unwrap();
    let count = std::iter::from_fn(|| reads.next().now_or_never().flatten()).count();
    assert!((1..100).contains(&count), "{count} reads");
}

#[test]
fn credentials_for_more_sites_than_fit_a_message_reach_their_agents_after_a_restart() {
    let mut fleet = Fleet::start();
    let credential = |number: usize| format!("{number:04}").repeat(1000);
    let host = |number| json!({"address": "a", "site": format!("s{number}")});
    let hosts: Vec<_> = (0..400).map(host).collect();
    let text = json!({"apiVersion": "muster/v1", "kind": "Join", "hosts": hosts}).to_string();
    let mut job = Job::parse(text.as_bytes()).unwrap();
    let sealed = (0..400).map(|number| (format!("s{number}").parse().unwrap(), credential(number)));
    job.common_mut().sealed_credentials = sealed.collect();

    let client = Client::new(fleet.connect(), "test");
    block_on(client.submit(&job, &QueueScope::shared())).unwrap();
    fleet.coordinator = None;
    fleet.coordinator = Some(fleet.start_coordinator());

    let _cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("s399").start(&fleet);
    let task = site.next_task();
    assert!(matches!(task.task.work, Work::Join(_)));
    assert_eq!(task.task.sealed_credential, Some(credential(399)));
}
