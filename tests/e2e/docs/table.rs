//! Checks a table of the reference against the program.
//!
//! The program gives the first cells of each row. People write the other cells, and choose the
//! order of the rows. An update keeps both.

use super::{is_updating, page, write_page};

/// The cells of a row that come from the program. The first cell identifies the row.
pub(super) type Row = Vec<String>;

/// Returns `text` as Markdown code.
pub(super) fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

/// Asserts that the first table after `heading` has exactly these rows, each with a description.
#[track_caller]
pub(super) fn check(name: &str, heading: &str, rows: &[Row]) {
    let text = page(name);
    let current = body(&text, heading);
    let expected = merge(&text[current.clone()], rows);

    if is_updating() {
        let mut updated = text.clone();
        updated.replace_range(current, &expected);
        write_page(name, &updated);
    } else {
        assert!(
            text[current] == expected,
            "{name} is out of date; run UPDATE=1 scripts/test docs::\n{heading}\n{expected}"
        );
    }
    assert!(
        !expected.contains(MISSING),
        "{name}: replace each {MISSING} under {heading:?} with a description"
    );
}

/// The description of a row that an update has added.
const MISSING: &str = "UNDESCRIBED";

/// Returns where the rows of the first table after `heading` are, without its header.
fn body(text: &str, heading: &str) -> std::ops::Range<usize> {
    const HEADER_END: &str = "---|\n";

    let section = text.find(&format!("\n{heading}\n")).expect(heading);
    let start = section + text[section..].find(HEADER_END).unwrap() + HEADER_END.len();
    let lines = text[start..].split_inclusive('\n');
    let length: usize = lines
        .take_while(|line| line.starts_with('|'))
        .map(str::len)
        .sum();
    start..start + length
}

/// Updates the rows that `table` has, drops those that are gone, and appends the new ones.
fn merge(table: &str, rows: &[Row]) -> String {
    let mut remaining: Vec<&Row> = rows.iter().collect();
    let mut merged = String::new();

    for line in table.lines() {
        let cells: Vec<&str> = line.trim_matches('|').split(" | ").map(str::trim).collect();
        if let Some(position) = remaining.iter().position(|row| row[0] == cells[0]) {
            let row = remaining.remove(position);
            let description = cells[row.len()..].join(" | ");
            merged += &format!("| {} | {description} |\n", row.join(" | "));
        }
    }
    for row in remaining {
        merged += &format!("| {} | {MISSING} |\n", row.join(" | "));
    }
    merged
}

#[test]
fn an_update_keeps_the_descriptions_and_their_order() {
    let table = "| b | 1 | Second |\n| gone | 1 | Old |\n| a | 1 | First |\n";
    let rows = [["a", "1"], ["b", "2"], ["new", "3"]].map(|row| row.map(String::from).to_vec());
    assert_eq!(
        merge(table, &rows),
        "| b | 2 | Second |\n| a | 1 | First |\n| new | 3 | UNDESCRIBED |\n"
    );
}
