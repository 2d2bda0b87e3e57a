//! Turns the bytes that a command writes into text that is safe to store and to show.
//!
//! It works on whole lines, so the result does not depend on how the bytes arrive. That keeps a
//! secret from slipping through in two pieces, and lets a later attempt skip what is stored.

use anstream::adapter::strip_str;

use crate::runtime::{KeyFilter, Redactor};

/// How much is dropped from a line that was cut off. It may end with too little of a secret to be
/// recognized.
const CUT_MARGIN: usize = 512;

/// Cleans and caps one stream of a command.
pub(super) struct Filter<'a> {
    redactor: &'a Redactor,
    keys: KeyFilter,
    /// The bytes after the last line that was passed on.
    pending: Vec<u8>,
    /// How many more bytes are read.
    input_left: usize,
    /// How many more bytes are passed on. Redaction can make a text longer.
    output_left: usize,
    is_truncated: bool,
}

impl<'a> Filter<'a> {
    pub(super) fn new(redactor: &'a Redactor, limit: usize) -> Self {
        Self {
            redactor,
            keys: KeyFilter::default(),
            pending: Vec::new(),
            input_left: limit,
            output_left: limit,
            is_truncated: false,
        }
    }

    /// Returns whether anything was dropped, here or on the host.
    pub(super) fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    /// Notes that the bytes end before the command's output did.
    pub(super) fn mark_truncated(&mut self) {
        self.is_truncated = true;
    }

    /// Returns the text of the lines that end in these bytes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> String {
        let (bytes, excess) = bytes.split_at(bytes.len().min(self.input_left));
        self.input_left -= bytes.len();
        self.is_truncated |= !excess.is_empty();

        let searched = self.pending.len().saturating_sub(1);
        self.pending.extend_from_slice(bytes);

        // A carriage return at the very end may be the first half of CRLF.
        let settled = self.pending.strip_suffix(b"\r").unwrap_or(&self.pending);
        let Some(last) = memchr::memrchr2(b'\n', b'\r', &settled[searched..]) else {
            return String::new();
        };
        let end = searched + last + 1;
        if Redactor::needs_next_line(&self.pending[..end]) {
            return String::new();
        }

        let text = self.clean(end);
        self.cap(text)
    }

    /// Returns the rest of the text. `is_complete` says whether the command was seen to end.
    pub(super) fn finish(&mut self, is_complete: bool) -> String {
        let mut text = self.clean(self.pending.len());

        if self.is_truncated || !is_complete {
            let last_line = text.rfind('\n').map_or(0, |end| end + 1);
            let margin = text.floor_char_boundary(text.len().saturating_sub(CUT_MARGIN));
            text.truncate(last_line.max(margin));
        }
        self.cap(text)
    }

    /// Takes the first `length` pending bytes, and returns them as redacted text.
    fn clean(&mut self, length: usize) -> String {
        let text = plain_text(&self.pending[..length]);
        self.pending.drain(..length);
        self.redactor.log(&self.keys.apply(&text))
    }

    fn cap(&mut self, mut text: String) -> String {
        if text.len() > self.output_left {
            text.truncate(text.floor_char_boundary(self.output_left));
            self.is_truncated = true;
            self.output_left = 0;
        } else {
            self.output_left -= text.len();
        }
        text
    }
}

/// Decodes bytes, and removes every control sequence and control character but newline and tab.
///
/// A carriage return ends a line. Each line is read alone, so a sequence with no end hides no more.
fn plain_text(bytes: &[u8]) -> String {
    let decoded = String::from_utf8_lossy(bytes);
    let lines = decoded.replace("\r\n", "\n").replace('\r', "\n");

    let mut text = String::with_capacity(lines.len());
    for (number, line) in lines.split('\n').enumerate() {
        if number > 0 {
            text.push('\n');
        }
        let characters = strip_str(line).flat_map(str::chars);
        text.extend(characters.filter(|c| !c.is_control() || *c == '\t'));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the text and whether it is truncated. Every size of chunk must give the same.
    #[track_caller]
    fn filtered(bytes: &[u8], limit: usize) -> (String, bool) {
        let redactor = Redactor::default();
        redactor.hide("hunter2");
        let in_chunks_of = |size| {
            let mut filter = Filter::new(&redactor, limit);
            let mut text: String = bytes.chunks(size).map(|chunk| filter.push(chunk)).collect();
            text += &filter.finish(true);
            (text, filter.is_truncated())
        };

        let whole = in_chunks_of(bytes.len());
        for size in 1..20 {
            assert_eq!(in_chunks_of(size), whole, "in chunks of {size}");
        }
        whole
    }

    #[test]
    fn text_stays_and_whatever_drives_a_terminal_goes() {
        let cases: [(&[u8], &str); 7] = [
            ("a\tb  é 😀\n\nlast".as_bytes(), "a\tb  é 😀\n\nlast"),
            (b"\x1b[31mred\x1b[0m \x1b[2J\x1b[Hx\n", "red x\n"),
            (b"\x1b]0;title\x07a\x1b]52;c;eA==\x1b\\b", "ab"),
            (b"a\x1b]0;no end\nb\n", "a\nb\n"),
            (b"1%\r2%\rdone\r\nnext\r\r\n", "1%\n2%\ndone\nnext\n\n"),
            (b"a\0\x07\x08\x0c\x7f\xc2\x9bb", "ab"),
            (b"caf\xe9\n", "caf\u{fffd}\n"),
        ];
        for (bytes, expected) in cases {
            assert_eq!(filtered(bytes, 1000), (expected.to_owned(), false));
        }
    }

    #[test]
    fn secrets_are_hidden_across_chunks_lines_and_colors() {
        let output = "a hun\x1b[1mter2 b\nabcdef.0123456789abcdef\npassword=swordfish\n\
                      Using certificate key:\n0a1b2c\n-----BEGIN PRIVATE KEY-----\n\
                      MIIE\n-----END PRIVATE KEY-----\nend hunter2";

        assert_eq!(
            filtered(output.as_bytes(), 1000).0,
            "a [redacted] b\n[redacted]\npassword=[redacted]\n\
             Using certificate key:\n[redacted]\n[redacted]\nend [redacted]"
        );
    }

    #[test]
    fn the_limit_leaves_no_part_of_a_secret() {
        assert_eq!(filtered(b"one\ntwo\n", 8), ("one\ntwo\n".to_owned(), false));
        assert_eq!(filtered(b"one\nhunter2\n", 10), ("one\n".to_owned(), true));

        let one_line = format!("{}hunter2", "x".repeat(996));
        let expected = "x".repeat(1000 - CUT_MARGIN);
        assert_eq!(filtered(one_line.as_bytes(), 1000), (expected, true));

        assert_eq!(
            filtered(b"\xff\xff\xff\n", 7),
            ("\u{fffd}\u{fffd}".to_owned(), true)
        );
    }
}
