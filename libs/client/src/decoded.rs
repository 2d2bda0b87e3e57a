//! Decodes lists item by item, so that one item from a newer coordinator does not hide the rest.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// A reply without the items that this build can't decode.
///
/// Before acting on what a list lacks, or on all of it, call [`Decoded::complete`].
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Decoded<T> {
    /// What could be decoded.
    pub value: T,
    /// How many items were left out.
    pub skipped: usize,
}

impl<T> Decoded<T> {
    /// Returns the value, or [`Error::Incomplete`] if any item was left out.
    pub fn complete(self) -> Result<T> {
        match self.skipped {
            0 => Ok(self.value),
            skipped => Err(Error::Incomplete(skipped)),
        }
    }

    /// Converts the value, and keeps the count.
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Decoded<U> {
        Decoded {
            value: convert(self.value),
            skipped: self.skipped,
        }
    }
}

impl<T: DeserializeOwned> Decoded<Vec<T>> {
    /// Decodes each of `items` on its own.
    pub(crate) fn from_items(items: &[Value]) -> Self {
        Self::of_results(items.iter().map(T::deserialize))
    }

    /// Does the same as [`Self::from_items`] for items that are still text, which is faster.
    pub(crate) fn from_raw_items(items: &[Box<RawValue>]) -> Self {
        Self::of_results(items.iter().map(|item| serde_json::from_str(item.get())))
    }

    fn of_results(results: impl ExactSizeIterator<Item = serde_json::Result<T>>) -> Self {
        let count = results.len();
        let value: Vec<T> = results.flatten().collect();
        Self {
            skipped: count - value.len(),
            value,
        }
    }

    /// Decodes the list in one field of a reply, and leaves that list empty.
    pub(crate) fn take_from(reply: &mut Value, field: &str) -> Self {
        match reply.get_mut(field) {
            Some(Value::Array(items)) => Self::from_items(&std::mem::take(items)),
            // Decoding the rest of the reply then reports the malformed field.
            _ => Self::default(),
        }
    }

    /// Adds the next page.
    pub(crate) fn append(&mut self, page: Self) {
        self.value.extend(page.value);
        self.skipped += page.skipped;
    }
}
