//! Scans the XML of an `.ods` file before calamine reads it.
//!
//! One attribute can repeat a cell or a row a million times, and calamine expands all sheets when
//! it opens the file. The scan adds up that size first. It also collects what calamine does not
//! report: merged cells, and numbers as they are shown.

use std::io::BufRead;

use calamine::Dimensions;
use quick_xml::events::{BytesStart, Event};

use crate::cell::Cell;
use crate::error::Error;
use crate::limits::{Budget, MAX_CELLS, too_many_cells};
use crate::number_format::adds_prefix_or_zeros;

/// How deeply elements may be nested. The XML parser keeps the name of each open element.
const MAX_DEPTH: usize = 256;

/// What calamine does not report about a sheet.
#[derive(Default)]
pub(super) struct SheetDetails {
    pub(super) merged_areas: Vec<Dimensions>,
    /// Values that replace calamine's, each for all cells of an area.
    pub(super) corrections: Vec<(Dimensions, Cell)>,
}

/// Returns the details of each sheet, or fails if the sheets exceed a limit.
pub(super) fn scan(content: impl BufRead) -> Result<Vec<SheetDetails>, Error> {
    let mut reader = quick_xml::Reader::from_reader(content);
    reader.config_mut().expand_empty_elements = true;

    let mut scan = Scan::default();
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(element)) => scan.start(&element)?,
            Ok(Event::End(element)) => scan.end(element.name().0)?,
            Ok(Event::Text(text)) => scan.text(&text),
            Ok(Event::CData(text)) => scan.text(&text),
            Ok(Event::GeneralRef(entity)) => scan.text(&entity),
            Ok(Event::Eof) => return Ok(scan.sheets),
            Ok(_) => {}
            Err(error) => return Err(Error::unreadable(error)),
        }
    }
}

#[derive(Default)]
struct Scan {
    sheets: Vec<SheetDetails>,
    /// Counts the cells that calamine stores while it parses, and all text after expansion.
    budget: Budget,
    /// The cells in the sheets before the current one, after expansion.
    earlier_cells: usize,
    /// The rows and columns of the current sheet, up to its last value.
    extent: (usize, usize),
    row: usize,
    row_repeats: usize,
    column: usize,
    /// The empty cells since the last value. calamine stores them if another cell follows.
    pending_empty_cells: usize,
    cell: Option<OpenCell>,
    depth: usize,
}

/// A cell whose end has not been read yet.
#[derive(Default)]
struct OpenCell {
    depth: usize,
    repeats: usize,
    /// The rows and columns that the cell is merged across.
    span: (usize, usize),
    has_value: bool,
    has_formula: bool,
    has_paragraph: bool,
    /// Whether the scan is in one of the cell's own paragraphs, and not in a comment on the cell.
    is_in_paragraph: bool,
    /// The value of a number, as the file writes it.
    number: Option<String>,
    /// The text that is shown for a number.
    shown: String,
    text_bytes: usize,
}

