//! Decides when a heartbeat is sent, and whether it is a short one.
//!
//! A coordinator of the first release needs a full heartbeat every 5 s. So the agent sends those
//! until the coordinator has said that it knows short ones.

use muster_messages::call::HEARTBEAT;
use muster_messages::value::Period;

/// How many full heartbeats follow a change before the agent asks. NATS may lose the first ones.
const FULL_AFTER_CHANGE: u32 = 2;
/// How many heartbeats lie between two questions. The first release logs a warning for each.
const ASK_EVERY: u32 = 60;
/// One in this many heartbeats is a full one in any case, for a coordinator that has missed the last.
const FULL_EVERY: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Full,
    Short,
}

pub(super) struct Schedule {
    /// The time between short heartbeats. `None` if the roles have none.
    short_interval: Option<Period>,
    is_short_allowed: bool,
    /// How many heartbeats were sent since the last restart, or since short ones were allowed.
    sent: u32,
}

impl Schedule {
    pub(super) fn new(short_interval: Option<Period>) -> Self {
        Self {
            short_interval,
            is_short_allowed: false,
            sent: 0,
        }
    }

    /// Goes back to full heartbeats, since the agent or the coordinators may have changed.
    pub(super) fn restart(&mut self) {
        *self = Self::new(self.short_interval);
    }

    /// Returns whether to ask the coordinator about short heartbeats now.
    pub(super) fn should_ask(&self) -> bool {
        let is_open = self.short_interval.is_some() && !self.is_short_allowed;
        is_open && self.sent % ASK_EVERY == FULL_AFTER_CHANGE
    }

    /// Notes the coordinator's answer. One more full heartbeat then announces the new interval.
    pub(super) fn allow_short(&mut self) {
        self.is_short_allowed = true;
        self.sent = 0;
    }

    /// Counts a heartbeat, and returns its form.
    pub(super) fn next_form(&mut self) -> Form {
        let is_short = self.is_short_allowed && !self.sent.is_multiple_of(FULL_EVERY);
        self.sent = self.sent.wrapping_add(1);
        if is_short { Form::Short } else { Form::Full }
    }

    /// Returns the time from this heartbeat to the next.
    pub(super) fn interval(&self) -> Period {
        match self.short_interval {
            Some(interval) if self.is_short_allowed => interval,
            _ => HEARTBEAT,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Period = Period::minutes(1);

    /// Returns each heartbeat as `F` or `s`, and each question as `?`.
    fn run(schedule: &mut Schedule, heartbeats: usize, is_answered: bool) -> String {
        let mut sent = String::new();
        for _ in 0..heartbeats {
            sent.push(match schedule.next_form() {
                Form::Full => 'F',
                Form::Short => 's',
            });
            if schedule.should_ask() {
                sent.push('?');
                if is_answered {
                    schedule.allow_short();
                }
            }
        }
        sent
    }

    #[test]
    fn heartbeats_are_short_from_the_answer_until_the_next_change() {
        let mut schedule = Schedule::new(Some(MINUTE));

        let expected = format!("FF?F{}Fs", "s".repeat(23));
        assert_eq!(run(&mut schedule, 28, true), expected);
        assert_eq!(schedule.interval(), MINUTE);

        schedule.restart();
        assert_eq!(schedule.interval(), HEARTBEAT);
        assert_eq!(run(&mut schedule, 4, true), "FF?Fs");
    }

    #[test]
    fn without_an_answer_they_stay_as_the_first_release_needs_them() {
        let mut schedule = Schedule::new(Some(MINUTE));

        let expected = format!("FF?{}?F", "F".repeat(60));
        assert_eq!(run(&mut schedule, 63, false), expected);
        assert_eq!(schedule.interval(), HEARTBEAT);
    }

    #[test]
    fn a_role_with_no_short_heartbeats_never_asks() {
        assert_eq!(run(&mut Schedule::new(None), 4, true), "FFFF");
    }
}
