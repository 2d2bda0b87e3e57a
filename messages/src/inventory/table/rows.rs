//! Turns the rows below a header into hosts.

use super::column::{self, ADDRESS, Column, SITE};
use crate::inventory::draft::Draft;
use crate::inventory::location::Location;
use crate::inventory::row::{Field, Row};

/// The note for a value in a column that has no title.
pub(super) const UNTITLED_CELL: &str =
    "a cell with no title above it is not read; to use it, give its column a title";

/// The words with which spreadsheet programs and their users start a row of totals.
const TOTAL_WORDS: [&str; 4] = ["total", "totals", "subtotal", "grand total"];

/// What the header says about the rows below it.
pub(super) struct Table {
    titles: Vec<String>,
    pub(super) columns: Vec<Column>,
    has_address: bool,
    has_site: bool,
}

impl Table {
    /// Reads the header on a line of `file`. It returns `None` after recording a problem.
    pub(super) fn new(
        file: &Location,
        line: usize,
        titles: Vec<String>,
        draft: &mut Draft,
    ) -> Option<Self> {
        match column::read_header(file, &titles, draft) {
            Ok(columns) => Some(Self {
                titles,
                has_address: columns.contains(&ADDRESS),
                has_site: columns.contains(&SITE),
                columns,
            }),
            Err(message) => {
                draft.refuse(&file.at(line), message);
                None
            }
        }
    }

    pub(super) fn title(&self, column: usize) -> &str {
        &self.titles[column]
    }

    /// Returns whether a row is blank, is a comment, or repeats the header.
    pub(super) fn is_skipped(&self, cells: &[String]) -> bool {
        cells.iter().all(String::is_empty) || cells[0].starts_with("# ") || cells == self.titles
    }

    /// Fills in `row` from its cells, and adds the host to `draft`. A row of totals is left out.
    pub(super) fn add_host(&self, mut row: Row, cells: Vec<String>, draft: &mut Draft) {
        if is_total(&cells) {
            return draft.note(&row.location, "a row of totals is skipped");
        }

        for ((column, title), cell) in self.columns.iter().zip(&self.titles).zip(cells) {
            if cell.is_empty() {
                continue;
            }
            match column {
                Column::Field(Field::Address) if Column::from_title(&cell) == ADDRESS => {
                    let message = "a second table starts here; merge the tables under one header";
                    return draft.refuse(&row.location, message);
                }
                Column::Field(field) => row.set(*field, &cell),
                Column::NameOrAddress => row.name = cell,
                Column::Version => row.version = cell,
                Column::Groups => row.add_groups(&cell),
                Column::Label(key) => row.labels.push((key.clone(), cell)),
                Column::KubeletArg(flag) => row.kubelet_args.push((flag.clone(), cell)),
                Column::Unknown if title.is_empty() => draft.note(&row.location, UNTITLED_CELL),
                Column::Password | Column::Unknown => {}
            }
        }

        if row.problems.is_empty() {
            self.check_required_cells(&mut row);
        }
        let listing = row.check(draft);
        draft.add(listing);
    }

    fn check_required_cells(&self, row: &mut Row) {
        if self.has_address && row.address.is_empty() {
            row.refuse(
                "this row has no address; fill it in, or start the row with \"# \" to make it a \
                 comment",
            );
        } else if self.has_site && row.site.is_empty() {
            // CSV saves a merged cell as empty cells, which would put the host in another network.
            row.refuse("this row has no site; fill it in, even if it is the same as the one above");
        }
    }
}

/// Returns whether a row is a word such as `Total`, followed only by numbers.
///
/// The word must start with a capital, so that `total,22` is still a host and its port.
fn is_total(cells: &[String]) -> bool {
    let mut values = cells.iter().filter(|cell| !cell.is_empty());
    let Some(first) = values.next() else {
        return false;
    };

    let word = first.trim_end_matches(':');
    word.starts_with(char::is_uppercase)
        && TOTAL_WORDS
            .iter()
            .any(|total| word.eq_ignore_ascii_case(total))
        && values.all(|value| value.parse::<f64>().is_ok_and(f64::is_finite))
}
