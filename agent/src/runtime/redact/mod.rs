//! Removes secrets from what an agent reports, and limits its size.

mod labeled;

use std::sync::LazyLock;

use muster_messages::call::Report;
use muster_messages::failure::Failure;
use parking_lot::Mutex;
use regex::Regex;

/// The text that replaces a secret.
pub(crate) const HIDDEN: &str = "[redacted]";

const MAX_LINE_CHARS: usize = 500;
const MAX_EVIDENCE_LINES: usize = 40;

/// Matches tokens by their shape, since a host's logs also hold those of other attempts.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let bootstrap_token = r"(?-u:\b)[a-z0-9]{6}\.[a-z0-9]{16}(?-u:\b)";
    // KubeEdge puts the hash of its CA before the JWT.
    let jwt = r"([0-9a-f]{64}\.)?eyJ[A-Za-z0-9_.-]{16,}";

    Regex::new(&format!("{bootstrap_token}|{jwt}")).expect("the pattern is fixed")
});

/// Hides the secrets that one task has used, and anything else that looks like a secret.
#[derive(Default)]
pub(crate) struct Redactor {
    secrets: Mutex<Vec<String>>,
}

impl Redactor {
    /// Adds a secret to hide from here on.
    pub(crate) fn hide(&self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        let mut secrets = self.secrets.lock();
        secrets.push(secret.to_owned());

        // A token's last part is its secret, and programs also print that part alone.
        if let Some((_, last_part)) = secret.rsplit_once('.')
            && last_part.len() >= 16
        {
            secrets.push(last_part.to_owned());
        }
    }

    /// Redacts the parts of a report that may quote a host or another program.
    pub(crate) fn report(&self, mut report: Report) -> Report {
        match &mut report {
            Report::Step { message, .. } | Report::Done { message, .. } => {
                *message = self.line(message)
            }
            Report::TimedOut { evidence } => *evidence = self.evidence(evidence),
            Report::Failed(failure)
            | Report::Delivered {
                failure: Some(failure),
                ..
            } => self.redact_failure(failure),
            Report::Checked { checks, .. } => {
                for check in checks {
                    check.message = self.line(&check.message);
                }
            }
            Report::Probed(probed) => {
                for note in &mut probed.notes {
                    note.message = self.line(&note.message);
                }
            }
            _ => {}
        }
        report
    }

    /// Redacts whole lines of a log, which any program may have written.
    pub(crate) fn log(&self, text: &str) -> String {
        labeled::hide(&self.without_tokens(text))
    }

    /// Returns whether these lines end with the one label whose secret is on the next line.
    pub(crate) fn needs_next_line(lines: &[u8]) -> bool {
        const LABEL: &[u8] = b"certificate key:";

        let end = lines.trim_ascii_end().last_chunk::<{ LABEL.len() }>();
        end.is_some_and(|end| end.eq_ignore_ascii_case(LABEL))
    }

    /// Redacts a message, and makes it one short line.
    ///
    /// It is shortened last, so that no part of a secret is left at the cut.
    pub(crate) fn line(&self, text: &str) -> String {
        one_line(&self.without_tokens(text), MAX_LINE_CHARS)
    }

    fn redact_failure(&self, failure: &mut Failure) {
        failure.message = self.line(&failure.message);
        failure.evidence = self.evidence(&failure.evidence);
    }

    /// Redacts the last lines of some evidence, and drops the earlier ones.
    fn evidence(&self, lines: &[String]) -> Vec<String> {
        let first = lines.len().saturating_sub(MAX_EVIDENCE_LINES);
        lines[first..].iter().map(|line| self.line(line)).collect()
    }

    fn without_tokens(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in self.secrets.lock().iter() {
            text = text.replace(secret, HIDDEN);
        }
        TOKEN.replace_all(&text, HIDDEN).into_owned()
    }
}

/// Cuts untrusted text to `max_chars` characters, and replaces control characters with spaces.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    text.chars()
        .take(max_chars)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_and_anything_shaped_like_a_token_are_hidden() {
        let redactor = Redactor::default();
        redactor.hide("hunter2");
        redactor.hide("abc.0123456789ABCDEF");
        let edge_token = format!("{}.eyJhbGciOiJIUzI1NiJ9.eyJleHAiOjF9.c2ln", "f".repeat(64));
        let line = format!(
            "a hunter2 b token=abcdef.0123456789abcdef c \"{edge_token}\" \
             d 0123456789ABCDEF\x1b[0m e.service"
        );

        assert_eq!(
            redactor.line(&line),
            "a [redacted] b token=[redacted] c \"[redacted]\" d [redacted] [0m e.service"
        );
    }

    #[test]
    fn the_message_of_a_finished_task_is_redacted() {
        let redactor = Redactor::default();
        redactor.hide("hunter2");
        let done = |message: &str| Report::Done {
            message: message.to_owned(),
            output: None,
        };

        assert_eq!(redactor.report(done("ran hunter2")), done("ran [redacted]"));
    }

    #[test]
    fn a_secret_at_the_cut_leaves_nothing() {
        let redactor = Redactor::default();
        redactor.hide("zzzzzzzz");
        let line = format!("{}zzzzzzzz", "-".repeat(MAX_LINE_CHARS - 4));

        assert!(!redactor.line(&line).contains('z'));
    }
}
