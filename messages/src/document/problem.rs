//! A mistake in a document, with its location.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One thing that is wrong with a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The line number, from 1. Input that came from flags has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The field's path, such as `hosts[2].address`; empty for the document as a whole.
    pub field: String,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    /// Creates a problem with a field, on no particular line.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            line: None,
            field: field.into(),
            message: message.into(),
        }
    }

    /// Creates a problem on a line, with no particular field.
    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self::new("", message).on_line(line)
    }

    /// Sets the line number.
    pub(crate) fn on_line(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}
