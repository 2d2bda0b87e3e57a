//! The rules for a site's record, its state and its problems.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::sites::{
    Dated, ProblemReason, SiteChange, SiteEnrollment, SiteState, SiteStatus,
};
use muster_messages::fleet::FleetNode;
use serde_json::{Value, json};

use super::view::Credential;
use super::{Census, HeardAgent, SiteAgent, SiteRecord, SiteView};

fn day(number: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_hours(number * 24)
}

fn record() -> SiteRecord {
    SiteRecord::new("shop".parse().unwrap())
}

/// Returns an enrollment from the day `at`, with credentials that expire on these days.
fn enrollment(at: i64, expiries: &[i64]) -> SiteEnrollment {
    let mut enrollment = SiteEnrollment::new(record().site);
    let expiries = expiries.iter().copied().map(day).collect();
    enrollment.credentials = Some(Dated::new(expiries, day(at)));
    enrollment
}

fn agent(seen: Timestamp, expires: Option<i64>) -> SiteAgent {
    SiteAgent {
        name: "box-1".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        sealing_key: None,
        credential_expires: expires.map(day),
        installation: Default::default(),
        seen,
    }
}

fn view(record: SiteRecord, online: Option<SiteAgent>) -> SiteView {
    let heard = online.map(|agent| HeardAgent {
        agent,
        is_online: true,
        is_older_build: false,
    });
    SiteView {
        record: Arc::new(record),
        heard: heard.into_iter().collect(),
    }
}

fn joined_node(name: &str, address: &str, object: Value) -> FleetNode {
    let route = json!({"site": "shop", "address": address});
    let host = json!({"route": route, "method": "kubeadm", "machineId": "1", "joined": true});
    serde_json::from_value(json!({"name": name, "host": host, "node": object})).unwrap()
}

fn reasons(status: &SiteStatus) -> Vec<ProblemReason> {
    status.problems.iter().map(|found| found.reason).collect()
}

#[test]
fn a_day_of_heartbeats_takes_few_writes_and_the_last_one_is_stored_exactly() {
    let mut record = record();
    let mut writes = 0;
    let mut last = agent(day(1), None);
    for second in (0..86_400).step_by(5) {
        last.seen = day(1) + SignedDuration::from_secs(second);
        let before = record.clone();
        record.note_heartbeat(&last, true);
        writes += usize::from(record != before);
    }
    assert_eq!(writes, 96);

    record.note_heartbeat(&last, false);
    assert_eq!(record.agent.as_ref(), Some(&last));

    // Another coordinator, which has missed the last day, changes nothing.
    record.note_heartbeat(&agent(day(1), Some(9)), false);
    assert_eq!(record.agent, Some(last));
}

#[test]
fn a_list_that_comes_late_or_twice_undoes_nothing() {
    let mut first = enrollment(1, &[100]);
    first.time_zone = Some(Dated::new("Europe/Berlin".parse().unwrap(), day(1)));
    first.hosts = Some(Dated::new(vec!["till-1".to_owned()], day(1)));
    let mut change = SiteChange::default();
    change.time_zone = "Asia/Tokyo".parse().ok();
    change.forget_unjoined = true;
    change.retired = Some(true);

    let mut record = record();
    record.enroll(&first);
    // The coordinator's clock is behind the deployment's.
    record.change(&change, day(0));
    record.enroll(&enrollment(2, &[]));

    let expected = record.clone();
    record.enroll(&first);
    record.enroll(&enrollment(3, &[]));
    assert_eq!(record, expected);
    assert_eq!(&*record.time_zone.value, "Asia/Tokyo");
    assert!(record.retired.is_some() && record.unjoined.value.is_empty());

    first.time_zone = Some(Dated::new("Europe/Berlin".parse().unwrap(), day(4)));
    record.enroll(&first);
    assert_eq!(&*record.time_zone.value, "Europe/Berlin");
}

#[test]
fn the_credential_is_the_one_that_the_agent_uses_or_else_the_likeliest() {
    let credential = |issued: &[i64], last: Option<SiteAgent>, is_online: bool| {
        let mut record = record();
        record.enroll(&enrollment(1, issued));
        record.agent.clone_from(&last);
        view(record, last.filter(|_| is_online)).credential()
    };
    let says = |expires| Some(agent(day(10), Some(expires)));
    let does_not_say = Some(agent(day(10), None));
    let expires = |number| Credential::Expires(day(number));

    assert_eq!(credential(&[20, 90], None, false), expires(90));
    assert_eq!(credential(&[20, 90], says(20), true), expires(20));
    assert_eq!(credential(&[20, 90], says(20), false), expires(20));
    assert_eq!(credential(&[90], says(20), false), expires(90));
    assert_eq!(credential(&[20], says(90), false), expires(90));
    assert_eq!(credential(&[5, 20, 90], does_not_say, true), expires(20));
    assert_eq!(credential(&[], says(20), false), Credential::Revoked);
}

#[test]
fn each_expected_node_is_counted_once_and_named_if_it_is_not_ready() {
    let mut census = Census::default();
    census.add(&joined_node("up", "10.0.0.1", json!({"ready": true})));
    census.add(&joined_node("down", "10.0.0.2", json!({"ready": false})));
    census.add(&joined_node("gone", "10.0.0.3", Value::Null));
    census.add_unknown(&joined_node("far", "10.0.0.4", Value::Null), "it is far");

    let mut record = record();
    let hosts = ["up", "10.0.0.2", "a", "b", "c", "10.0.0.9"];
    record.unjoined.value = hosts.map(str::to_owned).into();
    let online = Some(agent(day(1), Some(20)));
    let status = view(record.clone(), online.clone()).status(&census, false, day(1));

    assert_eq!((status.nodes, status.ready, status.unknown), (8, 1, 1));
    let messages: Vec<_> = status.problems.iter().map(|found| &found.message).collect();
    let expected = [
        "its credential expires on 1970-01-21",
        "not Ready: down",
        "Node deleted: gone",
        "not joined: a, b, c and 1 more",
        "unknown, because it is far: far",
    ];
    assert_eq!(messages, expected);

    record.retired = Some(day(1));
    let status = view(record, online).status(&census, false, day(1));
    assert_eq!((status.state, status.nodes), (SiteState::Retired, 8));
    assert_eq!(reasons(&status), []);
}

#[test]
fn a_site_without_an_agent_is_a_problem_only_if_it_needs_one() {
    let status = |record: &SiteRecord, is_embedded| {
        let status = view(record.clone(), None).status(&Census::default(), is_embedded, day(50));
        (status.state, reasons(&status))
    };

    let mut record = record();
    assert_eq!(status(&record, true), (SiteState::Online, vec![]));
    assert_eq!(status(&record, false), (SiteState::NeverSeen, vec![]));

    record.enroll(&enrollment(1, &[20]));
    let problems = vec![ProblemReason::NeverSeen, ProblemReason::CredentialExpired];
    assert_eq!(status(&record, true), (SiteState::NeverSeen, problems));
}

#[test]
fn a_backup_retires_a_site_unless_that_was_put_back_into_use_since() {
    let with_retired = |mut record: SiteRecord, is_retired, second| {
        let mut change = SiteChange::default();
        change.retired = Some(is_retired);
        record.change(&change, Timestamp::from_second(second).unwrap());
        record
    };
    let saved = with_retired(record(), true, 1);
    let reinstated = with_retired(saved.clone(), false, 2);

    assert!(record().merged_with_earlier(&saved).is_retired());
    assert!(!reinstated.merged_with_earlier(&saved).is_retired());
}
