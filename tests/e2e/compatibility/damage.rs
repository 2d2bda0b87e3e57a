//! Golden messages with one byte changed.

use muster_bus::Verifier;
use muster_messages::call::{Call, Heartbeat};
use muster_messages::task::Task;
use muster_messages::ticket::Ask;
use muster_messages::transfer::{Packer, Unpacker};
use muster_messages::{manifest, wire};

use super::samples::{read_hex_lines, read_text};
use crate::support::repository;

#[test]
fn no_damaged_task_is_verified_and_no_damaged_message_panics() {
    let verifier: Verifier = read_text("coordinator.pub").parse().unwrap();
    let record = read_text("answers.json");
    let mut packer = Packer::new("t".parse().unwrap());
    assert!(packer.push(&record).is_empty());
    let ((_, part), whole) = packer.finish();

    let mut originals: Vec<_> = read_hex_lines("wire.txt")
        .into_iter()
        .map(|(_, bytes)| bytes)
        .collect();
    originals.push(part);
    originals.push(std::fs::read(repository().join("deploy/helm/muster/values.yaml")).unwrap());

    let mut random = fastrand::Rng::with_seed(1);
    for original in originals.iter().cycle().take(2000) {
        let mut damaged = original.clone();
        damaged[random.usize(..original.len())] ^= random.u8(1..);

        if let Ok(task) = verifier.verify::<Task>(&damaged) {
            assert_eq!(task, verifier.verify::<Task>(original).unwrap());
        }
        let mut unpacker = Unpacker::default();
        if let Ok(records) = unpacker.feed::<String>(&damaged) {
            assert!(unpacker.verify(&whole).is_err() || records == [record.as_str()]);
        }

        // These may accept or refuse it, but must not panic.
        let _ = Call::read(&damaged);
        let _ = Ask::read(&damaged);
        let _ = wire::decode::<Heartbeat>(&damaged);
        let _ = manifest::read(&damaged);
    }
}
