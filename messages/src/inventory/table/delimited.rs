//! Reads CSV and TSV, as spreadsheet programs save them.

use super::column::Column;
use super::layout::Layout;
use super::records::{Record, records};
use super::rows::Table;
use crate::inventory::draft::Draft;
use crate::inventory::limits::{MAX_COLUMNS, line_too_long};
use crate::inventory::location::Location;
use crate::inventory::row::Row;

pub(in crate::inventory) fn read(file: &Location, text: &str, layout: &Layout, draft: &mut Draft) {
    let mut records = records(layout.skip_to_header(text), layout.delimiter).peekable();
    let Some(header) = records.next() else {
        return;
    };
    let header_line = layout.lines_before_header + header.line;
    if let Err(message) = check_size(&header) {
        return draft.refuse(&file.at(header_line), message);
    }
    let Some(table) = Table::new(file, header_line, header.cells, draft) else {
        return;
    };
    let shape = Shape {
        delimiter: char::from(layout.delimiter),
        width: header.width,
        host_column: table.columns.iter().rposition(Column::identifies_host),
    };

    while let Some(record) = records.next() {
        let location = file.at(layout.lines_before_header + record.line);
        if let Err(message) = check_size(&record) {
            return draft.refuse(&location, message);
        }
        if table.is_skipped(&record.cells) {
            continue;
        }

        if record.width < shape.width && !text.ends_with('\n') && records.peek().is_none() {
            draft.cut_row = Some(location.clone());
        }

        if shape.has_swallowed_rows(&record.cells) {
            let message = "a quote in this row is not closed, so the rows below became part of one \
                           cell; close or remove the quote";
            draft.refuse(&location, message);
        } else {
            let mut row = Row::new(location);
            if record.cells.len() > shape.width {
                row.refuse(format!(
                    "this row has more cells than the header; put quotes around a cell that \
                     contains {:?}",
                    shape.delimiter
                ));
            }
            table.add_host(row, record.cells, draft);
        }
        if draft.is_over_limit() {
            return;
        }
    }
}

fn check_size(record: &Record) -> Result<(), String> {
    if record.is_too_long {
        return Err(line_too_long());
    }
    if record.width > MAX_COLUMNS {
        return Err(format!(
            "this row has more than {MAX_COLUMNS} columns; remove the ones that are not needed"
        ));
    }
    Ok(())
}

/// What a row of the table looks like.
struct Shape {
    delimiter: char,
    width: usize,
    host_column: Option<usize>,
}

impl Shape {
    /// Returns whether an unclosed quote has made later rows part of a cell.
    fn has_swallowed_rows(&self, cells: &[String]) -> bool {
        let mut continuation_lines = cells.iter().flat_map(|cell| cell.lines().skip(1));
        continuation_lines.any(|line| self.looks_like_row(line))
    }

    /// Returns whether a line inside a cell has a cell for every column, or has an address where
    /// a row would have one.
    fn looks_like_row(&self, line: &str) -> bool {
        let cells: Vec<&str> = line.split(self.delimiter).collect();
        if cells.len() < 2 {
            return false;
        }
        if cells.len() >= self.width {
            return true;
        }

        cells
            .get(self.host_column.unwrap_or_default())
            .is_some_and(|cell| !cell.trim().contains(' ') && cell.contains(['.', ':']))
    }
}
