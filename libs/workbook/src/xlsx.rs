//! Reads `.xlsx` and `.xlsm` files one cell at a time, so a distant cell costs no more than another.

use std::collections::HashMap;
use std::io::Cursor;
use std::rc::Rc;

use calamine::{DataRef, Reader, Sheet};

use crate::archive::Archive;
use crate::cell::Cell;
use crate::error::Error;
use crate::grid::{Grid, Position};
use crate::limits::Budget;
use crate::number_format::NumberFormat;

/// The main part of an `.xlsb` file, which has the same kind of archive but is not XML.
const XLSB_WORKBOOK: &str = "xl/workbook.bin";

pub(crate) struct Xlsx<'a>(calamine::Xlsx<Cursor<&'a [u8]>>);

impl<'a> Xlsx<'a> {
    pub(crate) fn open(bytes: &'a [u8], archive: &Archive<'_>) -> Result<Self, Error> {
        if archive.index_for_name(XLSB_WORKBOOK).is_some() {
            return Err(Error::unreadable("it is in the .xlsb format"));
        }
        let file = calamine::Xlsx::new(Cursor::new(bytes)).map_err(Error::unreadable)?;
        Ok(Self(file))
    }

    pub(crate) fn sheets(&self) -> &[Sheet] {
        self.0.sheets_metadata()
    }

    pub(crate) fn read(&mut self, sheet: &str, grid: &mut Grid<'_>) -> Result<(), Error> {
        self.read_cells(sheet, grid)?;

        let merged_areas = self.0.merge_cells_by_sheet_name(sheet);
        for area in merged_areas.map_err(Error::unreadable)? {
            grid.merge(&area)?;
        }
        Ok(())
    }

    fn read_cells(&mut self, sheet: &str, grid: &mut Grid<'_>) -> Result<(), Error> {
        let formats = self.number_formats(sheet)?;
        let cells = self.0.worksheet_cells_reader(sheet);
        let mut cells = cells.map_err(Error::unreadable)?;

        while let Some(record) = cells
            .next_cell_with_formula_metadata()
            .map_err(Error::unreadable)?
        {
            let cell = match (record.value, formats.get(&record.pos)) {
                (DataRef::Empty, _) if record.formula.is_some() => Some(Cell::Uncalculated),
                (DataRef::Float(number), Some(format)) => Some(format.apply(number)),
                (value, _) => Cell::from_data(value.into()),
            };
            if let Some(cell) = cell {
                grid.set(record.pos, cell)?;
            }
        }
        Ok(())
    }

    /// Finds the numbers whose format adds zeros or a prefix to them.
    fn number_formats(
        &mut self,
        sheet: &str,
    ) -> Result<HashMap<Position, Rc<NumberFormat>>, Error> {
        let cells = self.0.worksheet_cells_reader(sheet);
        let mut cells = cells.map_err(Error::unreadable)?;
        let by_style: Vec<_> = cells
            .styles()
            .iter()
            .map(|style| {
                NumberFormat::parse(&style.number_format.as_ref()?.format_code).map(Rc::new)
            })
            .collect();

        let mut formats = HashMap::new();
        if by_style.iter().all(Option::is_none) {
            return Ok(formats);
        }

        let mut budget = Budget::default();
        while let Some((cell, style)) =
            cells.next_cell_with_style_id().map_err(Error::unreadable)?
        {
            if let DataRef::Float(_) = cell.get_value()
                && let Some(Some(format)) = by_style.get(style)
            {
                budget.add_cells(1)?;
                formats.insert(cell.get_position(), Rc::clone(format));
            }
        }
        Ok(formats)
    }
}
