//! Reads `.xls` files, the format of Excel 97 to 2003.

use std::io::{Cursor, Read};

use calamine::{Reader, Sheet, XlsError, XlsOptions};

use crate::error::Error;
use crate::grid::Grid;
use crate::limits::{Budget, MAX_CELLS, too_many_cells};

/// The stream that has the content of an `.xlsx` file with a password.
const ENCRYPTED_STREAM: &str = "EncryptedPackage";
const WORKBOOK_STREAM: &str = "Workbook";

// The types of records, from Microsoft's specification MS-XLS.
const CONTINUE: usize = 0x003c;
const FILE_PASSWORD: usize = 0x002f;
const SHARED_STRINGS: usize = 0x00fc;
const SHARED_STRING_CELL: usize = 0x00fd;

// The flags of a shared string.
const HAS_WIDE_CHARACTERS: usize = 0x01;
const HAS_PHONETICS: usize = 0x04;
const HAS_FORMATTING: usize = 0x08;

pub(crate) struct Xls<'a>(calamine::Xls<Cursor<&'a [u8]>>);

impl<'a> Xls<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        check_shared_text(&workbook_stream(bytes)?)?;

        let mut options = XlsOptions::default();
        options.max_cells = MAX_CELLS;
        match calamine::Xls::new_with_options(Cursor::new(bytes), options) {
            Ok(file) => Ok(Self(file)),
            Err(XlsError::CellLimitExceeded { .. }) => Err(too_many_cells()),
            Err(error) => Err(Error::unreadable(error)),
        }
    }

    pub(crate) fn sheets(&self) -> &[Sheet] {
        self.0.sheets_metadata()
    }

    pub(crate) fn read(&mut self, sheet: &str, grid: &mut Grid<'_>) -> Result<(), Error> {
        let range = self.0.worksheet_range(sheet);
        grid.set_range(range.map_err(Error::unreadable)?)?;

        let merged_areas = self.0.merge_cells_by_sheet_name(sheet);
        for area in merged_areas.map_err(Error::unreadable)? {
            grid.merge(&area)?;
        }
        Ok(())
    }
}

fn workbook_stream(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(Error::unreadable)?;
    if file.is_stream(ENCRYPTED_STREAM) {
        return Err(Error::Encrypted);
    }

    let mut content = Vec::new();
    file.open_stream(WORKBOOK_STREAM)
        .and_then(|stream| stream.take(bytes.len() as u64).read_to_end(&mut content))
        .map_err(Error::unreadable)?;
    Ok(content)
}

/// Adds up the text of the cells that refer to a shared string. calamine copies the string into
/// each such cell, so one long string could fill all memory.
fn check_shared_text(mut stream: &[u8]) -> Result<(), Error> {
    let mut budget = Budget::default();
    let mut lengths = Vec::new();

    while let Some((kind, mut data)) = next_record(&mut stream) {
        match kind {
            FILE_PASSWORD => return Err(Error::Encrypted),
            SHARED_STRINGS => {
                let mut strings = SharedStrings { data, rest: stream };
                // The table starts with two counts of four bytes each.
                strings.skip(8);
                while let Some(length) = strings.next_length() {
                    lengths.push(length);
                    if lengths.len() > MAX_CELLS {
                        return Err(too_many_cells());
                    }
                }
            }
            SHARED_STRING_CELL => {
                // The index follows the cell's row, column and format.
                data = data.get(6..).unwrap_or_default();
                let length = take_number(&mut data, 4).and_then(|index| lengths.get(index));
                budget.add_cells(1)?;
                budget.add_text(length.copied().unwrap_or_default())?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Removes a record from the start of `stream`, and returns its type and its data.
fn next_record<'a>(stream: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let kind = take_number(stream, 2)?;
    let length = take_number(stream, 2)?;
    Some((kind, stream.split_off(..length)?))
}

/// Removes a little-endian number of `size` bytes from the start of `data`.
fn take_number(data: &mut &[u8], size: usize) -> Option<usize> {
    let bytes = data.split_off(..size)?.iter().rev();
    Some(bytes.fold(0, |number, byte| (number << 8) | usize::from(*byte)))
}

/// A position in the table of shared strings, which may continue in the records after it.
struct SharedStrings<'a> {
    /// The unread part of the current record.
    data: &'a [u8],
    /// The records after the current one.
    rest: &'a [u8],
}

impl SharedStrings<'_> {
    /// Skips one string, and returns how many characters it has.
    fn next_length(&mut self) -> Option<usize> {
        while self.data.is_empty() {
            self.continue_in_next_record()?;
        }
        let length = take_number(&mut self.data, 2)?;
        let flags = take_number(&mut self.data, 1)?;

        let mut trailer_bytes = 0;
        if flags & HAS_FORMATTING != 0 {
            trailer_bytes += 4 * take_number(&mut self.data, 2)?;
        }
        if flags & HAS_PHONETICS != 0 {
            trailer_bytes += take_number(&mut self.data, 4)?;
        }

        self.skip_characters(length, flags)?;
        self.skip(trailer_bytes)?;
        Some(length)
    }

    /// Skips text. In each further record, it starts with new flags for the width of a character.
    fn skip_characters(&mut self, mut count: usize, mut flags: usize) -> Option<()> {
        loop {
            let width = if flags & HAS_WIDE_CHARACTERS == 0 {
                1
            } else {
                2
            };
            let available = count.min(self.data.len() / width);
            self.data = &self.data[available * width..];
            count -= available;
            if count == 0 {
                return Some(());
            }
            self.continue_in_next_record()?;
            flags = take_number(&mut self.data, 1)?;
        }
    }

    fn skip(&mut self, mut bytes: usize) -> Option<()> {
        while bytes > self.data.len() {
            bytes -= self.data.len();
            self.continue_in_next_record()?;
        }
        self.data = &self.data[bytes..];
        Some(())
    }

    fn continue_in_next_record(&mut self) -> Option<()> {
        let (kind, data) = next_record(&mut self.rest)?;
        self.data = data;
        (kind == CONTINUE).then_some(())
    }
}
