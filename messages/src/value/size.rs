//! Amounts of data.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use bytesize::{ByteSize, GIB, KB, KIB, MIB};

use super::{Invalid, as_text};

/// The sizes that are accepted. It starts at 1000 bytes so that `1KB` is one of them.
const RANGE: RangeInclusive<u64> = KB..=4 * GIB;

/// A number of bytes, written with a unit as in `64MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let fix = "expected a size from 1KiB to 4GiB, such as 64MiB";
        match text.trim().parse::<ByteSize>() {
            Ok(size) if RANGE.contains(&size.as_u64()) => Ok(Self(size.as_u64())),
            _ => Err(Invalid::new(text, "a size", fix)),
        }
    }
}

/// Writes the exact size, in the largest unit up to MiB that divides it.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.0;
        if bytes.is_multiple_of(MIB) {
            write!(f, "{}MiB", bytes / MIB)
        } else if bytes.is_multiple_of(KIB) {
            write!(f, "{}KiB", bytes / KIB)
        } else {
            write!(f, "{bytes}B")
        }
    }
}

as_text!(Size, ["string", "integer"]);
