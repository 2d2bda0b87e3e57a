//! Chooses the sheets of a workbook that list hosts.

use std::path::Path;

use muster_messages::inventory::{Sheet, SheetCell};
use muster_workbook::{Cell, SheetInfo, Workbook};

use crate::error::{Error, Result};

/// The most cells that are kept from all workbooks together.
const MAX_CELLS: usize = 2_000_000;

/// Reads the workbooks of one inventory.
pub(super) struct Reader<'a> {
    /// The values of `--sheet`.
    wanted: &'a [String],
    has_read_workbook: bool,
    cell_count: usize,
    /// The sheets that list hosts but were not chosen. They are looked for only if this is `Some`.
    pub(super) unread: Option<Vec<Sheet>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(wanted: &'a [String]) -> Self {
        Self {
            wanted,
            has_read_workbook: false,
            cell_count: 0,
            unread: None,
        }
    }

    /// Returns the sheets to take hosts from, and a note if other sheets were left out.
    pub(super) fn read(
        &mut self,
        path: &Path,
        bytes: &[u8],
    ) -> Result<(Vec<Sheet>, Option<String>)> {
        self.has_read_workbook = true;
        let mut workbook =
            Workbook::open(bytes).map_err(|error| Error::unusable_file(path, error))?;
        let all = workbook.sheets();

        if self.wanted.is_empty() {
            let (name, sheet) = self.default_sheet(path, &mut workbook, &all)?;
            self.collect_unread(path, &mut workbook, &all, &[name]);
            return Ok((vec![sheet], other_sheets_note(path, name, &all)));
        }

        let mut sheets = Vec::new();
        let mut chosen = Vec::new();
        for wanted in self.wanted {
            let Some(info) = find(&all, wanted) else {
                let cause = format!(
                    "it has no sheet {wanted:?}; use --sheet with one of {}",
                    quoted_names(&all)
                );
                return Err(Error::unusable_file(path, cause));
            };
            sheets.push(self.load(path, &mut workbook, &info.name)?);
            chosen.push(info.name.as_str());
        }
        self.collect_unread(path, &mut workbook, &all, &chosen);
        Ok((sheets, None))
    }

    fn collect_unread(
        &mut self,
        path: &Path,
        workbook: &mut Workbook<'_>,
        all: &[SheetInfo],
        chosen: &[&str],
    ) {
        let Some(mut unread) = self.unread.take() else {
            return;
        };
        for info in all.iter().filter(|info| !chosen.contains(&&*info.name)) {
            // A sheet that nobody asked for, such as a chart, must not make the workbook unusable.
            if self.cell_count <= MAX_CELLS
                && let Ok(sheet) = self.load(path, workbook, &info.name)
                && sheet.has_host_table()
            {
                unread.push(sheet);
            }
        }
        self.unread = Some(unread);
    }

    /// Fails if `--sheet` was given but had no effect. Call it after the last file.
    pub(super) fn check_sheet_flag(&self) -> Result<()> {
        if self.wanted.is_empty() || self.has_read_workbook {
            return Ok(());
        }
        Err(Error::bad_input(
            "--sheet is for a workbook, but the inventory is not one; leave the flag out",
        ))
    }

    /// Returns the first visible sheet with a table of hosts, or else the first with any content.
    fn default_sheet<'s>(
        &mut self,
        path: &Path,
        workbook: &mut Workbook<'_>,
        all: &'s [SheetInfo],
    ) -> Result<(&'s str, Sheet)> {
        let mut first_with_content = None;
        for info in all.iter().filter(|info| !info.is_hidden) {
            let sheet = self.load(path, workbook, &info.name)?;
            if sheet.has_host_table() {
                return Ok((&info.name, sheet));
            }
            if !sheet.is_empty() {
                first_with_content.get_or_insert((info.name.as_str(), sheet));
            }
        }

        first_with_content.ok_or_else(|| {
            let hidden: Vec<_> = all.iter().filter(|info| info.is_hidden).collect();
            if hidden.is_empty() {
                return Error::unusable_file(path, "all its sheets are empty");
            }
            let cause = format!(
                "its visible sheets are empty; to read a hidden one, use --sheet with {}",
                quoted_names(hidden)
            );
            Error::unusable_file(path, cause)
        })
    }

    fn load(&mut self, path: &Path, workbook: &mut Workbook<'_>, name: &str) -> Result<Sheet> {
        let rows = workbook
            .rows(name)
            .map_err(|error| Error::unusable_file(path, error))?;

        let mut sheet = Sheet::new(&path.display().to_string(), name);
        for row in rows {
            self.cell_count += row.cells.len();
            let cells = row
                .cells
                .into_iter()
                .map(|(column, cell)| (column, convert(cell)));
            sheet.push_row(row.number, cells.collect(), row.is_heading);
        }

        if self.cell_count > MAX_CELLS {
            let cause = format!(
                "with this file, the inventory has more than {MAX_CELLS} cells; split it into several"
            );
            return Err(Error::unusable_file(path, cause));
        }
        Ok(sheet)
    }
}

/// Finds a sheet by its name in any letter case, or else by its position from 1.
fn find<'s>(all: &'s [SheetInfo], wanted: &str) -> Option<&'s SheetInfo> {
    let normalize = |name: &str| name.trim().to_lowercase();
    let by_name = all
        .iter()
        .find(|info| normalize(&info.name) == normalize(wanted));
    by_name.or_else(|| all.get(wanted.parse::<usize>().ok()?.checked_sub(1)?))
}

fn convert(cell: Cell) -> SheetCell {
    match cell {
        Cell::Text(text) => SheetCell::Text(text),
        Cell::Date(date) => SheetCell::Date(date),
        Cell::Error(error) => SheetCell::Invalid(format!(
            "this cell shows the error {error}; correct its formula, or type the value"
        )),
        _ => SheetCell::Invalid(
            "this cell is a formula whose result is not saved; open the workbook in a spreadsheet \
             program, and save it again"
                .to_owned(),
        ),
    }
}

fn other_sheets_note(path: &Path, chosen: &str, all: &[SheetInfo]) -> Option<String> {
    let others: Vec<_> = all
        .iter()
        .filter(|info| !info.is_hidden && info.name != chosen)
        .collect();
    if others.is_empty() {
        return None;
    }
    Some(format!(
        "{}: reading the sheet {chosen:?}; to read another, use --sheet with {}",
        path.display(),
        quoted_names(others)
    ))
}

/// Lists the names of sheets, as in `"North", "South"`.
fn quoted_names<'s>(sheets: impl IntoIterator<Item = &'s SheetInfo>) -> String {
    let names: Vec<_> = sheets
        .into_iter()
        .map(|info| format!("{:?}", info.name))
        .collect();
    names.join(", ")
}
