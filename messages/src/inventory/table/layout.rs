//! Finds the header and the delimiter of CSV or TSV.

use super::header::{self, Candidate, MAX_HEADER_ROW};
use super::records::records;
use crate::inventory::limits::MAX_LINE_BYTES;
use crate::inventory::lines::significant_lines;

/// The possible delimiters. Of several that fit equally well, the last one wins.
const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];

/// Where a table starts, and what separates its cells.
pub(in crate::inventory) struct Layout {
    pub(super) delimiter: u8,
    pub(super) lines_before_header: usize,
}

impl Layout {
    /// Returns the layout of `text`, or `None` if it is not a table.
    pub(in crate::inventory) fn detect(text: &str) -> Option<Self> {
        let first_significant_line = significant_lines(text).next().map(|(number, _)| number);

        let candidates = (1..=MAX_HEADER_ROW)
            .zip(text.lines())
            // Brackets and braces belong to the other formats.
            .filter(|(_, line)| line.len() <= MAX_LINE_BYTES && !line.contains(['{', '[']))
            .filter_map(|(number, line)| {
                let (delimiter, cells) = best_split(line)?;
                Some(Candidate {
                    position: Self {
                        delimiter,
                        lines_before_header: number - 1,
                    },
                    cells,
                    is_first: first_significant_line == Some(number),
                })
            });
        header::find(candidates).map(|header| header.position)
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
        .filter_map(|delimiter| Some((delimiter, records(line, delimiter).next()?)))
        .max_by_key(|(_, record)| (header::count_known_titles(&record.cells), record.width))
        .map(|(delimiter, record)| (delimiter, record.cells))
}
