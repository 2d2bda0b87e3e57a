//! Limits how many messages the cluster agent handles at once.
//!
//! Each subject has its own limit, and each site has its own subject. A site that sends too much is
//! therefore refused without delaying other sites or the coordinator.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// The limit for one subject. A task has one request open at a time, or a few for a download.
const MAX_PER_SUBJECT: usize = 1024;

/// The limit for all subjects together, since a client with no permissions set can use any subject.
const MAX_TOTAL: usize = 16 * MAX_PER_SUBJECT;

/// Counts the messages that are being handled.
#[derive(Default)]
pub(super) struct InFlight(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    /// A subject with no messages has no entry.
    by_subject: HashMap<String, usize>,
    total: usize,
}

/// The right to handle one message. Dropping it makes room for another.
pub(super) struct Permit {
    counts: Arc<Mutex<Counts>>,
    subject: String,
}

impl InFlight {
    /// Returns a permit for a message on `subject`, or `None` if a limit has been reached.
    pub(super) fn try_acquire(&self, subject: &str) -> Option<Permit> {
        let mut counts = self.0.lock();
        let on_subject = counts.by_subject.get(subject).copied().unwrap_or(0);
        if on_subject >= MAX_PER_SUBJECT || counts.total >= MAX_TOTAL {
            return None;
        }

        counts.by_subject.insert(subject.to_owned(), on_subject + 1);
        counts.total += 1;
        Some(Permit {
            counts: self.0.clone(),
            subject: subject.to_owned(),
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        counts.total -= 1;
        match counts.by_subject.get_mut(&self.subject) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                counts.by_subject.remove(&self.subject);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_at_its_limit_does_not_affect_another() {
        let in_flight = InFlight::default();
        let mut permits: Vec<_> = (0..2 * MAX_PER_SUBJECT)
            .filter_map(|_| in_flight.try_acquire("shop-1"))
            .collect();

        assert_eq!(permits.len(), MAX_PER_SUBJECT);
        assert!(in_flight.try_acquire("shop-2").is_some());

        permits.pop();
        assert!(in_flight.try_acquire("shop-1").is_some());
    }

    #[test]
    fn many_subjects_share_a_total_limit_and_leave_nothing_behind() {
        let in_flight = InFlight::default();
        let permits: Vec<_> = (0..2 * MAX_TOTAL)
            .filter_map(|number| in_flight.try_acquire(&number.to_string()))
            .collect();
        assert_eq!(permits.len(), MAX_TOTAL);

        drop(permits);
        let counts = in_flight.0.lock();
        assert_eq!(counts.total, 0);
        assert!(counts.by_subject.is_empty());
    }
}
