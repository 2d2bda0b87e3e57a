//! Splits delimited text into records and cells.

use csv::{ReaderBuilder, StringRecord};

/// One record of a table. A quoted cell can make it span several lines.
pub(super) struct Record {
    /// The line on which the record starts, from 1.
    pub(super) line: usize,
    pub(super) cells: Vec<String>,
}

/// Returns the records in `text`, which may differ in their number of cells.
pub(super) fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records()
        .flatten()
        .map(|record| Record {
            line: first_line(&record, text),
            cells: record.iter().map(clean_cell).collect(),
        })
}

fn first_line(record: &StringRecord, text: &str) -> usize {
    let Some(position) = record.position() else {
        return 1;
    };
    // The csv crate gives the position of the blank lines before a record.
    let rest = text.bytes().skip(position.byte() as usize);
    let blank_lines = rest.take_while(|byte| *byte == b'\n').count();
    position.line() as usize + blank_lines
}

/// Removes the padding around a cell. That includes quotes, because the csv crate keeps a quote
/// that follows a space, and Excel protects text as `="007"`.
fn clean_cell(cell: &str) -> String {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\u{200b}' | '\u{feff}');
    let cell = cell.strip_prefix("=\"").unwrap_or(cell);
    cell.trim_matches(is_padding).to_owned()
}
