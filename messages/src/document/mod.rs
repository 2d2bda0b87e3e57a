//! Reads YAML and JSON that people wrote, and reports every problem with its line and field.
//!
//! serde stops at the first error, and turns `1.20` or `007` into a number before a type sees it. Here each scalar
//! stays text until its field's type parses it.

mod field;
pub(crate) mod tree;

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use field::{Field, Fields, Read};

/// One thing that is wrong with a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The line, from 1. Input that came from flags has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The field's path, such as `hosts[2].address`; empty for the document as a whole.
    pub field: String,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    /// A problem with a field, on no particular line.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            line: None,
            field: field.into(),
            message: message.into(),
        }
    }

    /// From each field, whether it has the problem, and the message.
    pub(crate) fn those_that_hold(
        faults: impl IntoIterator<Item = (impl Into<String>, bool, impl Into<String>)>,
    ) -> Vec<Self> {
        faults
            .into_iter()
            .filter(|(_, holds, _)| *holds)
            .map(|(field, _, message)| Self::new(field, message))
            .collect()
    }

    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            ..Self::new("", message)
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

/// Reads a document, or lists all its problems in the order of their lines.
pub fn read<T: Read>(bytes: &[u8]) -> Result<T, Vec<Problem>> {
    read_tree(&*parse(&decode(bytes)).map_err(|problem| vec![problem])?)
}

pub(crate) fn parse(text: &str) -> Result<std::rc::Rc<tree::Node>, Problem> {
    tree::parse(&json_as_yaml(text)).map_err(|problem| with_hint(problem, text))
}

pub(crate) fn read_tree<T: Read>(root: &tree::Node) -> Result<T, Vec<Problem>> {
    let problems = RefCell::default();
    let value = T::read(Field::root(root, &problems));
    let mut problems: Vec<Problem> = problems.into_inner();
    problems.sort_by_key(|problem| problem.line);
    value.filter(|_| problems.is_empty()).ok_or(problems)
}

/// JSON's strings may hold characters that YAML takes only as escapes.
fn json_as_yaml(text: &str) -> Cow<'_, str> {
    let is_barred = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !text.contains(is_barred) || serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if is_barred(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Adds the likely cause of a syntax error, which is hard to see and which the parser notices a line late.
fn with_hint(mut problem: Problem, text: &str) -> Problem {
    let hint = |line: &str| match line.trim_start_matches(' ') {
        rest if rest.starts_with('\t') => Some("is indented with a tab; use spaces"),
        rest if rest.contains('\u{a0}') => {
            Some("has a no-break space, as pasted from a web page; use a plain one")
        }
        rest if rest.starts_with("//") => Some("has //, but a comment starts with #"),
        _ => None,
    };
    let near = text.lines().zip(1..).take(problem.line.unwrap_or_default());
    if let Some((number, hint)) = near
        .filter_map(|(line, number)| Some((number, hint(line)?)))
        .last()
    {
        problem.message += &format!("; line {number} {hint}");
    }
    problem
}

/// Decodes text as editors save it: UTF-8, UTF-16 with a byte order mark, or else Windows-1252.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (_, encoding, true) if encoding == encoding_rs::UTF_8 => {
            encoding_rs::WINDOWS_1252.decode(bytes).0
        }
        (text, ..) => text,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_is_read_as_json() {
        let json = "[\"\u{7f}\u{85}\u{2028}\u{ffff}\", \"\\ud83d\\ude00\\/\"]";
        assert_eq!(
            super::read::<Vec<String>>(json.as_bytes()).unwrap(),
            ["\u{7f}\u{85}\u{2028}\u{ffff}", "😀/"]
        );
    }
}
