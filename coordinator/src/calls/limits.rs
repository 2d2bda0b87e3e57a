//! Bounds the calls that each role has in progress, so that one role can't exhaust the
//! coordinator's memory.
//!
//! A call past a bound gets no reply, and its agent calls again after a few seconds. Each role has
//! separate budgets, so neither waiting calls nor other work can keep a claim from being
//! renewed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use muster_messages::call::{Call, CallBody};
use parking_lot::Mutex;

/// A call costs one unit, and one more for each full chunk of this size in its message.
const UNIT_BYTES: usize = 16 * 1024;

/// How long the report of a session keeps its permit, so that a site can't flood the audit log.
pub(super) const SESSION_REPORT_HOLD: Duration = Duration::from_secs(6);

/// A budget that calls are counted against.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Budget {
    /// Long polls, while they renew their claims.
    Renewing,
    /// Long polls, while they wait for a change.
    Waiting,
    /// A site's calls about stats.
    Stats,
    /// A site's reports of sessions.
    Sessions,
    /// Every other call.
    Working,
}

impl Budget {
    fn of(call: &Call) -> Self {
        match call.say {
            CallBody::Hold(_) if call.holder.is_some() => Self::Renewing,
            _ => Self::Working,
        }
    }

    /// Returns how many units one role may use.
    fn units(self) -> usize {
        match self {
            // These end within a few writes to the store. It is at most 256 MiB of messages.
            Self::Renewing | Self::Working => 16_384,
            // Each open task of a role may have a long poll, and one job may have 100,000 tasks.
            Self::Waiting => 131_072,
            // Each agent of a site has one at a time, and it is well under 1 MiB.
            Self::Stats => 256,
            // With the time for which each is held, that is 600 in a minute.
            Self::Sessions => 60,
        }
    }
}

/// One budget of one role.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Account {
    /// The subject that the role calls on. NATS permissions tie it to the role.
    subject: String,
    budget: Budget,
}

/// Counts the units that each role is using. Clones share the counts.
#[derive(Clone, Default)]
pub(super) struct CallLimits {
    used: Arc<Mutex<HashMap<Account, usize>>>,
}

/// A call's share of a budget, which it gives back when it is dropped.
pub(super) struct Permit {
    limits: CallLimits,
    account: Account,
    units: usize,
}

impl CallLimits {
    /// Admits a call of this size that came on `subject`, unless its role's budget is used up.
    pub(super) fn admit(&self, subject: &str, call: &Call, bytes: usize) -> Option<Permit> {
        self.admit_to(Budget::of(call), subject, bytes)
    }

    /// Admits a call about stats as [`Self::admit`] does.
    pub(super) fn admit_stats(&self, subject: &str, bytes: usize) -> Option<Permit> {
        self.admit_to(Budget::Stats, subject, bytes)
    }

    /// Admits the report of a session as [`Self::admit`] does.
    pub(super) fn admit_session_report(&self, subject: &str, bytes: usize) -> Option<Permit> {
        self.admit_to(Budget::Sessions, subject, bytes)
    }

    fn admit_to(&self, budget: Budget, subject: &str, bytes: usize) -> Option<Permit> {
        let account = Account {
            subject: subject.to_owned(),
            budget,
        };
        self.take(account, 1 + bytes / UNIT_BYTES)
    }

    fn take(&self, account: Account, units: usize) -> Option<Permit> {
        let mut used = self.used.lock();
        let total = used.get(&account).unwrap_or(&0) + units;
        if total > account.budget.units() {
            return None;
        }

        used.insert(account.clone(), total);
        Some(Permit {
            limits: self.clone(),
            account,
            units,
        })
    }
}

impl Permit {
    /// Moves a long poll to its role's budget for waiting. Returns `None` if that is used up.
    pub(super) fn start_waiting(self) -> Option<Self> {
        let account = Account {
            subject: self.account.subject.clone(),
            budget: Budget::Waiting,
        };
        self.limits.take(account, self.units)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut used = self.limits.used.lock();
        let Some(total) = used.get_mut(&self.account) else {
            return;
        };
        *total -= self.units;
        if *total == 0 {
            used.remove(&self.account);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use muster_messages::call::AttemptStatus;
    use muster_messages::inventory::MOST_HOSTS;
    use muster_messages::task::{Attempt, TaskId};

    use super::*;

    fn call(body: CallBody) -> Call {
        let task = TaskId {
            job: "j1".parse().unwrap(),
            target: 0,
        };
        Call {
            attempt: Attempt { task, number: 1 },
            holder: Some("key".to_owned()),
            say: body,
        }
    }

    #[test]
    fn a_flood_uses_up_only_its_own_roles_budget_and_only_while_it_lasts() {
        let limits = CallLimits::default();
        let work = call(CallBody::Vouch);

        let flood: Vec<_> = iter::from_fn(|| limits.admit("shop", &work, 256 << 10)).collect();
        assert!(flood.len() < 1024);
        assert!(limits.admit("other", &work, 256 << 10).is_some());

        drop(flood);
        assert!(limits.used.lock().is_empty());
    }

    #[test]
    fn a_claim_is_renewed_even_when_its_role_can_neither_work_nor_wait() {
        let limits = CallLimits::default();
        let work = call(CallBody::Vouch);
        let hold = call(CallBody::Hold(AttemptStatus::Working));

        let working: Vec<_> = iter::from_fn(|| limits.admit("shop", &work, 0)).collect();
        let waiting: Vec<_> =
            iter::from_fn(|| limits.admit("shop", &hold, 0)?.start_waiting()).collect();
        assert!(!working.is_empty());
        assert!(waiting.len() > MOST_HOSTS);

        assert!(limits.admit("shop", &hold, 0).is_some());
    }
}
