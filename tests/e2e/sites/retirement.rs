//! What retiring a site does to its jobs.

use serde_json::json;

use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, assert_has};

#[test]
fn no_task_waits_for_a_retired_site_and_its_nodes_can_still_leave() {
    const JOIN: &str = "{apiVersion: muster/v1, kind: Join, rollout: {maxFailures: 0}, hosts: [
        {name: till-1, address: a, site: closed}, {name: till-2, address: a, site: open}]}";

    let fleet = Fleet::start();
    let api = fleet.api();
    let user = fleet.user();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let job = api.submit(JOIN);
    api.wait_for_task(&job, 0, "waiting");

    // The waiting task ends, and spends none of the failure budget.
    user.run("sites retire closed").exits(0);
    let failure = api.wait_for_task(&job, 0, "failed")["failure"].take();
    assert_eq!(failure["code"], "site.retired");
    let open = ScriptedAgent::site("open").start(&fleet);
    open.next_task().succeed();
    cluster.next_task().succeed();
    api.wait_for_end(&job);

    // An agent that comes back does not reopen the site.
    let closed = ScriptedAgent::site("closed").start(&fleet);
    let retry = || api.expect_ok("retry", json!({"job": job}))["job"].take();
    let refused = api.wait_for_end(retry().as_str().unwrap());
    assert_eq!(refused["tasks"][0]["failure"]["code"], "site.retired");

    assert_has(&failure.to_string(), "`muster sites restore closed`");
    user.run("sites restore closed").exits(0);
    let retried = retry();
    closed.next_task().succeed();
    cluster.next_task().succeed();
    let state = api.wait_for_end(retried.as_str().unwrap())["state"].take();
    assert_eq!(state, "succeeded");

    user.run("sites retire closed open").exits(0);
    open.stop();
    let leave = "{apiVersion: muster/v1, kind: Leave, nodes: [{name: till-1}, {name: till-2}]}";
    let leave = api.submit(leave);
    closed.next_task().succeed();
    let tasks = api.wait_for_end(&leave)["tasks"].take();
    assert_eq!(tasks[0]["state"], "succeeded");
    let fix = tasks[1]["failure"]["fix"].to_string();
    assert_has(&fix, "`muster leave till-2 --unreachable`");
}
