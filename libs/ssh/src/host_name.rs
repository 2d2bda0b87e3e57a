//! How OpenSSH spells and matches host names.

use std::net::IpAddr;

use wildmatch::WildMatch;

pub(crate) const DEFAULT_PORT: u16 = 22;

/// Returns the one spelling of a host that known_hosts uses.
pub(crate) fn canonical(name: &str) -> String {
    match name.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        // An IPv6 address may end in the name of an interface, whose case matters.
        Err(_) if name.contains(':') => name.to_owned(),
        Err(_) => name.to_lowercase(),
    }
}

/// Returns whether `name` matches a pattern list: some pattern matches it, and no pattern that
/// starts with `!` does.
pub(crate) fn matches_patterns<'a>(
    patterns: impl IntoIterator<Item = &'a str>,
    name: &str,
) -> bool {
    let mut is_match = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if WildMatch::new(negated).matches(name) => return false,
            Some(_) => {}
            None => is_match |= WildMatch::new(pattern).matches(name),
        }
    }
    is_match
}
