//! Reads `.ods` files.

mod scan;

use std::io::{self, BufReader, Cursor, Read};

use calamine::{Reader, Sheet};

use self::scan::SheetDetails;
use crate::archive::Archive;
use crate::error::Error;
use crate::grid::Grid;
use crate::limits::MIB;

/// The part of the archive that has the cells of all sheets.
pub(crate) const CONTENT: &str = "content.xml";
/// The part that lists the other parts, and says which of them are encrypted.
const MANIFEST: &str = "META-INF/manifest.xml";

/// Returns whether the archive is an OpenDocument file with a password.
pub(crate) fn is_encrypted(archive: &mut Archive<'_>) -> bool {
    let Ok(manifest) = archive.by_name(MANIFEST) else {
        return false;
    };
    io::read_to_string(manifest.take(MIB as u64))
        .is_ok_and(|text| text.contains("<manifest:encryption-data"))
}

pub(crate) struct Ods<'a> {
    file: calamine::Ods<Cursor<&'a [u8]>>,
    /// The details of each sheet, in the order of [`Self::sheets`].
    details: Vec<SheetDetails>,
}

impl<'a> Ods<'a> {
    pub(crate) fn open(bytes: &'a [u8], archive: &mut Archive<'_>) -> Result<Self, Error> {
        let content = archive.by_name(CONTENT).map_err(Error::unreadable)?;
        let details = scan::scan(BufReader::new(content))?;

        let file = calamine::Ods::new(Cursor::new(bytes)).map_err(Error::unreadable)?;
        Ok(Self { file, details })
    }

    pub(crate) fn sheets(&self) -> &[Sheet] {
        self.file.sheets_metadata()
    }

    pub(crate) fn read(&mut self, sheet: &str, grid: &mut Grid<'_>) -> Result<(), Error> {
        let range = self.file.worksheet_range(sheet);
        grid.set_range(range.map_err(Error::unreadable)?)?;

        let index = self.sheets().iter().position(|other| other.name == sheet);
        let Some(details) = index.and_then(|index| self.details.get(index)) else {
            return Ok(());
        };
        for (area, cell) in &details.corrections {
            for row in area.start.0..=area.end.0 {
                for column in area.start.1..=area.end.1 {
                    grid.set((row, column), cell.clone())?;
                }
            }
        }
        for area in &details.merged_areas {
            grid.merge(area)?;
        }
        Ok(())
    }
}
