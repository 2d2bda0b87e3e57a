//! Removes private keys in PEM from text that arrives in pieces.

use std::sync::LazyLock;

use regex::Regex;

use super::redact::HIDDEN;

/// How far the next line of a key may be from the last. In a log, other lines can come between.
const MAX_GAP_BYTES: usize = 8 * 1024;

/// The length from which a word may be a key's base64.
const MIN_BASE64_WORD_BYTES: usize = 40;

static DELIMITER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY-----").expect("the pattern is fixed")
});

/// Matches a key's last line of base64, which may be short, and may be quoted or have a prefix.
static LAST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(^|[\s:"])([A-Za-z0-9+/=]{2})+(\\n|"|\s*$)"#).expect("the pattern is fixed")
});

/// Removes the private keys in one file, also those that span several pieces of it.
///
/// After a `BEGIN` delimiter, it removes only the lines that can be part of a key.
#[derive(Default)]
pub(crate) struct KeyFilter {
    /// For how many more bytes a key that has begun may go on.
    bytes_to_watch: usize,
    /// Whether the key began at the start of a line, and only lines of base64 have followed.
    is_unbroken: bool,
    /// Whether the key's last line of base64 may come next.
    expects_last_line: bool,
    /// Whether the latest line that was kept has a placeholder, which stands for the next ones too.
    follows_placeholder: bool,
}

impl KeyFilter {
    /// Returns the next piece of the file, with a placeholder for each private key.
    pub(crate) fn apply(&mut self, text: &str) -> String {
        let mut kept = String::new();
        for line in text.split_inclusive('\n') {
            self.add_line(line, &mut kept);
        }
        kept
    }

    fn add_line(&mut self, line: &str, kept: &mut String) {
        let start = kept.len();
        let mut position = 0;

        for delimiter in DELIMITER.find_iter(line) {
            if delimiter.as_str().starts_with("-----END") {
                if self.bytes_to_watch == 0 {
                    continue;
                }
                *self = Self::default();
            } else if is_only_mentioned(&line[delimiter.end()..]) {
                continue;
            } else {
                let before = &line[position..delimiter.start()];
                if self.bytes_to_watch == 0 || !has_base64(before) {
                    *kept += before;
                }
                *kept += HIDDEN;
                *self = Self {
                    bytes_to_watch: MAX_GAP_BYTES,
                    is_unbroken: before.trim().is_empty(),
                    expects_last_line: false,
                    follows_placeholder: true,
                };
            }
            position = delimiter.end();
        }

        let rest = &line[position..];
        let is_line_empty = kept.len() == start;
        let ending = if line.ends_with('\n') { "\n" } else { "" };

        if self.is_part_of_key(rest) {
            if !is_line_empty {
                *kept += ending;
            } else if !self.follows_placeholder {
                kept.extend([HIDDEN, ending]);
            }
            self.follows_placeholder = true;
        } else if position == 0 {
            *kept += rest;
            self.follows_placeholder = false;
        } else if !is_line_empty || !rest.trim().is_empty() {
            *kept += rest;
        }
    }

    /// Returns whether the next line can belong to a key that has begun.
    fn is_part_of_key(&mut self, line: &str) -> bool {
        if self.bytes_to_watch == 0 {
            return false;
        }

        let text = line.trim();
        self.is_unbroken &= text.chars().all(|c| is_base64_digit(c) || c == '=');
        if has_base64(line) || (self.is_unbroken && !text.is_empty()) {
            self.bytes_to_watch = MAX_GAP_BYTES;
            self.expects_last_line = true;
            return true;
        }

        self.bytes_to_watch = self.bytes_to_watch.saturating_sub(line.len());
        let is_last_line = self.expects_last_line && LAST_LINE.is_match(line);
        self.expects_last_line &= !is_last_line;
        is_last_line
    }
}

/// Returns whether the text has a long word of base64. Hashes and paths rarely have capitals.
fn has_base64(text: &str) -> bool {
    let mut words = text.split(|c| !is_base64_digit(c));
    words.any(|word| word.len() >= MIN_BASE64_WORD_BYTES && word.contains(char::is_uppercase))
}

fn is_base64_digit(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+/".contains(c)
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

#[cfg(test)]
mod tests {
    use super::*;

    const BEGIN: &str = "-----BEGIN RSA PRIVATE KEY-----";
    const BODY: &str = "Secret+Secret/Secret0Secret1Secret2Secret3Secret4Secret5Secret67";
    const END: &str = "-----END RSA PRIVATE KEY-----";

    /// Returns the filtered text, which must be the same if it arrives line by line.
    #[track_caller]
    fn filtered(text: &str) -> String {
        let mut filter = KeyFilter::default();
        let lines = text.split_inclusive('\n');
        let kept: String = lines.map(|line| filter.apply(line)).collect();
        assert_eq!(kept, KeyFilter::default().apply(text));
        kept
    }

    #[test]
    fn the_text_after_a_lone_delimiter_is_kept() {
        let after = format!("\nRESULT\n\n{}  file\nlast", "0a".repeat(32));
        assert_eq!(
            filtered(&format!("a:{BEGIN}\nb:{BEGIN}{after}")),
            format!("a:[redacted]\nb:[redacted]{after}")
        );
    }

    #[test]
    fn a_key_is_hidden_however_its_lines_are_written() {
        let lines = [[BEGIN].as_slice(), &[BODY; 200], &["Secret==", END]].concat();
        for (prefix, suffix) in [
            ("", "\n"),
            ("", "\r\n"),
            ("", " "),
            ("", "\\n"),
            ("/etc/key:", "\n"),
            ("Jan 01 10:00:00 till-1 cloud-init[7]: ", "\n"),
            ("{\"log\":\"", "\\n\",\"stream\":\"stdout\"}\n"),
            ("", "\nsshd[9]: a line between.\n"),
        ] {
            let key: String = lines.iter().flat_map(|it| [prefix, it, suffix]).collect();
            let kept = filtered(&format!("{key}\nafter"));

            assert!(!kept.contains("Secret"), "{kept}");
            assert!(kept.contains(HIDDEN) && kept.ends_with("\nafter"), "{kept}");
            assert_eq!(
                kept.matches("between").count(),
                key.matches("between").count()
            );
        }
    }

    #[test]
    fn a_key_with_short_lines_is_hidden() {
        let body = "Secret\n".repeat(100);
        assert_eq!(
            filtered(&format!("{BEGIN}\n{body}{END}\nafter")),
            "[redacted]\nafter"
        );
    }

    #[test]
    fn the_headers_of_an_encrypted_key_do_not_end_it() {
        let header = "Proc-Type: 4,ENCRYPTED\n\n";
        assert_eq!(
            filtered(&format!("{BEGIN}\n{header}{BODY}\n{BODY}\n{END}\nafter")),
            format!("[redacted]\n{header}[redacted]\nafter")
        );
    }
}
