//! Shares of a job's targets, and points in time.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::{Invalid, as_text};

/// Some of a job's targets: `50`, `10%` or `5 sites`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    /// So many.
    Targets(u32),
    /// Of all of them.
    Percent(u8),
    /// Those of so many sites.
    Sites(u32),
}

impl Portion {
    /// How many targets, or sites, that is in a job of this size. It rounds up.
    pub fn of(self, targets: usize) -> usize {
        match self {
            Self::Targets(count) | Self::Sites(count) => count as usize,
            Self::Percent(percent) => (targets * usize::from(percent)).div_ceil(100),
        }
    }
}

impl FromStr for Portion {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_lowercase();
        let (number, unit) = lower.split_at(
            lower
                .find(|c: char| !c.is_ascii_digit())
                .unwrap_or(lower.len()),
        );
        let portion = match unit.trim() {
            "" | ".0" | "host" | "hosts" => number.parse().ok().map(Self::Targets),
            "%" => number
                .parse()
                .ok()
                .filter(|percent| *percent <= 100)
                .map(Self::Percent),
            "site" | "sites" => number.parse().ok().map(Self::Sites),
            _ => None,
        };
        portion.ok_or_else(|| {
            Invalid::new(
                text,
                "a share of the targets",
                "write a whole number, as in 50, 10% or 5sites",
            )
        })
    }
}

impl fmt::Display for Portion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Targets(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Sites(1) => f.write_str("1 site"),
            Self::Sites(count) => write!(f, "{count} sites"),
        }
    }
}

as_text!(Portion, ["string", "integer"]);

/// A date and a time, with its offset from UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment(pub Timestamp);

impl FromStr for Moment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fix = "give the date, the time and its offset, as in 2027-01-31T22:00+01:00 or 2027-01-31T21:00Z";
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| Invalid::new(text, "a point in time", fix))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(Moment, "string");
