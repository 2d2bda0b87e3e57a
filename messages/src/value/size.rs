//! Amounts of data.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, as_text};

/// A number of bytes, such as `64MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bytes = text
            .trim()
            .parse::<bytesize::ByteSize>()
            .ok()
            .map(|size| size.as_u64());
        let fix = "write it as in 64MiB, from 1KiB to 4GiB";
        bytes
            .filter(|bytes| (1000..=4 << 30).contains(bytes))
            .map(Self)
            .ok_or_else(|| Invalid::new(text, "a size", fix))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shift, unit) = [(20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| self.0.trailing_zeros() >= *shift)
            .unwrap_or((0, "B"));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

as_text!(Size, ["string", "integer"]);
