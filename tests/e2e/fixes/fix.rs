//! The advice that comes with a failure.

use serde_json::Value;

use crate::support::{Run, assert_has};

/// The text that tells a user what to do about one failure.
pub(super) struct Fix(String);

impl Fix {
    /// Takes the fix from JSON output that has a failure, a warning or an error with this code.
    #[track_caller]
    pub(super) fn of(run: &Run, code: &str) -> Self {
        let fix = Self::find(&run.json(), code);
        fix.unwrap_or_else(|| panic!("there is no {code} in:\n{}", run.text()))
    }

    /// Takes the fix from a job's status or from a reply of the API.
    #[track_caller]
    pub(super) fn in_reply(reply: &Value, code: &str) -> Self {
        Self::find(reply, code).unwrap_or_else(|| panic!("there is no {code} in {reply}"))
    }

    /// Searches a JSON document for a problem with this code.
    pub(super) fn find(value: &Value, code: &str) -> Option<Self> {
        if value["code"] == code && value["outcome"] != "passed" {
            // An error of the API has its fix at the end of its message.
            let text = value["fix"].as_str().or(value["message"].as_str())?;
            return Some(Self(text.to_owned()));
        }
        match value {
            Value::Array(items) => items.iter().find_map(|item| Self::find(item, code)),
            Value::Object(fields) => fields.values().find_map(|field| Self::find(field, code)),
            _ => None,
        }
    }

    /// Asserts that the fix names a flag, or has some other words.
    #[track_caller]
    pub(super) fn names(&self, part: &str) -> &Self {
        assert_has(&self.0, part);
        self
    }

    /// Returns the first command in backticks that starts with `start`.
    #[track_caller]
    pub(super) fn command(&self, start: &str) -> String {
        let command = self.find_command(start);
        command.unwrap_or_else(|| panic!("there is no command `{start}` in: {}", self.0))
    }

    /// Like [`Fix::command`], but returns `None` if there is no such command.
    pub(super) fn find_command(&self, start: &str) -> Option<String> {
        let mut commands = self.0.split('`').skip(1).step_by(2);
        let command = commands.find(|command| command.starts_with(start))?;
        Some(command.to_owned())
    }
}
