//! Reads a sheet of a workbook, with the same rules for its header as CSV.

use super::column::Column;
use super::header::{self, Candidate, MAX_HEADER_ROW};
use super::records::clean_cell;
use super::rows::{Table, UNTITLED_CELL};
use crate::inventory::draft::Draft;
use crate::inventory::list;
use crate::inventory::location::Location;
use crate::inventory::row::Row;

/// The value of a cell that is not empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SheetCell {
    /// Text, or a number written as text.
    Text(String),
    /// A date or a time. Spreadsheet programs also turn text such as `3-14` into a date.
    Date(String),
    /// A cell that has no usable value, with the cause and the fix.
    Invalid(String),
}

impl SheetCell {
    fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Date(text) => clean_cell(text),
            Self::Invalid(_) => "",
        }
    }
}

/// One sheet of a workbook.
pub struct Sheet {
    location: Location,
    rows: Vec<SheetRow>,
}

struct SheetRow {
    number: usize,
    cells: Vec<(usize, SheetCell)>,
    is_heading: bool,
}

impl Sheet {
    /// Creates an empty sheet. The names are shown in errors.
    pub fn new(file: &str, name: &str) -> Self {
        Self {
            location: Location::sheet(file, name),
            rows: Vec::new(),
        }
    }

    /// Adds a row below the others. Blank rows may be left out.
    ///
    /// `cells` lists the values from left to right, each with its column. `is_heading` means that
    /// the row is a single cell that is merged across several columns.
    pub fn push_row(&mut self, number: usize, cells: Vec<(usize, SheetCell)>, is_heading: bool) {
        self.rows.push(SheetRow {
            number,
            cells,
            is_heading,
        });
    }

    /// Returns whether the sheet has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Returns whether the sheet clearly has a table of hosts, as opposed to a cover page that
    /// happens to have a word such as `Name`.
    pub fn has_host_table(&self) -> bool {
        self.header().is_some_and(|header| {
            let titles = &header.cells;
            let is_clear = titles.len() == 1
                || header::has_address(titles)
                || header::count_known_titles(titles) > 1;
            is_clear && header.position + 1 < self.rows.len()
        })
    }

    /// Returns each row as one line, with commas between its cells.
    pub(in crate::inventory) fn lines(&self) -> impl Iterator<Item = String> {
        self.rows.iter().map(|row| row.texts().join(","))
    }

    pub(in crate::inventory) fn location(&self) -> &Location {
        &self.location
    }

    /// Returns the header, with its position in [`Self::rows`].
    fn header(&self) -> Option<Candidate<usize>> {
        let first = self.rows.iter().position(|row| !row.is_heading);
        let rows = self.rows.iter().take(MAX_HEADER_ROW).enumerate();
        let candidates = rows.map(|(position, row)| Candidate {
            position,
            cells: row.texts(),
            is_first: position == 0 || Some(position) == first,
        });
        header::find(candidates).or_else(|| self.single_column_header())
    }

    /// Returns the header of a sheet with one value in each row, if no host comes before it.
    fn single_column_header(&self) -> Option<Candidate<usize>> {
        if self.rows.iter().any(|row| row.cells.len() > 1) {
            return None;
        }

        for (position, row) in self.rows.iter().take(MAX_HEADER_ROW).enumerate() {
            let text = row.cells.first()?.1.text();
            if row.is_heading {
                continue;
            }
            if header::is_single_sheet_title(text) {
                return Some(Candidate {
                    position,
                    cells: row.texts(),
                    is_first: position == 0,
                });
            }
            if row.is_one_word() {
                break;
            }
        }
        None
    }

    pub(in crate::inventory) fn read(&self, draft: &mut Draft) {
        let Some(Candidate { position, .. }) = self.header() else {
            return self.read_without_header(draft);
        };
        let header = &self.rows[position];
        let Some(table) = Table::new(&self.location, header.number, header.texts(), draft) else {
            return;
        };

        for sheet_row in &self.rows[position + 1..] {
            let mut row = Row::new(self.location.at(sheet_row.number));
            if sheet_row.is_heading {
                let note = "a row that is one merged cell is taken as a heading, and is skipped";
                draft.note(&row.location, note);
                draft.comments.push(sheet_row.texts().join(","));
                continue;
            }

            let cells = sheet_row.below(header, &table, &mut row, draft);
            if !row.problems.is_empty() || !table.is_skipped(&cells) {
                table.add_host(row, cells, draft);
            } else {
                draft.comments.push(cells.join(","));
            }
            if draft.is_over_limit() {
                return;
            }
        }
    }

    /// Reads a single column of hosts as a plain list, and refuses anything else.
    fn read_without_header(&self, draft: &mut Draft) {
        if !self.rows.iter().all(SheetRow::is_one_word) {
            let message = format!(
                "no header was found in the first {MAX_HEADER_ROW} rows; add a row with titles \
                 such as name and address above the hosts, or choose another sheet with --sheet"
            );
            return draft.refuse(&self.location, message);
        }

        if !self.is_empty() {
            let note = "no header was found, so every row is read as a host; if the first row is \
                        a title, change it to Hostname";
            draft.note(&self.location, note);
        }
        for row in &self.rows {
            list::read_pattern(&self.location.at(row.number), row.cells[0].1.text(), draft);
            if draft.is_over_limit() {
                return;
            }
        }
    }
}

impl SheetRow {
    fn is_one_word(&self) -> bool {
        matches!(&self.cells[..], [(_, SheetCell::Text(text))] if !text.trim().contains(' '))
    }

    fn texts(&self) -> Vec<String> {
        let cells = self.cells.iter();
        cells.map(|(_, cell)| cell.text().to_owned()).collect()
    }

    /// Returns the text below each cell of the header, up to the last value. A value that its
    /// column can't use becomes a problem of `row`.
    fn below(&self, header: &Self, table: &Table, row: &mut Row, draft: &mut Draft) -> Vec<String> {
        let mut texts = Vec::new();
        for (column, cell) in &self.cells {
            let Ok(index) = header
                .cells
                .binary_search_by_key(column, |(other, _)| *other)
            else {
                draft.note(&row.location, UNTITLED_CELL);
                continue;
            };
            texts.resize(index, String::new());

            match check(cell, &table.columns[index]) {
                Ok(()) => texts.push(cell.text().to_owned()),
                Err(message) => {
                    let problem = row.location.problem(table.title(index), message);
                    row.problems.push(problem);
                }
            }
        }
        texts
    }
}

/// Fails if a column that is read can't use this kind of value.
fn check(cell: &SheetCell, column: &Column) -> Result<(), String> {
    match (cell, column) {
        (SheetCell::Invalid(message), _) if column.is_read() => Err(message.clone()),
        (SheetCell::Date(date), Column::Field(_) | Column::Groups) => Err(format!(
            "this cell is the date or time {date}; format the column as text, and type the value \
             again"
        )),
        _ => Ok(()),
    }
}
