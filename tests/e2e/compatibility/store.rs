//! A coordinator reads the stores that the release wrote.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::samples::{as_bytes, assert_covers, read_hex_lines, read_json, to_wire};
use crate::support::{Fleet, Muster, eventually};

/// A request to the API, and what the released coordinator replied.
#[derive(Deserialize)]
struct Exchange {
    about: String,
    request: String,
    body: Value,
    reply: Value,
}

/// Starts a service whose streams hold these messages, each with its subject.
fn service_with(messages: Vec<(String, Vec<u8>)>) -> Fleet {
    let mut fleet = Fleet::start_server(Muster::new());
    // A first run creates the streams.
    drop(fleet.start_coordinator());

    fleet.with_bus(async |bus| {
        for (subject, bytes) in messages {
            let acknowledgment = bus.jetstream().publish(subject, bytes.into()).await;
            acknowledgment.unwrap().await.unwrap();
        }
    });

    let coordinator = fleet.admin.start("coordinator --keep-jobs forever");
    fleet.coordinator = Some(coordinator.wait_for_log("ready"));
    fleet
}

/// Returns the values, events and transfers of the samples in store/.
fn stored_messages() -> Vec<(String, Vec<u8>)> {
    let mut messages = Vec::new();
    for (key, value) in read_json::<Map<String, Value>>("store/values.json") {
        messages.push((format!("$KV.MUSTER_STATE.{key}"), to_wire(&value)));
    }
    for (subject, event) in read_json::<Vec<(String, Value)>>("store/events.json") {
        messages.push((subject, event.to_string().into_bytes()));
    }
    for (subject, part) in read_json::<Map<String, Value>>("store/transfers.json") {
        messages.push((subject, as_bytes(&part).unwrap()));
    }
    messages
}

#[test]
fn a_saved_store_opens_whole() {
    let fleet = service_with(read_hex_lines("store.txt"));

    for (command, expected) in read_json::<Map<String, Value>>("answers.json") {
        let run = fleet.user().run(&format!("{command} -o json")).exits(0);
        assert_covers(&run.json(), &expected, &command);
    }
}

#[test]
fn a_store_with_every_kind_of_value_gives_the_released_replies() {
    let fleet = service_with(stored_messages());
    let api = fleet.api();

    // The two jobs that were stored unfinished are past their deadlines.
    eventually("every job has ended", || {
        let jobs = api.request("jobs", "{}");
        let items = jobs["items"].as_array().unwrap();
        items.iter().all(|job| job["ended"].is_string())
    });

    for exchange in read_json::<Vec<Exchange>>("store/replies.json") {
        let reply = api.request(&exchange.request, &exchange.body);
        assert_covers(&reply, &exchange.reply, &exchange.about);
    }
    for (subject, part) in read_json::<Map<String, Value>>("store/transfers.json") {
        let transfer = subject.split('.').nth(3).unwrap();
        let id = json!({"transfer": transfer, "part": 0});
        let downloaded = api.request_bytes("download", id.to_string().into_bytes());
        assert_eq!(downloaded, as_bytes(&part).unwrap());
    }
}
