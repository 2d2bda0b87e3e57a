//! The command of an `Exec` job, which is encrypted as a whole.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::document::{Field, Problem, Read, UnicodeText};

/// A program with its arguments, or a script with its arguments.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExecCommand {
    /// The text of the script, if the command is one.
    pub script: Option<String>,
    /// The script's arguments, or else the program and its arguments.
    pub words: Vec<String>,
}

impl ExecCommand {
    /// The exit statuses for a program that can't be started, and for one that does not exist.
    pub const NOT_STARTED: [u32; 2] = [126, 127];

    /// The size limit for the script and the words together. Linux allows no longer argument.
    pub const MAX_BYTES: usize = 128 * 1024 - 1;

    /// Returns why the command can't be run. No problem quotes it, since it may hold a secret.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();

        match &self.script {
            Some(script) if script.contains('\0') => problems.push(Problem::new(
                "script",
                "it has a NUL character, so it is a program, or UTF-16 without a byte order mark; \
                 save it as UTF-8 text",
            )),
            Some(script) if script.trim().is_empty() => {
                problems.push(Problem::new("script", "it is empty"));
            }
            Some(_) => {}
            None if self.words.first().is_none_or(String::is_empty) => {
                let fix = "give a program and its arguments, or a script";
                problems.push(Problem::new("command", fix));
            }
            None => {}
        }
        if self.words.iter().any(|word| word.contains('\0')) {
            let message = "an argument can't have a NUL character";
            problems.push(Problem::new("command", message));
        }

        let word_bytes: usize = self.words.iter().map(|word| word.len() + 1).sum();
        if word_bytes + self.script.as_ref().map_or(0, String::len) > Self::MAX_BYTES {
            let field = self.script.as_ref().map_or("command", |_| "script");
            let fix = "it must be smaller than 128 KiB; have the host download larger content";
            problems.push(Problem::new(field, fix));
        }
        problems
    }
}

impl fmt::Debug for ExecCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// Returns a script with Unix line endings and no byte order mark. A shell takes both for code.
pub(super) fn normalize_script(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}');
    // A lone carriage return is data, unless it is the file's only kind of line ending.
    if text.contains('\n') {
        text.replace("\r\n", "\n")
    } else {
        text.replace('\r', "\n")
    }
}

/// One word of a command in a job file.
pub(super) struct Word(pub(super) String);

impl Read for Word {
    fn read(field: Field<'_>) -> Option<Self> {
        if field.is_null() {
            return field.refuse("YAML reads this as null; put it in quotes");
        }
        Some(Self(UnicodeText::read(field)?.into_string()))
    }
}
