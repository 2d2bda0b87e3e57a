//! The limits on an inventory's size. They leave room for the most hosts that a job may have.

/// The longest line in CSV, INI or a plain list, and the longest row in CSV.
pub(super) const MAX_LINE_BYTES: usize = 1 << 20;
/// The most columns in a table, as in Excel.
pub(super) const MAX_COLUMNS: usize = 16_384;
/// The most problems that are collected before reading stops.
pub(super) const MAX_PROBLEMS: usize = 100_000;
/// The most invalid values that are reported for one host.
pub(super) const MAX_PROBLEMS_PER_HOST: usize = 20;
/// The most notes that are shown.
pub(super) const MAX_NOTES: usize = 30;
/// The most values in an inventory: variables, labels, group memberships and so on. A value counts
/// once for each host that it applies to, so a short file can't expand without bound.
pub(super) const MAX_VALUES: usize = 5_000_000;

/// Returns how many values a text counts as.
pub(super) fn weight(text: &str) -> usize {
    1 + text.len() / 64
}

/// Returns the message for a line or a row that is too long.
pub(super) fn line_too_long() -> String {
    format!(
        "this line is longer than the limit of {} MiB; check that the file is an inventory, and \
         that every quote is closed",
        MAX_LINE_BYTES >> 20
    )
}
