//! Makes the readings that are published in a site's name. A site may send anything.

use std::time::Duration;

use jiff::Timestamp;
use muster_messages::sample::{Reading, Reason, Resources, Trouble, Usage, Via};
use muster_messages::site_stats::HostReading;

const MAX_MESSAGE_BYTES: usize = 800;

/// No real count of cores, bytes, pods or seconds is above this.
const MAX_FIGURE: f64 = 1e18;

/// Returns a site's reading with only possible figures, and a short message that is safe to print.
///
/// It is dated `now`, since a site's clock may be wrong.
pub(super) fn accept(reading: &HostReading, now: Timestamp) -> Reading {
    let outcome = reading.outcome.as_ref();
    Reading {
        via: Via::Node,
        time: now,
        seconds: possible(reading.seconds).unwrap_or_default(),
        certificate_expires: None,
        outcome: outcome.map(possible_usage).map_err(printable),
    }
}

/// Returns the reading of a node that its site has not tried to measure.
pub(super) fn failed(trouble: Trouble, now: Timestamp) -> Reading {
    accept(&HostReading::new(Err(trouble), Duration::ZERO), now)
}

fn possible(figure: f64) -> Option<f64> {
    (0.0..=MAX_FIGURE).contains(&figure).then_some(figure)
}

fn possible_usage(usage: &Usage) -> Usage {
    let check = |used: Result<f64, Reason>| possible(used?).ok_or(Reason::Impossible);
    Usage {
        used: Resources {
            cpu: check(usage.used.cpu),
            memory: check(usage.used.memory),
            pods: check(usage.used.pods),
            disk: check(usage.used.disk),
        },
        memory_free: usage.memory_free.and_then(possible),
        disk_capacity: usage.disk_capacity.and_then(possible),
        disk_free: usage.disk_free.and_then(possible),
    }
}

fn printable(trouble: &Trouble) -> Trouble {
    let message = &trouble.message;
    let start = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    Trouble {
        reason: trouble.reason,
        message: start.replace(char::is_control, " "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepted(outcome: Result<Usage, Trouble>) -> Result<Usage, Trouble> {
        let reading = HostReading::new(outcome, Duration::ZERO);
        accept(&reading, Timestamp::UNIX_EPOCH).outcome
    }

    #[test]
    fn an_impossible_figure_is_unknown_and_the_others_stay() {
        let usage = accepted(Ok(Usage {
            used: Resources {
                cpu: Ok(f64::NAN),
                memory: Ok(-1.0),
                pods: Ok(0.0),
                disk: Ok(f64::INFINITY),
            },
            memory_free: Some(f64::NAN),
            disk_capacity: Some(7.0),
            disk_free: Some(-7.0),
        }));

        let expected = Usage {
            used: Resources {
                cpu: Err(Reason::Impossible),
                memory: Err(Reason::Impossible),
                pods: Ok(0.0),
                disk: Err(Reason::Impossible),
            },
            memory_free: None,
            disk_capacity: Some(7.0),
            disk_free: None,
        };
        assert_eq!(usage, Ok(expected));
    }

    #[test]
    fn a_message_is_cut_short_and_has_no_control_characters() {
        let trouble = accepted(Err(Trouble {
            reason: Reason::Ssh,
            message: format!("\x1b[2J\n{}", "é".repeat(100_000)),
        }));

        let message = trouble.unwrap_err().message;
        assert!(message.starts_with(" [2J é"));
        assert!(message.len() <= MAX_MESSAGE_BYTES);
    }
}
