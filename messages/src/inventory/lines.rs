//! Splits the line-based formats into lines.

/// Returns the number and the trimmed text of each line that is neither blank nor a comment.
pub(super) fn significant_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', ';']))
}
