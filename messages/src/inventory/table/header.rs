//! Finds the header among the first rows of a table.

use super::column::{ADDRESS, Column};
use crate::value::Ip;

/// How many rows at the top are searched for a header.
pub(super) const MAX_HEADER_ROW: usize = 30;

/// A row that may be the header.
pub(super) struct Candidate<T> {
    /// What the caller wants to know about the header, such as its line.
    pub(super) position: T,
    pub(super) cells: Vec<String>,
    /// Whether only blank rows and comments come before it.
    pub(super) is_first: bool,
}

/// Returns the header.
///
/// It is the first row with several cells of which one is a title for hosts, provided that no IP
/// address comes before it. If there is none, it is a first row with a single title.
pub(super) fn find<T>(rows: impl Iterator<Item = Candidate<T>>) -> Option<Candidate<T>> {
    let mut single_column = None;
    let mut without_address = None;

    for mut row in rows {
        row.cells.retain(|cell| !cell.is_empty());
        if row.cells.iter().any(|cell| cell.parse::<Ip>().is_ok()) {
            break;
        }

        if let [title] = &row.cells[..] {
            if row.is_first && is_unmistakable_title(title) {
                single_column = Some(row);
            }
        } else if has_address(&row.cells)
            && (without_address.is_none() || count_known_titles(&row.cells) > 1)
        {
            return Some(row);
        } else if without_address.is_none() && row.cells.iter().any(|cell| is_host_title(cell)) {
            // The search goes on, since this may be a line such as `Name,Ana` above the table.
            without_address = Some(row);
        }
    }
    without_address.or(single_column)
}

pub(super) fn count_known_titles(cells: &[String]) -> usize {
    cells
        .iter()
        .filter(|cell| !cell.is_empty() && Column::from_title(cell) != Column::Unknown)
        .count()
}

pub(super) fn has_address(cells: &[String]) -> bool {
    cells.iter().any(|cell| Column::from_title(cell) == ADDRESS)
}

/// Returns whether a cell is the header of a sheet that has a single column. A sheet is more likely
/// to have a header than a text file is, so `Server` counts too, but `server` does not.
pub(super) fn is_single_sheet_title(cell: &str) -> bool {
    is_unmistakable_title(cell) || (is_host_title(cell) && cell.starts_with(char::is_uppercase))
}

fn is_host_title(cell: &str) -> bool {
    Column::from_title(cell).identifies_host()
}

/// Returns whether a word alone on a line is a title. Some titles for hosts are not, because a
/// plain list may start with a host that is called `server` or `node`.
fn is_unmistakable_title(word: &str) -> bool {
    let compact = word.to_lowercase().replace(' ', "");
    Column::from_title(word) == ADDRESS || matches!(compact.as_str(), "name" | "host" | "hostname")
}
