//! What earlier builds wrote, in tests/formats, is still read; and so is what a newer one may write.

use muster_bus::Verifier;
use muster_messages::call::{Answer, Call, Heartbeat, Report, Say};
use muster_messages::failure::Code;
use muster_messages::refusal::Refusal;
use muster_messages::task::{Examination, Task, Work};
use muster_messages::ticket::{Ask, Want};
use muster_messages::transfer::{Packer, Unpacker};
use muster_messages::{manifest, wire};
use serde_json::Value;

use crate::support::{Fleet, Muster, repository};

fn saved(name: &str) -> String {
    std::fs::read_to_string(repository().join("tests/formats/1").join(name)).unwrap()
}

/// Lines of a word and a message in hex.
fn messages(name: &str) -> Vec<(String, Vec<u8>)> {
    saved(name)
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(word, bytes)| (word.to_owned(), hex::decode(bytes).unwrap()))
        .collect()
}

/// Whether `new` has all that `old` has.
fn covers(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(fields) => fields.iter().all(|(key, value)| covers(&new[key], value)),
        Value::Array(items) => new.as_array().is_some_and(|all| {
            all.len() == items.len() && all.iter().zip(items).all(|(new, old)| covers(new, old))
        }),
        _ => new == old,
    }
}

#[test]
fn golden_messages_are_read_whole_also_with_a_field_that_is_unknown() {
    let verifier: Verifier = saved("coordinator.pub").parse().unwrap();
    for (kind, bytes) in messages("wire.txt") {
        let again = |bytes: &[u8]| match kind.as_str() {
            "call" => wire::encode(&wire::decode::<Call>(bytes).unwrap()),
            "answer" => wire::encode(&wire::decode::<Answer>(bytes).unwrap()),
            "ask" => wire::encode(&wire::decode::<Ask>(bytes).unwrap()),
            "heartbeat" => wire::encode(&wire::decode::<Heartbeat>(bytes).unwrap()),
            "refusal" => wire::encode(&wire::decode::<Refusal>(bytes).unwrap()),
            "task" => wire::encode(&verifier.verify::<Task>(bytes).unwrap()),
            _ => wire::encode(&verifier.verify::<Examination>(bytes).unwrap()),
        };
        // The second byte counts the fields, and the end is one more: `new: true`.
        let newer = [&[bytes[0], bytes[1] + 1], &bytes[2..], b"\xa3new\xc3"].concat();
        assert_eq!(again(&newer), again(&bytes), "{kind}");
        if let Ok(old) = wire::decode::<Value>(&bytes) {
            assert!(
                covers(&wire::decode(&again(&bytes)).unwrap(), &old),
                "{old}"
            );
        }
    }
}

#[test]
fn no_damaged_task_is_verified_and_no_damaged_message_panics() {
    let (verifier, mut rng): (Verifier, _) = (
        saved("coordinator.pub").parse().unwrap(),
        fastrand::Rng::with_seed(1),
    );
    let (part, whole) = {
        let mut packer = Packer::new("t".parse().unwrap());
        assert!(packer.push(&saved("answers.json")).is_empty());
        packer.finish()
    };
    let manifest = std::fs::read(repository().join("deploy/helm/muster/values.yaml")).unwrap();
    for (_, original) in messages("wire.txt")
        .iter()
        .chain(&[(String::new(), part.1), (String::new(), manifest)])
        .cycle()
        .take(2000)
    {
        let (mut bytes, mut unpacker) = (original.clone(), Unpacker::default());
        bytes[rng.usize(..original.len())] ^= rng.u8(1..);
        assert!(
            verifier
                .verify::<Task>(&bytes)
                .ok()
                .is_none_or(|task| task == verifier.verify::<Task>(original).unwrap())
        );
        if let Ok(records) = unpacker.feed::<String>(&bytes) {
            assert!(unpacker.verify(&whole).is_err() || records == [saved("answers.json")]);
        }
        drop((
            Call::read(&bytes),
            Ask::read(&bytes),
            wire::decode::<Heartbeat>(&bytes),
            manifest::read(&bytes),
        ));
    }
}

#[test]
fn what_only_a_newer_peer_knows_is_refused_and_not_ignored() {
    let attempt = serde_json::json!({"task": {"job": "j1", "target": 0}, "number": 1});
    let message = wire::encode(
        &serde_json::json!({"attempt": attempt, "holder": "h", "say": {"sing": 1}, "want": {"tea": []}}),
    );
    assert!(
        matches!(Call::read(&message).unwrap().say, Say::Report(Report::Failed(failure)) if failure.code == Code::TASK_UNSUPPORTED)
    );
    assert!(matches!(Ask::read(&message).unwrap().want, Want::Unknown));
    assert_eq!(
        wire::decode::<Work>(&wire::encode(
            &serde_json::json!({"kind": "upgrade", "to": 2})
        ))
        .unwrap(),
        Work::Unknown
    );
    assert!(
        wire::decode::<Work>(&[2, 0x80])
            .unwrap_err()
            .to_string()
            .contains("upgrade this one")
    );
}

#[test]
fn a_saved_store_opens_whole() {
    needs_lab!();
    let fleet = Fleet::start_server(Muster::new());
    drop(fleet.start_coordinator());
    fleet.with_bus(async |bus| {
        for (subject, bytes) in messages("store.txt") {
            bus.jetstream()
                .publish(subject, bytes.into())
                .await
                .unwrap()
                .await
                .unwrap();
        }
    });
    let _coordinator = fleet
        .office
        .start("coordinator --keep-jobs forever")
        .until_it_says("ready");
    for (command, expected) in
        serde_json::from_str::<serde_json::Map<_, _>>(&saved("answers.json")).unwrap()
    {
        let answer = fleet
            .user()
            .run(&format!("{command} -o json"))
            .exits(0)
            .json();
        assert!(covers(&answer, &expected), "{command}: {answer:#}");
    }
}
