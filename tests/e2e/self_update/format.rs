//! The frozen formats with which an agent is upgraded and renewed.
//!
//! An old agent must read what a new coordinator and CLI write, and the reverse. So each message must
//! stay as it is in `tests/formats/self-update.json`, apart from added fields that an old agent may
//! ignore. Never change a sample to make a test pass.

use muster_bus::{Signable, Signer};
use muster_messages::call::{Announcement, Call, ClaimAnswer};
use muster_messages::self_update::{BinaryManifest, Renewal};
use muster_messages::task::{Task, Work};
use muster_messages::wire;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::repository;

fn samples() -> Value {
    let path = repository().join("tests/formats/self-update.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Returns whether `now` has all that `frozen` has. It may have further fields.
fn includes(now: &Value, frozen: &Value) -> bool {
    match frozen.as_object() {
        Some(fields) => fields
            .iter()
            .all(|(name, value)| now.get(name).is_some_and(|it| includes(it, value))),
        None => now == frozen,
    }
}

/// Reads a sample as a message, and checks that writing it again loses and changes nothing.
#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned>(frozen: &Value) -> T {
    let message: T = wire::decode(&wire::encode(frozen)).unwrap();
    let written: Value = wire::decode(&wire::encode(&message)).unwrap();
    assert!(
        includes(&written, frozen),
        "{written}\nlacks a part of\n{frozen}"
    );
    message
}

#[test]
fn every_message_of_an_upgrade_and_a_renewal_is_read_and_written_as_before() {
    let samples = samples();

    let upgrade: Task = round_trip(&samples["upgrade"]);
    assert!(matches!(upgrade.work, Work::AgentUpgrade(_)));
    let renewal: Task = round_trip(&samples["renew"]);
    assert!(matches!(renewal.work, Work::AgentRenew(_)));

    round_trip::<Announcement>(&samples["announcement"]);
    round_trip::<ClaimAnswer>(&samples["claimAnswer"]);
    for call in samples["calls"].as_array().unwrap() {
        round_trip::<Call>(call);
    }
    round_trip::<BinaryManifest>(&samples["manifest"]);
    round_trip::<Renewal>(&samples["renewal"]);
}

#[test]
fn the_root_key_signs_as_before() {
    assert_eq!(BinaryManifest::PURPOSE, "muster agent binary\0");
    assert_eq!(Renewal::PURPOSE, "muster agent renewal\0");

    // A later manifest may have a field that this build does not know.
    #[derive(Serialize, serde::Deserialize)]
    struct Later(Value);
    impl Signable for Later {
        const PURPOSE: &str = BinaryManifest::PURPOSE;
    }
    let mut later = samples()["manifest"].clone();
    later["future"] = json!(true);

    let root: Signer = Signer::generate().parse().unwrap();
    let read: BinaryManifest = root
        .verifier()
        .verify_unendorsed(&root.sign(&Later(later)))
        .unwrap();
    assert_eq!(read, round_trip(&samples()["manifest"]));
}
