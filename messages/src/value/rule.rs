//! Building blocks for the rules that validate text.

/// What a rule returns: the text in its normal form, or advice on how to fix it.
pub(super) type Checked = Result<String, &'static str>;

/// Accepts `text` as it is if it is valid, and otherwise returns `fix`.
pub(super) fn accept_if(is_valid: bool, text: &str, fix: &'static str) -> Checked {
    if is_valid {
        Ok(text.to_owned())
    } else {
        Err(fix)
    }
}

/// Returns whether `text` has 1 to `max_len` characters, each an ASCII letter, a digit or one of
/// `extra`.
pub(super) fn is_made_of(text: &str, extra: &str, max_len: usize) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || extra.contains(c);
    (1..=max_len).contains(&text.len()) && text.chars().all(is_allowed)
}

/// Returns whether [`is_made_of`] holds, and `text` has a letter or a digit at both ends.
pub(super) fn is_word(text: &str, extra: &str, max_len: usize) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    is_made_of(text, extra, max_len)
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
}

/// Returns whether `text` is a lowercase DNS label, as RFC 1123 defines it.
pub(super) fn is_dns_label(text: &str) -> bool {
    is_word(text, "-", 63) && is_lowercase(text)
}

/// Returns whether `text` is a DNS subdomain by Kubernetes' rule. Unlike DNS, that does not limit
/// the length of each label.
pub(super) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && is_lowercase(text) && text.split('.').all(|part| is_word(part, "-", 253))
}

/// Returns whether `text` ends with a whole bootstrap token, alone or after a colon.
pub(super) fn ends_with_bootstrap_token(text: &str) -> bool {
    let last_part = text.trim().rsplit(':').next().unwrap_or_default();
    let Some((id, secret)) = last_part.split_once('.') else {
        return false;
    };
    is_alphanumeric_of_len(id, 6) && is_alphanumeric_of_len(secret, 16)
}

fn is_alphanumeric_of_len(text: &str, len: usize) -> bool {
    text.len() == len && is_made_of(text, "", len)
}

fn is_lowercase(text: &str) -> bool {
    !text.contains(|c: char| c.is_ascii_uppercase())
}
