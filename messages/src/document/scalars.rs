//! How strings, booleans and numbers are read.

use std::num::NonZeroU16;

use super::field::{Field, Read};

impl Read for String {
    fn read(field: Field<'_>) -> Option<Self> {
        field.parse()
    }
}

/// A string that is never read as Windows-1252, such as the manifests inside a job file.
///
/// In a document that is not Unicode, only ASCII is certain to mean what its author wrote, so
/// anything else is refused.
pub(crate) struct UnicodeText(String);

impl UnicodeText {
    pub(crate) fn into_string(self) -> String {
        self.0
    }
}

impl Read for UnicodeText {
    fn read(field: Field<'_>) -> Option<Self> {
        let text: String = field.parse()?;
        if !text.is_ascii() {
            field.require_unicode();
        }
        // The text is returned even with a problem, so that it is not also reported as missing.
        Some(Self(text))
    }
}

impl Read for bool {
    fn read(field: Field<'_>) -> Option<Self> {
        let text: String = field.parse()?;
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            other => field.refuse(format!("{other:?} is neither true nor false")),
        }
    }
}

impl Read for NonZeroU16 {
    fn read(field: Field<'_>) -> Option<Self> {
        let text: String = field.parse()?;
        let digits = text.trim();
        // Spreadsheets and JSON writers turn 22 into 22.0.
        let digits = digits.strip_suffix(".0").unwrap_or(digits);
        match digits.parse() {
            Ok(number) => Some(number),
            Err(_) => field.refuse(format!("{text:?} is not a whole number from 1 to 65535")),
        }
    }
}

impl Read for u64 {
    fn read(field: Field<'_>) -> Option<Self> {
        let text: String = field.parse()?;
        match text.trim().parse() {
            Ok(number) => Some(number),
            Err(_) => field.refuse(format!("{text:?} is not a whole number")),
        }
    }
}
