//! Small helpers for text that comes from a cluster.

/// Returns the first `max_chars` characters, to bound what a Node or a server can make us keep.
pub(crate) fn truncate(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).collect()
}

/// Returns a URL's host, without the brackets of an IPv6 address.
pub(crate) fn bare_host(url: &http::Uri) -> Option<&str> {
    Some(url.host()?.trim_matches(['[', ']']))
}
