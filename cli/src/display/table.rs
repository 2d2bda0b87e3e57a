//! Prints lists, as tables or as JSON.

use comfy_table::{Table, presets};
use serde::Serialize;

use super::format::Format;
use super::output::{document, result};
use super::text::printable;

/// Prints `items` in the chosen format. `header` and `row` are used only for a table.
pub(crate) fn list<T: Serialize, const N: usize>(
    format: Format,
    items: &[T],
    header: [&str; N],
    row: impl Fn(&T) -> [String; N],
) {
    match format {
        Format::Table => table(&header, items.iter().map(row)),
        _ => json_list(format, items),
    }
}

/// Prints one item per line for `-o jsonl`, and otherwise one array.
pub(crate) fn json_list<T: Serialize>(format: Format, items: &[T]) {
    if format != Format::Jsonl {
        return document(format, &items);
    }
    for item in items {
        document(format, item);
    }
}

/// Prints aligned columns without borders, as kubectl does.
pub(super) fn table(header: &[&str], rows: impl Iterator<Item: IntoIterator<Item = String>>) {
    result(&aligned(header, rows));
}

/// Returns the text that [`table`] prints.
pub(super) fn aligned(
    header: &[&str],
    rows: impl Iterator<Item: IntoIterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);

    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }

    table.trim_fmt()
}

/// Returns the cell for a value that may be missing.
pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
