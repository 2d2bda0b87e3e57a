//! Keeps secrets, and floods of text, out of what a site reports.

use std::sync::{LazyLock, Mutex};

use muster_messages::call::Report;
use muster_messages::failure::Failure;
use regex::Regex;

use crate::shared_state::lock;

pub(crate) const HIDDEN: &str = "[redacted]";
const LONGEST_LINE: usize = 500;
const MOST_LINES: usize = 40;

/// Tokens by their shape, since a host's logs also hold those of attempts that this one never saw.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let (bootstrap, jwt) = (
        r"(?-u:\b)[a-z0-9]{6}\.[a-z0-9]{16}(?-u:\b)",
        r"([0-9a-f]{64}\.)?eyJ[A-Za-z0-9_.-]{16,}",
    );
    Regex::new(&format!("{bootstrap}|{jwt}")).expect("the pattern is fixed")
});

/// Secrets by what stands before them. "secret: " and "token: " mostly lead on to an error.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let labels = r#"(passw(or)?d|passphrase|api[_-]?key)\\?["']? ?[=:] ?|(secret|token|_key)(=|\\?": ?)|(key-data|_secret): |certificate key:\s+|bearer |authorization: basic |--(token|password|certificate-key)[ =]"#;
    let value = r#"(\\?"[^"\n]+"|'[^'\n]+'|[^\s"',;]+)"#;
    Regex::new(&format!(r"(?<label>(?i-u:{labels})){value}|(?<long>token: )[A-Za-z0-9+/=_.-]{{16,}}|(?<login>://[^\s:/@]+:)[^\s/@]+(?<at>@)"))
        .expect("the pattern is fixed")
});

#[derive(Default)]
pub(crate) struct Redactor {
    secrets: Mutex<Vec<String>>,
}

impl Redactor {
    pub(crate) fn hide(&self, secret: &str) {
        let mut secrets = lock(&self.secrets);
        // A token's last part is its secret, and programs print it alone too.
        let tail = secret.rsplit('.').next().filter(|tail| tail.len() >= 16);
        secrets.extend(
            [secret]
                .into_iter()
                .chain(tail)
                .filter(|part| !part.is_empty())
                .map(str::to_owned),
        );
    }

    pub(crate) fn report(&self, report: Report) -> Report {
        match report {
            Report::Step { step, message } => Report::Step {
                step,
                message: self.line(&message),
            },
            Report::TimedOut { evidence } => Report::TimedOut {
                evidence: self.lines(&evidence),
            },
            Report::Failed(failure) => Report::Failed(self.failure(failure)),
            Report::Delivered {
                message,
                output,
                failure,
            } => Report::Delivered {
                message,
                output,
                failure: failure.map(|failure| self.failure(failure)),
            },
            Report::Checked { node, mut checks } => {
                checks
                    .iter_mut()
                    .for_each(|check| check.message = self.line(&check.message));
                Report::Checked { node, checks }
            }
            Report::Probed(mut probed) => {
                probed
                    .notes
                    .iter_mut()
                    .for_each(|note| note.message = self.line(&note.message));
                Report::Probed(probed)
            }
            other => other,
        }
    }

    fn failure(&self, mut failure: Failure) -> Failure {
        failure.message = self.line(&failure.message);
        failure.evidence = self.lines(&failure.evidence);
        failure
    }

    fn lines(&self, lines: &[String]) -> Vec<String> {
        lines[lines.len().saturating_sub(MOST_LINES)..]
            .iter()
            .map(|line| self.line(line))
            .collect()
    }

    /// Whole lines of a log, which any program may have written.
    pub(crate) fn log(&self, text: &str) -> String {
        LABELLED
            .replace_all(
                &self.without_tokens(text),
                format!("${{label}}${{long}}${{login}}{HIDDEN}${{at}}"),
            )
            .into_owned()
    }

    /// Cuts last, so that no part of a secret is left where the line ends.
    pub(crate) fn line(&self, text: &str) -> String {
        self.without_tokens(text)
            .chars()
            .take(LONGEST_LINE)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect()
    }

    fn without_tokens(&self, text: &str) -> String {
        let secrets = lock(&self.secrets);
        let text = secrets
            .iter()
            .fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        TOKEN.replace_all(&text, HIDDEN).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_and_anything_shaped_like_a_token_are_hidden() {
        let redactor = Redactor::default();
        redactor.hide("hunter2");
        redactor.hide("abc.0123456789ABCDEF");
        let edge = format!("{}.eyJhbGciOiJIUzI1NiJ9.eyJleHAiOjF9.c2ln", "f".repeat(64));
        let line = format!(
            "a hunter2 b token=abcdef.0123456789abcdef c \"{edge}\" d 0123456789ABCDEF\x1b[0m e.service"
        );
        assert_eq!(
            redactor.line(&line),
            "a [redacted] b token=[redacted] c \"[redacted]\" d [redacted] [0m e.service"
        );
    }

    #[test]
    fn a_secret_at_the_cut_leaves_nothing() {
        let redactor = Redactor::default();
        redactor.hide("zzzzzzzz");
        assert!(
            !redactor
                .line(&format!("{}zzzzzzzz", "-".repeat(LONGEST_LINE - 4)))
                .contains('z')
        );
    }
}
