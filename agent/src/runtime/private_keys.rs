//! Removes private keys in PEM from text that arrives in pieces.

use std::sync::LazyLock;

use regex::Regex;

use super::redact::HIDDEN;

/// How much is removed after a key's first line if its last line does not come.
const MAX_KEY_BYTES: usize = 8 * 1024;

/// The length from which a word may be a key's base64.
const MIN_BASE64_WORD_BYTES: usize = 40;

static DELIMITER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY-----").expect("the pattern is fixed")
});

/// Removes the private keys in one file, also those that span several pieces of it.
#[derive(Default)]
pub(crate) struct KeyFilter {
    /// How many more bytes may belong to a key that has begun.
    bytes_to_drop: usize,
}

impl KeyFilter {
    /// Returns the next piece of the file, with a placeholder for each private key.
    pub(crate) fn apply(&mut self, text: &str) -> String {
        let mut kept = String::new();
        let mut position = 0;

        for delimiter in DELIMITER.find_iter(text) {
            let is_begin = delimiter.as_str().starts_with("-----BEGIN");
            if is_begin && is_only_mentioned(&text[delimiter.end()..]) {
                continue;
            }

            kept += self.skip_key(&text[position..delimiter.start()]);
            position = delimiter.end();
            if is_begin {
                kept += HIDDEN;
                self.bytes_to_drop = MAX_KEY_BYTES;
            } else {
                self.bytes_to_drop = 0;
            }
        }

        kept += self.skip_key(&text[position..]);
        kept
    }

    /// Returns the part of `text` that can't belong to the current key.
    fn skip_key<'t>(&mut self, text: &'t str) -> &'t str {
        let start = text.ceil_char_boundary(self.bytes_to_drop);
        self.bytes_to_drop = self.bytes_to_drop.saturating_sub(text.len());
        &text[start..]
    }
}

/// Returns whether the line continues with ordinary words after a `BEGIN` delimiter.
fn is_only_mentioned(after_delimiter: &str) -> bool {
    let rest = after_delimiter.lines().next().unwrap_or_default();
    rest.starts_with([' ', '"', '\''])
        && rest.contains(char::is_alphabetic)
        && rest
            .split(' ')
            .all(|word| word.len() < MIN_BASE64_WORD_BYTES)
}
