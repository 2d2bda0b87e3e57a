//! Reads the sheets of a spreadsheet workbook as text. This crate does no I/O.
//!
//! calamine parses the files. This crate adds two things:
//!
//! - Limits. A workbook of a few kilobytes can expand to gigabytes, so its size is measured before
//!   calamine allocates memory for it.
//! - The values that a person sees: merged cells are filled in, and `017` keeps its zero.
//!
//! | Module | Purpose |
//! |---|---|
//! | `xlsx`, `ods`, `xls` | One file format each |
//! | `archive` | Checks the ZIP archive around `.xlsx` and `.ods` |
//! | `grid`, `cell` | The cells of one sheet |
//! | `limits`, `error` | The size limits, and what can go wrong |

mod archive;
mod cell;
mod error;
mod grid;
mod limits;
mod number_format;
mod ods;
mod xls;
mod xlsx;

use calamine::{SheetType, SheetVisible};

pub use cell::Cell;
pub use error::Error;
pub use grid::Row;

use self::grid::Grid;
use self::limits::{Budget, MAX_SHEETS};

/// The first bytes of an `.xlsx` or `.ods` file.
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The first bytes of an `.xls` file, and of an `.xlsx` file that has a password.
const OLE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0";

/// Returns whether a file starts as a workbook does.
pub fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP_SIGNATURE) || bytes.starts_with(OLE_SIGNATURE)
}

/// An open `.xlsx`, `.xlsm`, `.xls` or `.ods` file.
pub struct Workbook<'a> {
    format: Format<'a>,
    /// Shared by all sheets, since several sheets can point to the same data.
    budget: Budget,
}

enum Format<'a> {
    Xlsx(Box<xlsx::Xlsx<'a>>),
    Ods(Box<ods::Ods<'a>>),
    Xls(Box<xls::Xls<'a>>),
}

/// The name and visibility of one sheet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SheetInfo {
    /// The name on the sheet's tab.
    pub name: String,
    /// Whether spreadsheet programs hide the tab.
    pub is_hidden: bool,
}

impl<'a> Workbook<'a> {
    /// Opens a workbook. The format is detected from the content.
    ///
    /// # Errors
    ///
    /// Fails if the file is damaged, has a password, or exceeds a limit.
    pub fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        let format = if bytes.starts_with(OLE_SIGNATURE) {
            Format::Xls(Box::new(xls::Xls::open(bytes)?))
        } else {
            let mut archive = archive::open(bytes)?;
            if ods::is_encrypted(&mut archive) {
                return Err(Error::Encrypted);
            }
            if archive.index_for_name(ods::CONTENT).is_some() {
                Format::Ods(Box::new(ods::Ods::open(bytes, &mut archive)?))
            } else {
                Format::Xlsx(Box::new(xlsx::Xlsx::open(bytes, &archive)?))
            }
        };

        let workbook = Self {
            format,
            budget: Budget::default(),
        };
        if workbook.sheets().len() > MAX_SHEETS {
            return Err(Error::TooLarge(format!(
                "has more than {MAX_SHEETS} sheets"
            )));
        }
        Ok(workbook)
    }

    /// Lists the sheets that have cells, in the order of their tabs. Charts are left out.
    pub fn sheets(&self) -> Vec<SheetInfo> {
        let sheets = match &self.format {
            Format::Xlsx(file) => file.sheets(),
            Format::Ods(file) => file.sheets(),
            Format::Xls(file) => file.sheets(),
        };
        sheets
            .iter()
            .filter(|sheet| sheet.typ == SheetType::WorkSheet)
            .map(|sheet| SheetInfo {
                name: sheet.name.clone(),
                is_hidden: sheet.visible != SheetVisible::Visible,
            })
            .collect()
    }

    /// Returns the rows of a sheet that are not blank, from top to bottom.
    ///
    /// # Errors
    ///
    /// Fails if the sheet does not exist, is damaged, or exceeds a limit.
    pub fn rows(&mut self, sheet: &str) -> Result<Vec<Row>, Error> {
        let mut grid = Grid::new(&mut self.budget);
        match &mut self.format {
            Format::Xlsx(file) => file.read(sheet, &mut grid)?,
            Format::Ods(file) => file.read(sheet, &mut grid)?,
            Format::Xls(file) => file.read(sheet, &mut grid)?,
        }
        Ok(grid.into_rows())
    }
}
