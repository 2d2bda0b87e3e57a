//! Hides the secrets that a label gives away, and leaves the text around them as it is.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::HIDDEN;

/// The values that say whether there is a secret.
const KEYWORDS: [&str; 6] = ["true", "false", "yes", "no", "null", "none"];

/// Matches secrets by the label before them.
static LABELED: LazyLock<Regex> = LazyLock::new(|| {
    let labels = [
        r#"(passw(or)?d|passphrase|api[_-]?key)\\?["']? ?[=:] ?"#,
        r#"(secret|token|_key)(=|\\?": ?)"#,
        r"(key-data|_secret): ",
        r"certificate key:\s+",
        r"bearer ",
        r"authorization: basic ",
        r"--(token|password|certificate-key)[ =]",
    ]
    .join("|");
    let value = r#""([^"\\\n]|\\.)+"|\\?"[^"\n]+"|'[^'\n]+'|[^\s"',;]+"#;

    let patterns = [
        // These only look like labels: a tag in sudoers, the system's files, and a message from
        // passwd(1). Any other file of that name may hold a password.
        r"(?<harmless>NOPASSWD:|/(etc|bin|pam\.d)/passwd:|(?m:^)passwd: [A-Za-z]+ (?-u:\b))",
        &format!("(?<label>(?i-u:{labels}))(?<value>{value})"),
        // "secret: " and "token: " mostly introduce an error, so only a long token counts.
        r"(?<long>token: )[A-Za-z0-9+/=_.-]{16,}",
        // The password in a URL.
        r"(?<login>://[^\s:/@]+:)[^\s/@]+(?<at>@)",
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is fixed")
});

/// Matches a file's path. A slash is not enough, since a secret in base64 may start with one.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(~|\.\.?|/(dev|etc|home|mnt|opt|root|run|srv|tmp|usr|var))/[A-Za-z0-9_./-]*$")
        .expect("the pattern is fixed")
});

/// Returns the text with a placeholder for each labeled secret.
pub(super) fn hide(text: &str) -> String {
    let replace = |found: &Captures<'_>| {
        let group = |name| found.name(name).map_or("", |group| group.as_str());

        if found.name("harmless").is_some() {
            found[0].to_owned()
        } else if found.name("label").is_some() {
            hide_value(group("label"), group("value"))
        } else {
            [group("long"), group("login"), HIDDEN, group("at")].concat()
        }
    };
    LABELED.replace_all(text, replace).into_owned()
}

/// Returns a label and its value, of which only the quotes and the closing brackets remain.
fn hide_value(label: &str, value: &str) -> String {
    let quoted = ["\\\"", "\"", "'"].into_iter().find_map(|quote| {
        let content = value.strip_prefix(quote)?.strip_suffix(quote)?;
        Some((quote, content))
    });
    if let Some((quote, content)) = quoted {
        let is_harmless = content.is_empty() || PATH.is_match(content);
        let content = if is_harmless { content } else { HIDDEN };
        return [label, quote, content, quote].concat();
    }

    let (content, brackets) = split_closing_brackets(value);
    let is_harmless = KEYWORDS.iter().any(|it| it.eq_ignore_ascii_case(content))
        || content.chars().all(|c| "[]{}".contains(c))
        || PATH.is_match(content);
    if is_harmless {
        return [label, value].concat();
    }

    // In JSON, the placeholder for a number must be a string.
    let key = label.trim_end().strip_suffix(':').unwrap_or_default();
    let quote = ["\\\"", "\""].into_iter().find(|it| key.ends_with(it));
    let quote = quote.unwrap_or_default();
    [label, quote, HIDDEN, quote, brackets].concat()
}

/// Splits off the brackets at the end of a value that were opened before it.
fn split_closing_brackets(value: &str) -> (&str, &str) {
    let opened = value.matches(['(', '[', '{']).count();
    let closed = value.matches([')', ']', '}']).count();
    let trailing = value.len() - value.trim_end_matches([')', ']', '}']).len();
    value.split_at(value.len() - trailing.min(closed.saturating_sub(opened)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_holds_no_secret_is_unchanged() {
        for text in [
            r#"{"token": null, "has_key": true}"#,
            r#"[{"secret":{"api_key":false}},{"token":[],"password":""}]"#,
            r#"{\"password\":\"\"}"#,
            "ops ALL=(ALL) NOPASSWD: ALL",
            "/etc/passwd:root:x:0",
            "passwd: Authentication token manipulation error",
            r#"host_key=/etc/ssh/key "ssh_key": "~/.ssh/id""#,
            "token=[redacted]",
        ] {
            assert_eq!(hide(text), text);
        }
    }

    #[test]
    fn only_the_secret_is_replaced() {
        for (text, secret) in [
            (r#"{"password": "X", "a": 1}"#, r#"a\"b c"#),
            (r#"{"password": "X"}"#, "true"),
            (r#"{\"token\":\"X\"}"#, "abc"),
            ("{password: X}", "a(b)"),
            ("(password='X')", "a b"),
            ("password=X", "/9j/4AAQ"),
            ("token=X", "/etc/a&password=b"),
            ("/run/secrets/password:X", "abc"),
            ("passwd: X # mine", "abc"),
            ("NOPASSWD: /bin/login --password X", "abc"),
        ] {
            assert_eq!(hide(&text.replace('X', secret)), text.replace('X', HIDDEN));
        }
        assert_eq!(hide(r#"{"token": 1234}"#), r#"{"token": "[redacted]"}"#);
    }
}
