//! Sets aside the messages that agents have refused, under one key whose size is bounded.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use muster_bus::Error;
use muster_messages::check::Check;
use muster_messages::failure::{Code, describe};
use muster_messages::refusal::Refusal;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::Shared;

const KEY: &str = "refused";
const MOST: usize = 50;
/// So that one site can't push out the others'.
const MOST_OF_A_SENDER: usize = 10;
/// So that a flood of rubbish leaves the store's writes to the jobs.
const PAUSE: Duration = Duration::from_secs(1);
const WARN_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// The subject that it came on, which NATS's permissions vouch for.
    sender: String,
    refusal: Refusal,
}

/// Takes refusals to the store.
#[derive(Clone)]
pub(crate) struct Intake(mpsc::Sender<Entry>);

impl Intake {
    pub(crate) fn start(shared: &Arc<Shared>) -> Self {
        let ((sender, mut receiver), this) = (mpsc::channel(1024), shared.clone());
        // It ends with its last sender, so that a coordinator that stops stores what it has taken.
        shared.running.spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, 1024).await > 0 {
                let add = |kept: Option<&Vec<Entry>>| {
                    Some(batch.iter().fold(kept.cloned().unwrap_or_default(), keep))
                };
                if let Err(error) = this.store.modify(KEY, add).await {
                    tracing::warn!("{}", describe(&error));
                }
                batch.clear();
                this.stopping
                    .run_until_cancelled(tokio::time::sleep(PAUSE))
                    .await;
            }
        });
        Self(sender)
    }

    /// What there is no room for stays only in its agent's log.
    pub(crate) fn take(&self, sender: &str, mut refusal: Refusal) {
        refusal.at = Timestamp::now();
        let _ = self.0.try_send(Entry {
            sender: sender.to_owned(),
            refusal: refusal.bounded(),
        });
    }
}

/// Puts `new` first. A genuine task is offered again and again, and takes one place.
fn keep(kept: Vec<Entry>, new: &Entry) -> Vec<Entry> {
    let is_repeat = |old: &Refusal| {
        (&old.subject, &old.start, old.size)
            == (&new.refusal.subject, &new.refusal.start, new.refusal.size)
    };
    let mut of_sender = 1;
    let stays = |old: &Entry| {
        old.sender != new.sender || {
            let is_other = !is_repeat(&old.refusal);
            of_sender += usize::from(is_other);
            is_other && of_sender <= MOST_OF_A_SENDER
        }
    };
    [new.clone()]
        .into_iter()
        .chain(kept.into_iter().filter(stays))
        .take(MOST)
        .collect()
}

impl Shared {
    /// Newest first.
    pub(crate) async fn refusals(&self) -> Result<Vec<Refusal>, Error> {
        let kept = self
            .store
            .get::<Vec<Entry>>(KEY)
            .await?
            .value
            .unwrap_or_default();
        Ok(kept.into_iter().map(|entry| entry.refusal).collect())
    }
}

pub(crate) fn warning(refusals: &[Refusal], now: Timestamp) -> Option<Check> {
    let Refusal { agent, reason, .. } = refusals
        .first()
        .filter(|last| now.duration_since(last.at) < WARN_FOR)?;
    Some(Check::warning(
        Code::TASK_REFUSED,
        format!("{agent} has refused a message in its queue: {reason}"),
        "see `muster refused`; check who else may publish tasks, and for a wrong signature that agent's --coordinator-key",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(sender: usize, number: usize) -> Entry {
        let refusal = Refusal::new(
            Timestamp::UNIX_EPOCH,
            "agent",
            &number.to_string(),
            "why",
            b"rubbish",
        );
        Entry {
            sender: sender.to_string(),
            refusal,
        }
    }

    fn after(entries: impl IntoIterator<Item = Entry>) -> Vec<String> {
        let kept = entries
            .into_iter()
            .fold(Vec::new(), |kept, new| keep(kept, &new));
        kept.iter()
            .map(|entry| format!("{}/{}", entry.sender, entry.refusal.subject))
            .collect()
    }

    #[test]
    fn a_repeat_takes_one_place_and_a_flood_pushes_out_only_its_senders() {
        assert_eq!(
            after([entry(1, 1), entry(2, 1), entry(1, 2), entry(1, 1)]),
            ["1/1", "1/2", "2/1"]
        );
        let flooded = after(
            [entry(1, 0)]
                .into_iter()
                .chain((0..100).map(|number| entry(2, number))),
        );
        assert_eq!(
            (flooded.len(), &*flooded[0], &*flooded[9], &*flooded[10]),
            (11, "2/99", "2/90", "1/0")
        );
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
        let all = (0..100).map(|sender| Entry {
            sender: sender.to_string(),
            refusal: longest.clone().bounded(),
        });
        let kept = all.fold(Vec::new(), |kept, new| keep(kept, &new));
        assert!(kept.len() == 50 && muster_messages::wire::encode(&kept).len() < 256 << 10);
    }

    #[test]
    fn the_warning_lasts_a_day() {
        let warns_after = |hours| {
            warning(
                &[entry(0, 0).refusal],
                Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours),
            )
        };
        assert!(
            warns_after(23).is_some()
                && warns_after(24).is_none()
                && warning(&[], Timestamp::UNIX_EPOCH).is_none()
        );
    }
}