impl Scan {
    fn start(&mut self, element: &BytesStart<'_>) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::TooLarge(format!(
                "is nested more than {MAX_DEPTH} levels deep"
            )));
        }

        match (element.name().0, &mut self.cell) {
            ("text:p", Some(cell)) if self.depth == cell.depth + 1 => {
                cell.has_paragraph = true;
                cell.is_in_paragraph = true;
                cell.text_bytes = cell.text_bytes.saturating_add(1);
            }
            ("text:s", Some(cell)) => {
                cell.text_bytes = cell.text_bytes.saturating_add(count(element, "text:c"));
            }
            (_, Some(cell)) => cell.text_bytes = cell.text_bytes.saturating_add(1),
            ("table:table", None) => {
                self.budget.add_cells(1)?;
                self.sheets.push(SheetDetails::default());
                self.earlier_cells += self.extent.0 * self.extent.1;
                self.extent = (0, 0);
                self.row = 0;
            }
            ("table:table-row", None) => {
                self.budget.add_cells(1)?;
                self.row_repeats = count(element, "table:number-rows-repeated");
                self.column = 0;
                self.pending_empty_cells = 0;
            }
            ("table:table-cell" | "table:covered-table-cell", None) => {
                self.cell = Some(OpenCell::new(element, self.depth));
            }
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, text: &str) {
        if let Some(cell) = &mut self.cell {
            cell.text_bytes = cell.text_bytes.saturating_add(text.len());
            if cell.number.is_some() && cell.is_in_paragraph {
                cell.shown.push_str(text);
            }
        }
    }

    fn end(&mut self, name: &str) -> Result<(), Error> {
        if let Some(cell) = self.cell.take_if(|cell| cell.depth == self.depth) {
            self.add_cell(&cell)?;
            self.column = self.column.saturating_add(cell.repeats);
        } else if let Some(cell) = &mut self.cell {
            cell.is_in_paragraph &= self.depth > cell.depth + 1;
        } else if name == "table:table-row" {
            self.row = self.row.saturating_add(self.row_repeats);
        }
        self.depth = self.depth.saturating_sub(1);
        Ok(())
    }

    fn add_cell(&mut self, cell: &OpenCell) -> Result<(), Error> {
        self.budget.add_cells(self.pending_empty_cells)?;
        self.pending_empty_cells = 0;
        if !cell.has_value && !cell.has_formula {
            self.pending_empty_cells = cell.repeats;
            return Ok(());
        }

        let repeats = (self.row_repeats.max(1), cell.repeats);
        self.extend_to(repeats)?;
        self.budget.add_cells(cell.repeats)?;
        self.budget
            .add_text(cell.text_bytes.saturating_mul(repeats.0 * repeats.1))?;

        let repeated_area = self.area(repeats);
        let merged_area = self.area(cell.span);
        if let Some(sheet) = self.sheets.last_mut() {
            if cell.span != (1, 1) {
                sheet.merged_areas.push(merged_area);
            }
            if let Some(correction) = cell.correction() {
                sheet.corrections.push((repeated_area, correction));
            }
        }
        Ok(())
    }

    /// Grows the sheet to include so many rows and columns from the current cell.
    fn extend_to(&mut self, (rows, columns): (usize, usize)) -> Result<(), Error> {
        let rows = self.extent.0.max(self.row.saturating_add(rows));
        let columns = self.extent.1.max(self.column.saturating_add(columns));
        if rows.saturating_mul(columns) > MAX_CELLS - self.earlier_cells {
            return Err(too_many_cells());
        }
        self.extent = (rows, columns);
        Ok(())
    }

    /// Returns the area of so many rows and columns that starts at the current cell.
    fn area(&self, (rows, columns): (usize, usize)) -> Dimensions {
        let index = |start: usize, offset: usize| {
            u32::try_from(start.saturating_add(offset)).unwrap_or(u32::MAX)
        };
        Dimensions {
            start: (index(self.row, 0), index(self.column, 0)),
            end: (index(self.row, rows - 1), index(self.column, columns - 1)),
        }
    }
}

impl OpenCell {
    fn new(element: &BytesStart<'_>, depth: usize) -> Self {
        let mut cell = Self {
            depth,
            repeats: 1,
            span: (1, 1),
            ..Self::default()
        };

        for attribute in element.attributes().with_checks(false).flatten() {
            let value = &*attribute.value;
            match attribute.key.0 {
                "table:number-columns-repeated" => cell.repeats = parse_count(value),
                "table:number-rows-spanned" => cell.span.0 = parse_count(value),
                "table:number-columns-spanned" => cell.span.1 = parse_count(value),
                "table:formula" => {
                    cell.has_formula = true;
                    cell.text_bytes += value.len();
                }
                "office:value-type" | "calcext:value-type" => cell.has_value = true,
                "office:value" => {
                    cell.has_value = true;
                    cell.number = Some(value.to_owned());
                }
                name if name.starts_with("office:") => {
                    cell.has_value = true;
                    cell.text_bytes += value.len();
                }
                _ => {}
            }
        }
        cell
    }

    /// Returns the cell's value if calamine would give a different one.
    fn correction(&self) -> Option<Cell> {
        if self.has_formula && !self.has_value && !self.has_paragraph {
            return Some(Cell::Uncalculated);
        }

        let shown = self.shown.trim();
        adds_prefix_or_zeros(shown, self.number.as_ref()?).then(|| Cell::Text(shown.to_owned()))
    }
}

/// Returns the value of an attribute that counts something, or 1 if it is absent.
fn count(element: &BytesStart<'_>, name: &str) -> usize {
    match element.try_get_attribute(name) {
        Ok(Some(attribute)) => parse_count(&attribute.value),
        Ok(None) => 1,
        Err(_) => usize::MAX,
    }
}

/// Parses a count of at least 1. An invalid one is read as the maximum, so that it can't be used
/// to avoid a limit.
fn parse_count(text: &str) -> usize {
    text.parse().unwrap_or(usize::MAX).max(1)
}
