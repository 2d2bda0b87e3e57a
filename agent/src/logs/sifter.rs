//! Takes the collecting script's output apart into files, and redacts and caps them on the way. No I/O.

use std::sync::LazyLock;

use muster_messages::job::{Excerpt, LogsSettings};
use regex::Regex;

use crate::host::{HIDDEN, Redactor};

/// Text is passed on in pieces of about this size, and a longer line is cut.
const PIECE: usize = 64 * 1024;
/// A key that has not ended by then was only mentioned.
const LONGEST_KEY: usize = 8 * 1024;
const MOST_FILES: usize = 20_000;
/// Of a journal's line. journalctl can keep the newest lines, but not the newest bytes.
const USUAL_LINE: u64 = 160;

static KEY_MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY-----").expect("the pattern is fixed")
});

pub(super) fn most_lines(settings: &LogsSettings) -> u64 {
    settings.most_of_a_file().0 / USUAL_LINE
}

struct File {
    name: String,
    /// Whole lines that have yet to be redacted.
    held: Vec<u8>,
    bytes: u64,
    lines: u64,
    /// How much more may belong to a private key that has begun.
    key_left: usize,
}

pub(super) struct Sifter<'a> {
    boundary: String,
    settings: &'a LogsSettings,
    redactor: &'a Redactor,
    unfinished_line: Vec<u8>,
    file: Option<File>,
    out: Vec<Excerpt>,
    files: usize,
    bytes: u64,
    /// Whether the script has ended, or has given all that is allowed.
    pub(super) is_done: bool,
}

