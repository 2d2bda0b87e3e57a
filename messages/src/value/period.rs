//! Lengths of time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::{Invalid, as_text};

/// A length of time from one second to 30 days, such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(SignedDuration);

impl Period {
    /// The longest period.
    pub const MAX: Self = Self::minutes(30 * 24 * 60);

    /// A period of whole minutes.
    pub const fn minutes(minutes: u16) -> Self {
        Self(SignedDuration::from_mins(minutes as i64))
    }

    /// A period of whole seconds.
    pub const fn seconds(seconds: u16) -> Self {
        Self(SignedDuration::from_secs(seconds as i64))
    }

    /// The moment this long after `start`.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }

    /// The period as a timer takes it.
    pub fn duration(self) -> Duration {
        self.0.unsigned_abs()
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |fix| Invalid::new(text, "a length of time", fix);
        let span = text
            .trim()
            .parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let period = Self(
            span.map_err(|_| invalid("give a number and its unit, as in 90s, 10m, 1h30m or 2d"))?,
        );
        if (Self::seconds(1)..=Self::MAX).contains(&period) {
            Ok(period)
        } else {
            Err(invalid("use 1s to 30d"))
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:#}", self.0).replace(' ', ""))
    }
}

as_text!(Period, "string");
