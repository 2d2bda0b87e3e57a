//! Muster's shell scripts, and their replies.
//!
//! A script is fixed text. Its inputs are assigned to variables ahead of it, quoted, and nowhere else.
//! It replies in lines of `key=value`.

use std::time::Duration;

use muster_ssh::quote;

const PRELUDE: &str = include_str!("prelude.sh");

#[derive(Clone)]
pub(crate) struct Script {
    /// Completes "could not …".
    pub(super) purpose: &'static str,
    pub(super) limit: Duration,
    inputs: String,
    body: &'static str,
}

impl Script {
    pub(crate) fn new(purpose: &'static str, body: &'static str) -> Self {
        Self {
            purpose,
            limit: Duration::from_secs(60),
            inputs: String::new(),
            body,
        }
    }

    pub(crate) fn with(mut self, name: &'static str, value: &str) -> Self {
        self.inputs.push_str(&format!("{name}={}\n", quote(value)));
        self
    }

    pub(crate) fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn text(&self) -> String {
        format!("{PRELUDE}{}{}", self.inputs, self.body)
    }
}

#[derive(Default)]
pub(crate) struct Reply(pub(crate) String);

impl Reply {
    pub(crate) fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .lines()
            .filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    /// The first value that is not empty.
    pub(crate) fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).map(str::trim).find(|value| !value.is_empty())
    }

    pub(crate) fn text(&self, key: &str) -> String {
        self.get(key).unwrap_or_default().to_owned()
    }

    pub(crate) fn list(&self, key: &str) -> Vec<String> {
        self.all(key).map(str::to_owned).collect()
    }
}
