//! Muster's shell scripts and their replies.
//!
//! A script is fixed text. Its inputs are quoted and assigned to variables ahead of that text, so
//! no input is ever read as code. It replies on its standard output, in lines of `key=value`.

use std::time::Duration;

use muster_ssh::quote;

const PRELUDE: &str = include_str!("prelude.sh");
const REPLY_FUNCTIONS: &str = include_str!("reply.sh");
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(60);

/// A POSIX shell script with its inputs.
#[derive(Clone)]
pub(crate) struct Script {
    /// What the script is for, in words that complete "could not …".
    pub(super) purpose: &'static str,
    pub(super) time_limit: Duration,
    inputs: String,
    parts: Vec<&'static str>,
}

impl Script {
    /// Makes a script with no inputs. `purpose` completes "could not …" in an error.
    pub(crate) fn new(purpose: &'static str, body: &'static str) -> Self {
        Self {
            purpose,
            time_limit: DEFAULT_TIME_LIMIT,
            inputs: String::new(),
            parts: vec![body],
        }
    }

    /// Prepends more text, which runs in the same shell.
    pub(crate) fn preceded_by(mut self, body: &'static str) -> Self {
        self.parts.insert(0, body);
        self
    }

    /// Appends more text, which runs in the same shell.
    pub(crate) fn followed_by(mut self, body: &'static str) -> Self {
        self.parts.push(body);
        self
    }

    /// Sets the shell variable `name`.
    pub(crate) fn with(mut self, name: &'static str, value: &str) -> Self {
        self.inputs.push_str(&format!("{name}={}\n", quote(value)));
        self
    }

    /// Sets how long the script may run, in place of one minute.
    pub(crate) fn within(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Returns the whole script, ready for `sh`.
    pub(crate) fn text(&self) -> String {
        let body = compact(&self.parts.concat());

        // Each of the prelude's functions is one line, and only those that the body names are sent.
        let is_used = |line: &&str| {
            line.split_once("()")
                .is_none_or(|(name, _)| body.contains(name))
        };
        let mut prelude: String = compact(PRELUDE)
            .split_inclusive('\n')
            .filter(is_used)
            .collect();
        if body.contains("say") {
            prelude += &compact(REPLY_FUNCTIONS);
        }
        format!("{prelude}{}{body}", self.inputs)
    }

    /// Returns the script in a subshell, so that it can run before another without affecting it.
    pub(crate) fn subshell(&self) -> String {
        format!("(\n{})", self.text())
    }
}

/// Removes comments, blank lines and indentation, since clouds limit the size of user-data.
///
/// ShellCheck's directives stay. No script may have a here-document or a string that needs the rest.
fn compact(source: &str) -> String {
    let is_needed = |line: &&str| match line.strip_prefix('#') {
        Some(comment) => comment.starts_with(" shellcheck "),
        None => !line.is_empty(),
    };
    let lines = source.lines().map(str::trim_start).filter(is_needed);
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// The standard output of a script. A key may occur any number of times.
#[derive(Default)]
pub(crate) struct Reply(pub(crate) String);

impl Reply {
    /// Returns every value of a key, in order.
    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .lines()
            .filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    /// Returns the first value of a key that is not blank, trimmed.
    pub(crate) fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).map(str::trim).find(|value| !value.is_empty())
    }

    /// Returns whether a key has a value that is not blank.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Returns what [`Reply::get`] does, or an empty string.
    pub(crate) fn text(&self, key: &str) -> String {
        self.get(key).unwrap_or_default().to_owned()
    }

    /// Returns a copy of every value of a key.
    pub(crate) fn list(&self, key: &str) -> Vec<String> {
        self.all(key).map(str::to_owned).collect()
    }
}
