//! The error for text that a rule refuses.

use super::rule::ends_with_bootstrap_token;

/// The most characters of the refused text that an error shows.
const MAX_SHOWN_CHARS: usize = 80;
const REDACTED: &str = "[redacted]";

/// Text that is not a valid value of its type, with advice on how to fix it.
///
/// The message shows the text, but not a token, private key or password that was typed in its
/// place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {what}: {fix}")]
pub struct Invalid {
    text: String,
    what: &'static str,
    fix: String,
}

impl Invalid {
    /// Creates the error. `what` names the type with its article, as in "a port".
    pub(crate) fn new(text: &str, what: &'static str, fix: impl Into<String>) -> Self {
        Self {
            text: truncate(&redact(text)),
            what,
            fix: fix.into(),
        }
    }
}

fn redact(text: &str) -> String {
    if ends_with_bootstrap_token(text) || text.contains("PRIVATE KEY") {
        return REDACTED.to_owned();
    }

    // People type `USER:PASSWORD@HOST` where an address or a URL goes.
    let scheme_len = text.find("://").map_or(0, |start| start + "://".len());
    let (scheme, rest) = text.split_at(scheme_len);
    if let Some((login, host)) = rest.rsplit_once('@')
        && let Some((user, _password)) = login.split_once(':')
    {
        return format!("{scheme}{user}:{REDACTED}@{host}");
    }
    text.to_owned()
}

fn truncate(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
