//! Turns numbers, times and lists into short texts.

use jiff::{SignedDuration, Timestamp};

/// Replaces control characters, so that text from a host or a Node can't drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Returns a number with its noun, such as `1 host` or `2 hosts`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// Lists at most `limit` names, and says how many more there are.
pub(crate) fn first_few(names: impl IntoIterator<Item: ToString>, limit: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = (names.by_ref().take(limit))
        .map(|name| name.to_string())
        .collect();

    match names.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Returns the time between two moments, such as `4.2s` or `3h05m`.
pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> String {
    let time = to.duration_since(from).max(SignedDuration::ZERO);
    let seconds = time.as_secs();

    match seconds {
        ..60 => format!("{:.1}s", time.as_secs_f64()),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        86_400.. => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Returns the time since a moment.
pub(crate) fn age(since: Timestamp) -> String {
    elapsed(since, Timestamp::now())
}

/// Draws a bar of `width` cells, of which the share `done / total` is filled.
pub(super) fn bar(done: u64, total: u64, width: usize) -> String {
    let filled = (done.min(total).saturating_mul(width as u64) / total.max(1)) as usize;
    format!("{}{}", "█".repeat(filled), "░".repeat(width - filled))
}
