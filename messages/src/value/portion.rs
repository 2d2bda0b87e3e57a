//! A share of a job's targets.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, as_text};

/// A share of a job's targets, written as `50`, `10%` or `5 sites`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    /// A number of targets.
    Targets(u32),
    /// A percentage of all targets.
    Percent(u8),
    /// All targets of a number of sites.
    Sites(u32),
}

impl Portion {
    /// Returns how many targets this is in a job that has `targets`, rounding up. For
    /// [`Portion::Sites`] it returns the number of sites.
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
        let fix = "expected a whole number, such as 50, 10% or 5sites";
        parse(&text.trim().to_lowercase())
            .ok_or_else(|| Invalid::new(text, "a number of targets or sites", fix))
    }
}

fn parse(text: &str) -> Option<Portion> {
    let number_end = text.find(|c: char| !c.is_ascii_digit());
    let (number, unit) = text.split_at(number_end.unwrap_or(text.len()));
    let number: u32 = number.parse().ok()?;

    match unit.trim() {
        // JSON writers turn 50 into 50.0.
        "" | ".0" | "host" | "hosts" => Some(Portion::Targets(number)),
        "%" if number <= 100 => Some(Portion::Percent(number.try_into().ok()?)),
        "site" | "sites" => Some(Portion::Sites(number)),
        _ => None,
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
