//! Collects the cells of one sheet. Empty cells take no memory.

use std::collections::BTreeMap;

use calamine::{Data, Dimensions, Range};

use crate::cell::Cell;
use crate::error::Error;
use crate::limits::{Budget, MAX_COLUMNS};

/// A row and a column, both counted from 0.
pub(crate) type Position = (u32, u32);

/// A row that has at least one value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// The row's number, from 1, as spreadsheet programs show it.
    pub number: usize,
    /// The cells that have a value, from left to right, each with its column, from 0.
    pub cells: Vec<(usize, Cell)>,
    /// Whether the row's only value is in a cell that is merged across several columns.
    pub is_heading: bool,
}

impl Row {
    fn find(&self, column: u32) -> Result<usize, usize> {
        self.cells
            .binary_search_by_key(&(column as usize), |(column, _)| *column)
    }

    fn set(&mut self, column: u32, cell: Cell) {
        match self.find(column) {
            Ok(index) => self.cells[index].1 = cell,
            Err(index) => self.cells.insert(index, (column as usize, cell)),
        }
    }
}

pub(crate) struct Grid<'a> {
    rows: BTreeMap<u32, Row>,
    budget: &'a mut Budget,
}

impl<'a> Grid<'a> {
    pub(crate) fn new(budget: &'a mut Budget) -> Self {
        Self {
            rows: BTreeMap::new(),
            budget,
        }
    }

    pub(crate) fn set(&mut self, (row, column): Position, cell: Cell) -> Result<(), Error> {
        if column >= MAX_COLUMNS {
            return Err(Error::TooLarge(format!(
                "has more than {MAX_COLUMNS} columns"
            )));
        }
        self.budget.add_cells(1)?;
        self.budget.add_text(cell.text_bytes())?;

        let row = self.rows.entry(row).or_insert_with(|| Row {
            number: row as usize + 1,
            cells: Vec::with_capacity(1),
            is_heading: false,
        });
        row.set(column, cell);
        Ok(())
    }

    /// Adds the cells of a sheet that calamine has read as a whole.
    pub(crate) fn set_range(&mut self, range: Range<Data>) -> Result<(), Error> {
        let (first_row, first_column) = range.start().unwrap_or_default();
        for (row, values) in (first_row..).zip(range.into_rows()) {
            for (column, data) in (first_column..).zip(values) {
                if let Some(cell) = Cell::from_data(data) {
                    self.set((row, column), cell)?;
                }
            }
        }
        Ok(())
    }

    /// Applies a merged area, of which a file stores only the top left cell.
    ///
    /// Each row of the area gets the value in the area's first column. A blank row stays blank.
    pub(crate) fn merge(&mut self, area: &Dimensions) -> Result<(), Error> {
        let (first_row, column) = area.start;
        let (last_row, last_column) = area.end;
        let Some(row) = self.rows.get_mut(&first_row) else {
            return Ok(());
        };
        let Ok(index) = row.find(column) else {
            return Ok(());
        };

        row.is_heading |= last_column > column && row.cells.len() == 1;
        if last_row <= first_row {
            return Ok(());
        }

        let cell = row.cells[index].1.clone();
        for (_, below) in self.rows.range_mut(first_row + 1..=last_row) {
            self.budget.add_cells(1)?;
            self.budget.add_text(cell.text_bytes())?;
            below.set(column, cell.clone());
        }
        Ok(())
    }

    pub(crate) fn into_rows(self) -> Vec<Row> {
        self.rows.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: &str) -> Cell {
        Cell::Text(value.to_owned())
    }

    #[test]
    fn a_merged_cell_is_copied_down_but_not_into_blank_rows() {
        let mut budget = Budget::default();
        let mut grid = Grid::new(&mut budget);
        for (position, value) in [
            ((0, 0), "title"),
            ((1, 0), "shop"),
            ((1, 1), "a"),
            ((3, 1), "b"),
        ] {
            grid.set(position, text(value)).unwrap();
        }

        grid.merge(&Dimensions::new((0, 0), (0, 1))).unwrap();
        grid.merge(&Dimensions::new((1, 0), (u32::MAX, 0))).unwrap();

        let rows = grid.into_rows();
        let summary: Vec<_> = rows
            .iter()
            .map(|row| (row.number, row.is_heading))
            .collect();
        assert_eq!(summary, [(1, true), (2, false), (4, false)]);
        assert_eq!(rows[2].cells, [(0, text("shop")), (1, text("b"))]);
    }
}
