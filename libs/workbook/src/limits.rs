//! The limits on a workbook's size. They leave room for 100,000 rows of ordinary data.

use crate::error::Error;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const MAX_SHEETS: usize = 1000;
/// The most columns in a sheet, in Excel and in LibreOffice.
pub(crate) const MAX_COLUMNS: u32 = 16_384;
/// The most cells in all sheets together.
pub(crate) const MAX_CELLS: usize = 2_000_000;
/// The most text in all cells together.
const MAX_TEXT_BYTES: usize = 64 * MIB;

/// Counts cells and their text, and fails when either exceeds its limit.
#[derive(Default)]
pub(crate) struct Budget {
    cells: usize,
    text_bytes: usize,
}

impl Budget {
    pub(crate) fn add_cells(&mut self, count: usize) -> Result<(), Error> {
        self.cells = self.cells.saturating_add(count);
        if self.cells > MAX_CELLS {
            return Err(too_many_cells());
        }
        Ok(())
    }

    pub(crate) fn add_text(&mut self, bytes: usize) -> Result<(), Error> {
        self.text_bytes = self.text_bytes.saturating_add(bytes);
        if self.text_bytes > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES / MIB;
            return Err(Error::TooLarge(format!(
                "has more than {limit} MiB of text in its cells"
            )));
        }
        Ok(())
    }
}

pub(crate) fn too_many_cells() -> Error {
    Error::TooLarge(format!("spans more than {MAX_CELLS} cells"))
}
