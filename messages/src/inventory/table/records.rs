//! Splits delimited text into records and cells.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};

use crate::inventory::limits::{MAX_COLUMNS, MAX_LINE_BYTES};

/// One record of a table. A quoted cell can make it span several lines.
pub(super) struct Record {
    /// The line on which the record starts, from 1.
    pub(super) line: usize,
    /// The cells up to the last one that is not empty, but at most [`MAX_COLUMNS`].
    pub(super) cells: Vec<String>,
    /// The number of all its cells.
    pub(super) width: usize,
    /// Whether the record was cut off at the limit on its length.
    pub(super) is_too_long: bool,
}

/// Returns the records in `text`, which may differ in their number of cells.
pub(super) fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record> {
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes().take(0));
    let mut record = StringRecord::new();

    std::iter::from_fn(move || {
        // The csv crate gives the position of the blank lines before a record.
        let position = reader.position();
        let rest = text.bytes().skip(position.byte() as usize);
        let blank_lines = rest.take_while(|byte| *byte == b'\n').count();
        let line = position.line() as usize + blank_lines;

        // The limit bounds the memory for one record. It leaves room for the reader's buffer.
        let limit = blank_lines + 2 * MAX_LINE_BYTES;
        reader.get_mut().set_limit(limit as u64);
        let has_record = matches!(reader.read_record(&mut record), Ok(true));
        let is_too_long = reader.get_ref().limit() == 0;

        (has_record || is_too_long).then(|| Record {
            line,
            cells: cells(&record),
            width: record.len(),
            is_too_long,
        })
    })
}

fn cells(record: &StringRecord) -> Vec<String> {
    let mut cells: Vec<&str> = record.iter().take(MAX_COLUMNS).map(clean_cell).collect();
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells.into_iter().map(str::to_owned).collect()
}

/// Removes the padding around a cell. That includes quotes, because the csv crate keeps a quote
/// that follows a space, and Excel protects text as `="007"`.
pub(super) fn clean_cell(cell: &str) -> &str {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\u{200b}' | '\u{feff}');
    let cell = cell.strip_prefix("=\"").unwrap_or(cell);
    cell.trim_matches(is_padding)
}
