//! Finds a table's header and its delimiter.

use super::column::Column;
use super::records::records;
use crate::inventory::lines::significant_lines;
use crate::value::Ip;

/// How many lines at the top of a file are searched for a header.
const MAX_HEADER_LINE: usize = 30;
/// The possible delimiters. Of several that fit equally well, the last one wins.
const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];

/// Where a table starts, and what separates its cells.
pub(in crate::inventory) struct Layout {
    pub(super) delimiter: u8,
    pub(super) lines_before_header: usize,
}

impl Layout {
    /// Returns the layout of `text`, or `None` if it is not a table.
    ///
    /// The header is the first line with several cells of which one is a title for hosts, provided
    /// that no IP address comes before it. Failing that, it is a first line with a single title.
    pub(in crate::inventory) fn detect(text: &str) -> Option<Self> {
        let first_significant_line = significant_lines(text).next().map(|(number, _)| number);
        let mut single_column = None;

        for (number, line) in (1..=MAX_HEADER_LINE).zip(text.lines()) {
            // Brackets and braces belong to the other formats.
            if line.contains(['{', '[']) {
                continue;
            }
            let Some((delimiter, mut cells)) = best_split(line) else {
                continue;
            };
            cells.retain(|cell| !cell.is_empty());
            if cells.iter().any(|cell| cell.parse::<Ip>().is_ok()) {
                break;
            }

            let layout = Self {
                delimiter,
                lines_before_header: number - 1,
            };
            if let [title] = &cells[..] {
                if first_significant_line == Some(number) && is_unmistakable_title(title) {
                    single_column = Some(layout);
                }
            } else if cells.iter().any(|cell| is_host_title(cell)) {
                return Some(layout);
            }
        }
        single_column
    }

    /// Returns `text` from its header on.
    pub(super) fn skip_to_header<'a>(&self, text: &'a str) -> &'a str {
        let skipped = text.split_inclusive('\n').take(self.lines_before_header);
        &text[skipped.map(str::len).sum()..]
    }
}

/// Splits a line at the delimiter that gives the most known titles, and then the most cells.
fn best_split(line: &str) -> Option<(u8, Vec<String>)> {
    DELIMITERS
        .into_iter()
        .filter_map(|delimiter| Some((delimiter, records(line, delimiter).next()?.cells)))
        .max_by_key(|(_, cells)| (count_known_titles(cells), cells.len()))
}

fn count_known_titles(cells: &[String]) -> usize {
    cells
        .iter()
        .filter(|cell| Column::from_title(cell) != Column::Unknown)
        .count()
}

fn is_host_title(cell: &str) -> bool {
    Column::from_title(cell).identifies_host()
}

/// Returns whether a word alone on a line is a title. Not every title for hosts is: a plain list
/// may well start with a host that is called `server` or `node`.
fn is_unmistakable_title(word: &str) -> bool {
    let compact = word.to_lowercase().replace(' ', "");
    Column::from_title(word) == Column::Address
        || matches!(compact.as_str(), "name" | "host" | "hostname")
}
