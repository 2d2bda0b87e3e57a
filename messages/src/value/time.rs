//! Lengths of time and points in time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::{Invalid, as_text};

/// A length of time from one second to 30 days, such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(SignedDuration);

impl Period {
    /// The longest period that is accepted: 30 days.
    pub const MAX: Self = Self::minutes(30 * 24 * 60);

    /// Creates a period of whole minutes.
    pub const fn minutes(minutes: u16) -> Self {
        Self(SignedDuration::from_mins(minutes as i64))
    }

    /// Creates a period of whole seconds.
    pub const fn seconds(seconds: u16) -> Self {
        Self(SignedDuration::from_secs(seconds as i64))
    }

    /// Returns the time this long after `start`, or the latest time that there is.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }

    /// Returns the sum of two periods, or [`Period::MAX`] if that is less.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0)).min(Self::MAX)
    }

    /// Converts the period for use with timers.
    pub const fn duration(self) -> Duration {
        self.0.unsigned_abs()
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |fix| Invalid::new(text, "a duration", fix);
        let period = text
            .trim()
            .parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .map(Self)
            .map_err(|_| invalid("expected a number and a unit, such as 90s, 10m, 1h30m or 2d"))?;

        if !(Self::seconds(1)..=Self::MAX).contains(&period) {
            return Err(invalid("use a duration from 1s to 30d"));
        }
        Ok(period)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:#}", self.0).replace(' ', ""))
    }
}

as_text!(Period, "string");

/// A [`Period`], or no time at all, which is written as `0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay(pub Option<Period>);

impl FromStr for Delay {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        if text == "0" || text.parse::<Span>().is_ok_and(|span| span.is_zero()) {
            return Ok(Self(None));
        }
        text.parse().map(|period| Self(Some(period)))
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(period) => period.fmt(f),
            None => f.pad("0s"),
        }
    }
}

as_text!(Delay, ["string", "integer"]);

/// A point in time, written as a date and a time with its offset from UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(pub Timestamp);

impl FromStr for Moment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fix = "expected a date, a time and a UTC offset, such as 2027-01-31T22:00+01:00 or \
                   2027-01-31T21:00Z";
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| Invalid::new(text, "a timestamp", fix))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(Moment, "string");
