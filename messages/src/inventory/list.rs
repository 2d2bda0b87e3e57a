//! Reads a plain list: one `[NAME=][USER@]HOST[:PORT]` on each line, with comments and ranges.

use super::draft::Draft;
use super::lines::significant_lines;
use super::{Entry, range};
use crate::job::Host;

pub(super) fn read(text: &str, draft: &mut Draft) {
    for (line, content) in significant_lines(text) {
        let pattern = content.split(" #").next().unwrap_or_default().trim();
        read_pattern(pattern, line, draft);
        if draft.is_over_limit() {
            return;
        }
    }
}

/// Adds every host that one line stands for.
fn read_pattern(pattern: &str, line: usize, draft: &mut Draft) {
    if pattern.contains(|c: char| c.is_whitespace() || matches!(c, ',' | ';')) {
        // The line is not quoted, since it may hold a password.
        return draft.refuse(
            line,
            "a list has one [NAME=][USER@]HOST[:PORT] on a line; a table needs a header, such as \
             name,address",
        );
    }

    let hosts = match range::expand(pattern) {
        Ok(hosts) => hosts,
        Err(message) => return draft.refuse(line, message),
    };
    for text in hosts {
        match text.parse::<Host>() {
            Ok(host) => draft.add(Entry {
                host,
                groups: Vec::new(),
                line,
            }),
            Err(error) => draft.refuse(line, error.to_string()),
        }
    }
}
