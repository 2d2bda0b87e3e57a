//! Reads YAML and JSON that people wrote, and reports every problem with its line and field.
//!
//! serde does not fit this job: it stops at the first error, and it turns `1.20` or `007` into a
//! number before a type sees it. Here each scalar stays text until its field's type parses it.
//!
//! A document is read in three stages:
//!
//! 1. `encoding` turns bytes into text.
//! 2. `parser` turns the text into a `tree` of strings with line numbers.
//! 3. Each type's [`Read`] implementation takes its value from a [`Field`] of that tree.

mod encoding;
mod field;
mod hints;
mod parser;
mod problem;
mod scalars;
pub(crate) mod tree;

pub use encoding::{decode, decode_unicode};
pub use field::{Field, Fields, Read};
pub(crate) use hints::{MARKDOWN_FENCE_HINT, is_markdown_fence};
pub(crate) use parser::{parse, parse_optional};
pub use problem::Problem;
pub(crate) use scalars::UnicodeText;

use field::Context;
use tree::Node;

/// Reads a job file or a request, or lists all its problems in the order of their lines.
///
/// Bytes that are not Unicode are read as Windows-1252, as [`decode`] describes. Use
/// [`read_unicode`] for other files.
pub fn read<T: Read>(bytes: &[u8]) -> Result<T, Vec<Problem>> {
    match decode_unicode(bytes) {
        Ok(text) => read_text(&text, Context::default()),
        Err(problem) => read_text(&decode(bytes), Context::with_encoding_problem(problem)),
    }
}

/// Reads a document as [`read`] does, but refuses bytes that [`decode_unicode`] refuses.
pub fn read_unicode<T: Read>(bytes: &[u8]) -> Result<T, Vec<Problem>> {
    let text = decode_unicode(bytes).map_err(|problem| vec![problem])?;
    read_text(&text, Context::default())
}

/// Reads one node of a document that is already parsed.
pub(crate) fn read_tree<T: Read>(root: &Node) -> Result<T, Vec<Problem>> {
    Context::default().read(root)
}

fn read_text<T: Read>(text: &str, context: Context) -> Result<T, Vec<Problem>> {
    let root = parse(text).map_err(|problem| vec![problem])?;
    context.read(&root)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_read_as_json() {
        let json = "[\"\u{7f}\u{85}\u{2028}\u{ffff}\", \"\\ud83d\\ude00\\/\"]";
        assert_eq!(
            read::<Vec<String>>(json.as_bytes()).unwrap(),
            ["\u{7f}\u{85}\u{2028}\u{ffff}", "😀/"]
        );
    }

    #[test]
    fn only_the_strict_reader_refuses_windows_1252() {
        let bytes = b"- tea\n- caf\xe9";

        assert_eq!(read::<Vec<String>>(bytes).unwrap(), ["tea", "café"]);
        let problems = read_unicode::<Vec<String>>(bytes).unwrap_err();
        assert_eq!(problems[0].line, Some(2));
    }
}
