//! What pages show, with scripted agents that send hostile text.

use muster_messages::api::Page;
use muster_messages::call::Report;
use muster_messages::failure::{Code, Failure};
use muster_messages::fleet::NodeObject;
use muster_messages::query::Query;
use rustix::process::Signal;
use serde_json::json;

use super::Console;
use super::browser::Browser;
use crate::support::scripted::{ScriptedAgent, host_key};
use crate::support::{Fleet, assert_has, eventually};

/// It would close an attribute, end a region of the page, add elements, and run a script.
const HOSTILE: &str =
    r#""><!-- region --><img class="injected" src=x onerror="alert(1)"><script>alert(2)</script>"#;

fn node(site: &str, is_ready: bool) -> NodeObject {
    let mut node = NodeObject::default();
    node.ready = is_ready;
    node.kubelet_version = "v1.34.3".into();
    node.labels.insert("muster/site".into(), site.into());
    node
}

fn scan(names: &[&str]) -> String {
    let host = |name: &&str| json!({"name": name, "address": name, "site": "shop"});
    let hosts = Vec::from_iter(names.iter().map(host));
    json!({"apiVersion": "muster/v1", "kind": "HostKeys", "concurrency": 1, "hosts": hosts})
        .to_string()
}

#[test]
fn html_from_hosts_and_users_appears_as_text_with_and_without_scripts() {
    needs_lab!();
    let fleet = Fleet::start();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    let site = ScriptedAgent::site("shop").name(HOSTILE).start(&fleet);
    let mut till = node("shop", true);
    till.labels.insert("note".into(), HOSTILE.into());
    till.kubelet_version = HOSTILE.into();
    cluster.put_node("till", till);
    cluster.answer_queries(|query| {
        let csr = json!({
            "name": HOSTILE, "node": HOSTILE, "purpose": "serving", "signer": "", "requester": HOSTILE,
            "created": "2027-01-01T00:00:00Z", "state": "pending", "rule": "names", "reason": HOSTILE,
        });
        let items = vec![serde_json::from_value::<muster_messages::stage::Csr>(csr).unwrap()];
        matches!(query, Query::PendingCsrs(_)).then_some(Ok(Page { items, next: None }))
    });

    let job = fleet
        .api()
        .with_header("Muster-User", HOSTILE)
        .submit(scan(&["till"]));
    let job_page = format!("/jobs/{job}");
    let user = fleet.user();
    let console = Console::start(&user, "");
    let browser = Browser::log_in(&console);
    browser.open(&job_page);

    // This arrives through the stream, and everything after it in whole pages.
    let task = site.next_task();
    task.claim();
    let failure = Failure::new(Code::HOST_COMMAND, HOSTILE, format!("run `{HOSTILE}`"));
    task.report(Report::Failed(failure.with_evidence([HOSTILE.to_owned()])));
    browser.wait_for(".evidence", HOSTILE);
    browser.wait_for(".fix", HOSTILE);
    assert_eq!(
        browser.evaluate("document.querySelector('.injected')"),
        json!(null)
    );

    let search: String = HOSTILE.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let pages = [
        ("hostile-fleet", "/"),
        ("hostile-site", "/sites/shop"),
        ("hostile-nodes", &format!("/nodes?q=&version={search}")),
        ("hostile-node", "/nodes/default/till"),
        ("hostile-jobs", "/jobs"),
        (
            "hostile-job",
            &format!("{job_page}?q={search}&code={search}"),
        ),
        ("hostile-csrs", "/csrs"),
        ("hostile-audit", "/audit"),
        ("hostile-error", &format!("/sites/{search}")),
    ];
    for has_scripts in [true, false] {
        for (name, path) in &pages {
            browser.open(path);
            if has_scripts {
                browser.wait_for("main", &HOSTILE[..50]);
            }
            assert_has(&browser.text("main"), &HOSTILE[..50]);
            assert_eq!(
                browser.evaluate("document.querySelector('.injected')"),
                json!(null)
            );
            if has_scripts {
                browser.assert_usable(name);
            }
        }
        browser.call(json!(["turn_scripts_off"]));
    }

    browser.open(&job_page);
    browser.press("Retry");
    browser.press("Retry job");
    assert_eq!(fleet.api().list("jobs").len(), 2);
}

