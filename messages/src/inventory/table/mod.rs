//! Reads CSV and TSV, as spreadsheets save them.
//!
//! The rules that find the header, the delimiter and the columns are frozen. A new title or a
//! better guess could change which hosts an existing file names.

mod column;
mod layout;
mod records;

pub(super) use layout::Layout;

use self::column::Column;
use self::records::records;
use super::draft::Draft;
use super::row::Row;

pub(super) fn read(text: &str, layout: &Layout, draft: &mut Draft) {
    let mut records = records(layout.skip_to_header(text), layout.delimiter);
    let Some(header) = records.next() else {
        return;
    };
    let columns = match column::read_header(&header.cells, draft) {
        Ok(columns) => columns,
        Err(message) => return draft.refuse(layout.lines_before_header + header.line, message),
    };
    let table = Table {
        columns,
        delimiter: char::from(layout.delimiter),
    };

    for record in records {
        if record.cells == header.cells || is_blank_or_comment(&record.cells) {
            continue;
        }
        if draft.is_over_limit() {
            return;
        }

        let line = layout.lines_before_header + record.line;
        match table.read_row(line, record.cells) {
            Ok(row) => row.add_to(draft),
            Err(message) => draft.refuse(line, message),
        }
    }
}

fn is_blank_or_comment(cells: &[String]) -> bool {
    cells.iter().all(String::is_empty) || cells[0].starts_with("# ")
}

/// What the header says about the rows below it.
struct Table {
    columns: Vec<Column>,
    delimiter: char,
}

impl Table {
    /// Assigns a record's cells to the fields of a host, or returns a message for the user.
    fn read_row(&self, line: usize, cells: Vec<String>) -> Result<Row, String> {
        self.check_shape(&cells)?;

        let mut row = Row {
            line,
            ..Row::default()
        };
        for (column, cell) in self.columns.iter().zip(cells) {
            if cell.is_empty() {
                continue;
            }
            match column {
                Column::Name | Column::NameOrAddress => row.name = cell,
                Column::Address if Column::from_title(&cell) == Column::Address => {
                    return Err("a second table starts here; keep one header".to_owned());
                }
                Column::Address => row.address = cell,
                Column::Port => row.port = cell,
                Column::User => row.user = cell,
                Column::Site => row.site = cell,
                Column::Credential => row.credential = cell,
                Column::HostKey => row.host_key = cell,
                Column::Groups => row.add_groups(&cell),
                Column::Labels => row.add_labels(&cell),
                Column::Label(key) => row.labels.push((key.clone(), cell)),
                Column::NodeIp => row.node_ip = cell,
                Column::KubeletArgs => row.add_kubelet_args(&cell)?,
                Column::KubeletArg(flag) => row.kubelet_args.push((flag.clone(), cell)),
                Column::IgnorePreflightErrors => row.ignore_preflight_errors = cell,
                Column::Password | Column::Unknown => {}
            }
        }

        if row.address.is_empty() && self.columns.contains(&Column::Address) {
            return Err("this row has no address; fill it in, or remove the row".to_owned());
        }
        // A merged cell is saved as empty cells, which would put the host in another network.
        if row.site.is_empty() && self.columns.contains(&Column::Site) {
            return Err(
                "this row has no site; fill it in, also where cells were merged".to_owned(),
            );
        }
        Ok(row)
    }

    /// Fails if a missing or unclosed quote has shifted or swallowed cells.
    fn check_shape(&self, cells: &[String]) -> Result<(), String> {
        let mut surplus = cells.iter().skip(self.columns.len());
        if surplus.any(|cell| !cell.is_empty()) {
            return Err(format!(
                "this row has more cells than the header; put a cell that holds {:?} in quotes",
                self.delimiter
            ));
        }

        let mut continuation_lines = cells.iter().flat_map(|cell| cell.lines().skip(1));
        if continuation_lines.any(|line| self.looks_like_row(line)) {
            return Err(
                "a quote in this row is not closed, and takes in the rows below".to_owned(),
            );
        }
        Ok(())
    }

    /// Returns whether a line inside a cell has a cell for every column, or has an address where
    /// a row would have one.
    fn looks_like_row(&self, line: &str) -> bool {
        let cells: Vec<&str> = line.split(self.delimiter).collect();
        if cells.len() < 2 {
            return false;
        }
        if cells.len() >= self.columns.len() {
            return true;
        }

        let host_column = self.columns.iter().rposition(Column::identifies_host);
        cells
            .get(host_column.unwrap_or_default())
            .is_some_and(|cell| !cell.trim().contains(' ') && cell.contains(['.', ':']))
    }
}
