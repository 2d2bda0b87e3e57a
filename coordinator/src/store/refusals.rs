//! The latest messages that agents have refused, kept under one key of bounded size.

use std::time::Duration;

use jiff::Timestamp;
use muster_messages::failure::describe;
use muster_messages::refusal::Refusal;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::kv::Kv;
use crate::error::Error;
use crate::lifetime::Lifetime;

const KEY: &str = "refused";
const MAX_ENTRIES: usize = 50;
/// Keeps one site from pushing out the entries of the others.
const MAX_ENTRIES_PER_SENDER: usize = 10;
/// How many refusals may wait to be stored.
const INTAKE_CAPACITY: usize = 1024;
/// Keeps a flood of invalid messages from using the writes that jobs need.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// The subject that the refusal came on. NATS permissions tie it to the sender's role.
    sender: String,
    refusal: Refusal,
}

impl Entry {
    /// Returns whether both entries are about the same message.
    fn is_same_message(&self, other: &Self) -> bool {
        self.refusal.subject == other.refusal.subject
            && self.refusal.start == other.refusal.start
            && self.refusal.size == other.refusal.size
    }
}

/// A handle on the stored refusals.
#[derive(Clone)]
pub(crate) struct Refusals {
    kv: Kv,
}

impl Refusals {
    pub(crate) fn new(kv: Kv) -> Self {
        Self { kv }
    }

    /// Returns the stored refusals, newest first.
    pub(crate) async fn list(&self) -> Result<Vec<Refusal>, Error> {
        let entries: Vec<Entry> = self.kv.get(KEY).await?.value.unwrap_or_default();
        Ok(entries.into_iter().map(|entry| entry.refusal).collect())
    }

    /// Starts to store, in batches, the refusals that are added to the returned intake.
    ///
    /// The writer ends when the intake is dropped, so a coordinator that stops still stores the
    /// refusals that it has received.
    pub(crate) fn start_intake(self, lifetime: &Lifetime) -> RefusalIntake {
        let (sender, receiver) = mpsc::channel(INTAKE_CAPACITY);
        lifetime.spawn_to_completion(self.write_batches(receiver, lifetime.clone()));
        RefusalIntake { sender }
    }

    async fn write_batches(self, mut receiver: mpsc::Receiver<Entry>, lifetime: Lifetime) {
        let mut batch = Vec::new();
        while receiver.recv_many(&mut batch, INTAKE_CAPACITY).await > 0 {
            let add_batch = |stored: Option<&Vec<Entry>>| {
                let stored = stored.cloned().unwrap_or_default();
                Some(batch.iter().fold(stored, prepend))
            };
            if let Err(error) = self.kv.modify(KEY, add_batch).await {
                tracing::warn!("{}", describe(&error));
            }

            batch.clear();
            let interval = tokio::time::sleep(WRITE_INTERVAL);
            lifetime.until_stopped(interval).await;
        }
    }
}

/// Queues refusals to be stored, in the order in which they are added.
pub(crate) struct RefusalIntake {
    sender: mpsc::Sender<Entry>,
}

impl RefusalIntake {
    /// Adds a refusal that came on `subject`. If the queue is full, the refusal is dropped and
    /// remains only in its agent's log.
    pub(crate) fn add(&self, subject: &str, mut refusal: Refusal) {
        refusal.at = Timestamp::now();
        let _ = self.sender.try_send(Entry {
            sender: subject.to_owned(),
            refusal: refusal.bounded(),
        });
    }
}

/// Puts `new` at the front of `entries`, and drops those that exceed the limits.
///
/// A valid task that is refused is offered repeatedly, so a repeat replaces its old entry.
fn prepend(entries: Vec<Entry>, new: &Entry) -> Vec<Entry> {
    let mut kept = vec![new.clone()];
    let mut from_sender = 1;
    for old in entries {
        if old.sender == new.sender {
            if old.is_same_message(new) || from_sender == MAX_ENTRIES_PER_SENDER {
                continue;
            }
            from_sender += 1;
        }
        kept.push(old);
    }
    kept.truncate(MAX_ENTRIES);
    kept
}

#[cfg(test)]
mod tests {
    use muster_messages::wire;

    use super::*;

    fn entry(sender: usize, number: usize) -> Entry {
        let subject = number.to_string();
        Entry {
            sender: sender.to_string(),
            refusal: Refusal::new(Timestamp::UNIX_EPOCH, "agent", &subject, "why", b"invalid"),
        }
    }

    fn store(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
        let entries = entries.into_iter();
        entries.fold(Vec::new(), |stored, new| prepend(stored, &new))
    }

    /// Returns each entry as `SENDER/NUMBER`.
    fn names(entries: &[Entry]) -> Vec<String> {
        entries
            .iter()
            .map(|entry| format!("{}/{}", entry.sender, entry.refusal.subject))
            .collect()
    }

    #[test]
    fn a_repeat_replaces_its_old_entry() {
        let stored = store([entry(1, 1), entry(2, 1), entry(1, 2), entry(1, 1)]);
        assert_eq!(names(&stored), ["1/1", "1/2", "2/1"]);
    }

    #[test]
    fn a_flood_pushes_out_only_the_entries_of_its_sender() {
        let flood = (0..100).map(|number| entry(2, number));
        let stored = names(&store([entry(1, 0)].into_iter().chain(flood)));

        assert_eq!(stored.len(), 11);
        assert_eq!(stored[0], "2/99");
        assert_eq!(stored[9], "2/90");
        assert_eq!(stored[10], "1/0");
    }

    #[test]
    fn the_longest_list_fits_one_message() {
        let mut longest = entry(0, 0).refusal;
        for text in [
            &mut longest.agent,
            &mut longest.subject,
            &mut longest.reason,
            &mut longest.start,
        ] {
            *text = "€".repeat(100_000);
        }

        let stored = store((0..100).map(|sender| Entry {
            sender: sender.to_string(),
            refusal: longest.clone().bounded(),
        }));
        assert_eq!(stored.len(), 50);
        assert!(wire::encode(&stored).len() < 256 << 10);
    }
}