#[test]
fn the_checks_of_usability_can_fail() {
    needs_lab!();
    let fleet = Fleet::start();
    let user = fleet.user();
    let console = Console::start(&user, "");
    let browser = Browser::log_in(&console);
    browser.assert_usable("empty");

    browser.evaluate("document.querySelector('.content').insertAdjacentHTML('beforeend', '<img src=/assets/icon.svg width=900 onload=alert(1)>')");
    let problems = browser
        .call(json!(["usability_problems", "broken"]))
        .to_string();
    assert_has(&problems, "image-alt");
    assert_has(&problems, "scrolls sideways");
    assert_has(
        &browser.call(json!(["take_complaints"])).to_string(),
        "Content Security Policy",
    );
}

#[test]
fn a_large_grid_is_one_tab_stop_and_its_filters_are_in_the_url() {
    needs_lab!();
    let fleet = Fleet::start();
    let cluster = ScriptedAgent::cluster("default").start(&fleet);
    for number in 0..120 {
        cluster.put_node(
            &format!("till-{number}"),
            node(&format!("shop-{number:03}"), number % 50 != 7),
        );
    }
    let user = fleet.user();
    let console = Console::start(&user, "");
    let browser = Browser::log_in(&console);
    browser.wait_for(".attention", "3 sites with nodes that are not Ready");
    browser.assert_usable("grid");

    let focused = || browser.evaluate("document.activeElement.title").to_string();
    browser.evaluate("document.querySelector('.grid a').focus()");
    browser.call(json!(["key", "ArrowRight"]));
    assert_has(&focused(), "shop-001");
    cluster.put_node("till-1", node("shop-001", false));
    browser.wait_for(".attention", "4 sites");
    assert_has(&focused(), "shop-001: Needs attention");
    browser.call(json!(["key", "Tab"]));
    assert!(!focused().contains("shop"));

    browser.press("4 sites with nodes that are not Ready");
    browser.call(json!(["type_into", "input[name=q]", "SHOP-0"]));
    browser.press("Apply");
    assert_eq!(browser.text(".tiles .name"), "shop-001\nshop-007\nshop-057");
    assert_eq!(
        browser.evaluate("location.search"),
        "?q=SHOP-0&show=nodes-not-ready"
    );

    browser.open("/nodes");
    browser.press("Next");
    browser.wait_for(".pager", "51–100 of 120");
}

#[test]
fn a_page_says_when_it_is_stale_and_recovers_by_itself() {
    needs_lab!();
    let mut fleet = Fleet::start();
    let site = ScriptedAgent::site("shop").start(&fleet);
    let job = fleet.api().submit(scan(&["a", "b", "c", "d"]));
    let user = fleet.user();
    let console = Console::start(&user, "");
    let browser = Browser::log_in(&console);
    browser.open(&format!("/jobs/{job}"));
    browser.call(json!(["type_into", "input[name=q]", "half typed"]));
    let loads = browser.load_count();

    let finish_a_task = || {
        let task = site.next_task();
        task.claim();
        task.report(Report::Scanned(host_key()));
    };
    let shows_ended = |count: usize| {
        browser.wait_for(".progress", &format!("{count} of 4 ended"));
        browser.wait_for("#stream", "Live");
        assert_eq!(browser.text("#outage").trim(), "");
    };
    finish_a_task();
    shows_ended(1);

    let coordinator = fleet.coordinator.as_ref().unwrap();
    coordinator.send(Signal::STOP);
    browser.wait_for("#outage", "The coordinator is slow to answer");
    coordinator.send(Signal::CONT);
    shows_ended(1);

    fleet.coordinator = None;
    browser.wait_for("#outage", "no coordinator answers");
    browser.wait_for("#stream", "Stale");
    browser.assert_usable("stale");
    fleet.coordinator = Some(fleet.start_coordinator());
    finish_a_task();
    shows_ended(2);

    fleet.server.send(Signal::TERM);
    browser.wait_for("#stream", "Stale");
    fleet.restart_server_after("true");
    eventually("the coordinator is back", || user.succeeds("muster jobs"));
    fleet.wait_for_state(&job, "succeeded");
    shows_ended(2);
    finish_a_task();
    shows_ended(3);

    // What happens while the stream is silent is not lost.
    console.process.send(Signal::STOP);
    browser.wait_for("#stale", "has not been updated since");
    finish_a_task();
    console.process.send(Signal::CONT);
    shows_ended(4);

    assert_eq!(browser.load_count(), loads);
    assert_eq!(
        browser.evaluate("document.activeElement.value"),
        "half typed"
    );

    let address = console.url.replace("http://", "--listen ");
    drop(console);
    let _restarted = Console::start(&user, &address);
    browser.wait_for("#stream", "Logged out");
}
