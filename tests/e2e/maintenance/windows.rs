//! Windows, with a real coordinator and scripted agents. The unit tests move the clock.

use jiff::{SignedDuration, Timestamp};
use muster_messages::value::TimeZone;
use serde_json::{Value, json};

use crate::support::scripted::ScriptedAgent;
use crate::support::{Fleet, assert_has, wait_for};

const ZONE: &str = "Asia/Kathmandu";
const REBOOT: &str = "{apiVersion: muster/v1, kind: Reboot, timeout: 10m, rollout: {canary: 1},
    nodes: [{name: till-1, site: shop}, {name: till-2, site: shop}]}";

/// Returns a window of four hours that opens in so many hours, and the start of that hour in UTC.
fn window_in(hours: i64) -> (String, Timestamp) {
    let opens = Timestamp::from_second((Timestamp::now().as_second() / 3600 + hours) * 3600);
    let opens = opens.unwrap();
    let zone = ZONE.parse::<TimeZone>().unwrap().rules();
    let start = opens.to_zoned(zone.clone());
    let end = (opens + SignedDuration::from_hours(4)).to_zoned(zone);

    let window = format!("{}-{}", start.strftime("%a %H:%M"), end.strftime("%H:%M"));
    (window, opens)
}

fn set_window(fleet: &Fleet, window: &str) {
    let command = format!("sites set shop --time-zone {ZONE} --window '{window}'");
    fleet.user().run(&command).exits(0);
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Starts a service whose site `shop` has this stored window.
fn service(window: &str) -> (ScriptedAgent, ScriptedAgent, Fleet) {
    let fleet = Fleet::start();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("shop").start(&fleet);
    wait_for("the site is stored", || fleet.api().list("sites").pop());
    set_window(&fleet, window);
    (site, cluster, fleet)
}

#[test]
fn nodes_prepare_at_once_and_then_wait_for_the_stored_window_without_their_leases() {
    let (window, opens) = window_in(72);
    let (site, _cluster, fleet) = service(&window);
    let api = fleet.api();
    let job = api.submit(REBOOT);

    let mut runs = Vec::new();
    for _ in 0..2 {
        let task = site.next_task();
        runs.push(task.claim_run());
        assert!(!task.is_permitted());
    }
    api.wait_for_task(&job, 0, "waiting");
    api.wait_for_task(&job, 1, "waiting");

    let status = fleet.user().run(&format!("jobs {job} -o json")).json();
    assert_eq!(time(&status["windows"]["shop"]["opens"]), opens);
    assert_eq!(status["windows"]["shop"]["timeZone"], ZONE);
    assert_eq!(
        time(&status["deadline"]),
        opens + SignedDuration::from_mins(10)
    );
    let table = fleet.user().run(&format!("jobs {job}"));
    table.stdout_has(&format!("the window opens {} ", &window[..3]));
    table.stdout_has(&format!(" {} {ZONE}: shop", &window[4..9]));

    // A released kind ignores the stored window, and gets the node.
    let leave = "{apiVersion: muster/v1, kind: Leave, nodes: [{name: till-2, site: shop}]}";
    let leave = api.submit(leave);
    site.next_task().succeed();
    assert_eq!(api.wait_for_end(&leave)["state"], "succeeded");

    set_window(&fleet, &window_in(-1).0);
    for _ in 0..2 {
        let task = site.next_task();
        assert!(runs.contains(&task.claim_run()));
        assert_eq!(task.task.attempt.number, 1);
        assert!(task.is_permitted());
        task.succeed();
    }
    assert_eq!(api.wait_for_end(&job)["state"], "succeeded");
}

#[test]
fn a_join_waits_for_the_window_of_its_flag_until_its_deadline() {
    let (site, _cluster, fleet) = service(&window_in(-1).0);
    let (window, _) = window_in(48);
    let deadline = Timestamp::now() + SignedDuration::from_hours(1);

    let join = format!(
        "join till-1=127.0.0.1 --site shop --window '{window}' --deadline {deadline} --detach -o json"
    );
    let job = fleet.user().run(&join).exits(0).job();

    let task = fleet.api().wait_for_task(&job, 0, "waiting");
    assert_has(task["message"].as_str().unwrap(), &window[4..9]);
    assert_eq!(time(&fleet.api().status(&job)["deadline"]), deadline);
    assert!(!site.has_task());
}

#[test]
fn a_window_that_is_too_short_is_refused_and_its_fix_works() {
    let (site, _cluster, fleet) = service("01:00-01:10");
    let api = fleet.api();

    let refused = api.request(
        "submit",
        REBOOT.replace("canary: 1", "window: '01:00-01:10'"),
    );
    assert_eq!(refused["error"]["code"], "request.invalid");
    assert_has(&refused.to_string(), "use a longer window");

    let job = api.submit(REBOOT);
    let failure = api.wait_for_end(&job)["tasks"][1]["failure"].take();
    assert_eq!(failure["code"], "site.window");
    assert_has(
        &failure.to_string(),
        "`muster sites set shop --window WINDOW`",
    );

    set_window(&fleet, &window_in(-1).0);
    api.expect_ok("retry", json!({"job": job}));
    let tasks = [site.next_task(), site.next_task()];
    let permitted = tasks.iter().filter(|task| {
        task.claim();
        task.is_permitted()
    });
    assert_eq!(permitted.count(), 1);
}