impl<'a> Sifter<'a> {
    pub(super) fn new(boundary: &str, settings: &'a LogsSettings, redactor: &'a Redactor) -> Self {
        let (unfinished_line, file, out) = Default::default();
        Self {
            boundary: format!("{boundary} "),
            settings,
            redactor,
            unfinished_line,
            file,
            out,
            files: 0,
            bytes: 0,
            is_done: false,
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<Excerpt> {
        let mut pending = std::mem::take(&mut self.unfinished_line);
        pending.extend_from_slice(bytes);
        let mut rest = &pending[..];
        while let Some(end) = memchr::memchr(b'\n', rest)
            .or_else(|| cut(rest))
            .filter(|_| !self.is_done)
        {
            self.line(&rest[..=end]);
            rest = &rest[end + 1..];
        }
        self.unfinished_line = rest.to_vec();
        self.bytes += bytes.len() as u64;
        if !self.is_done
            && (self.bytes > self.settings.most_of_a_target().0.max(PIECE as u64)
                || self.files > MOST_FILES)
        {
            self.give_up(&format!(
                "the machine has given its {}, or too many files",
                self.settings.most_of_a_target()
            ));
        }
        std::mem::take(&mut self.out)
    }

    /// What is left when the output has stopped short.
    pub(super) fn interrupted(&mut self, cause: &str) -> Vec<Excerpt> {
        self.give_up(cause);
        std::mem::take(&mut self.out)
    }

    fn give_up(&mut self, cause: &str) {
        let file = self.file.as_ref().map_or("*", |file| &file.name).to_owned();
        self.pass_on();
        self.out.push(Excerpt {
            file,
            text: None,
            missing: Some(format!("the rest, and any further file: {cause}")),
        });
        self.is_done = true;
    }

    fn line(&mut self, line: &[u8]) {
        let Some(words) = line.strip_prefix(self.boundary.as_bytes()) else {
            let Some(file) = &mut self.file else { return };
            // The script adds a line break before a boundary, so the last line stays until the next is seen.
            let is_full = file.held.len() >= PIECE;
            (file.bytes, file.lines) = (file.bytes + line.len() as u64, file.lines + 1);
            if is_full {
                self.pass_on();
            }
            return self
                .file
                .iter_mut()
                .for_each(|file| file.held.extend_from_slice(line));
        };
        let words = String::from_utf8_lossy(words);
        match words
            .trim_end()
            .split_once(' ')
            .unwrap_or((words.trim_end(), ""))
        {
            ("file", name) => {
                self.files += 1;
                self.file = Some(File {
                    name: self.redactor.line(name),
                    held: Vec::new(),
                    bytes: 0,
                    lines: 0,
                    key_left: 0,
                });
            }
            ("end", said) => self.close(said),
            _ => self.is_done = true,
        }
    }

    fn close(&mut self, said: &str) {
        let Some(file) = &mut self.file else { return };
        file.held.pop();
        let most = self.settings.most_of_a_file();
        let is_journal = !file.name.contains('/')
            && !file.name.starts_with("cloud-init")
            && file.name.ends_with(".log");
        let missing = if file.bytes > most.0 || is_journal && file.lines > most_lines(self.settings)
        {
            Some(format!("some of it, since it is capped at about {most}"))
        } else {
            said.ends_with(')')
                .then(|| self.redactor.line(said))
                .filter(|said| said.contains("(exit status"))
        };
        let name = file.name.clone();
        if file.bytes > 1 || missing.is_none() {
            self.pass_on();
        }
        self.out.extend(missing.map(|reason| Excerpt {
            file: name,
            text: None,
            missing: Some(reason),
        }));
        self.file = None;
    }

    fn pass_on(&mut self) {
        let Some(file) = &mut self.file else { return };
        let text = without_keys(
            &String::from_utf8_lossy(&std::mem::take(&mut file.held)),
            &mut file.key_left,
        );
        self.out.push(Excerpt {
            file: file.name.clone(),
            text: Some(self.redactor.log(&text)),
            missing: None,
        });
    }
}

/// Where to cut an endless line: between words if possible, so that no secret is split.
fn cut(line: &[u8]) -> Option<usize> {
    line.get(..PIECE).map(|start| {
        memchr::memrchr(b' ', start)
            .filter(|space| *space > PIECE / 2)
            .unwrap_or(PIECE - 1)
    })
}

/// Whether words follow a key's first line, and no key.
fn is_mention(rest: &str) -> bool {
    rest.starts_with([' ', '"', '\''])
        && rest.contains(char::is_alphabetic)
        && rest.split(' ').all(|word| word.len() < 40)
}

/// `key_left` is how much of a key that began earlier may still follow.
pub(super) fn without_keys(text: &str, key_left: &mut usize) -> String {
    let (mut kept, mut start) = (String::new(), 0);
    let marks = KEY_MARK
        .find_iter(text)
        .map(|mark| (mark.range(), mark.as_str().contains("BEGIN")));
    let marks = marks.filter(|(mark, begins)| {
        !begins || !is_mention(text[mark.end..].lines().next().unwrap_or_default())
    });
    for (mark, begins) in marks.chain([(text.len()..text.len(), false)]) {
        let between = &text[start..mark.start];
        kept += &between[between.ceil_char_boundary(*key_left)..];
        *key_left = if mark.is_empty() {
            key_left.saturating_sub(between.len())
        } else {
            usize::from(begins) * LONGEST_KEY
        };
        kept += if begins { HIDDEN } else { "" };
        start = mark.end;
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn sift(content: &str, step: usize) -> String {
        let (settings, redactor) = (LogsSettings::default(), Redactor::default());
        let mut sifter = Sifter::new("B0", &settings, &redactor);
        let output = format!("a banner\nB0 file pods/a b\n{content}\nB0 end \n\nB0 done\n");
        let excerpts: Vec<_> = output
            .as_bytes()
            .chunks(step)
            .flat_map(|bytes| sifter.feed(bytes))
            .collect();
        assert!(sifter.is_done && excerpts.iter().all(|excerpt| excerpt.file == "pods/a b"));
        excerpts
            .into_iter()
            .map(|excerpt| excerpt.text.unwrap())
            .collect()
    }

    proptest! {
        #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]
        #[test]
        fn a_file_arrives_as_it_was_however_it_is_cut(unit in "[aé \n]{0,9}", times in 0..30_000usize, step in 500..40_000usize) {
            let content = unit.repeat(times);
            prop_assume!(content.contains([' ', '\n']) || content.is_ascii());
            prop_assert!(sift(&content, step) == content);
        }
    }

    #[test]
    fn secrets_are_hidden_even_across_pieces() {
        let key =
            "-----BEGIN EC PRIVATE KEY-----\nhunter2\nhunter2\n-----END EC PRIVATE KEY-----\n";
        let filler = "x\n".repeat(PIECE / 2 - 18);
        assert_eq!(
            sift(&format!("{filler}{key}after"), 7).strip_prefix(&filler),
            Some("[redacted]\nafter")
        );
        for (line, shown) in [
            (
                "join --token abcdef.0123456789abcdef x",
                "join --token [redacted] x",
            ),
            ("DB_PASSWORD=hunter2 ok", "DB_PASSWORD=[redacted] ok"),
            (
                r#"{"password": "hunter 2", "token":"t"}"#,
                r#"{"password": [redacted], "token":[redacted]}"#,
            ),
            (
                "Authorization: Bearer hunter2",
                "Authorization: Bearer [redacted]",
            ),
            (
                "https://me:hunter2@proxy:3128",
                "https://me:[redacted]@proxy:3128",
            ),
            (
                "client-key-data: LS0tLS1CRUdJTi",
                "client-key-data: [redacted]",
            ),
            (
                "Using certificate key:\n0123abcd\nnext",
                "Using certificate key:\n[redacted]\nnext",
            ),
            (
                "client_secret: a&b token: hunter2hunter2hunter2",
                "client_secret: [redacted] token: [redacted]",
            ),
            (
                "expected -----BEGIN PRIVATE KEY----- header\nnext",
                "expected -----BEGIN PRIVATE KEY----- header\nnext",
            ),
            (
                "failed to get secret: not found",
                "failed to get secret: not found",
            ),
        ] {
            assert_eq!(sift(line, 5), shown);
        }
    }
}
