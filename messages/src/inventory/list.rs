//! Reads a plain list: one `[NAME=][USER@]HOST[:PORT]` on each line, with comments and ranges.

use super::draft::Draft;
use super::lines::significant_lines;
use super::listing::Listing;
use super::location::Location;
use super::range;
use crate::job::Host;

pub(super) fn read(file: &Location, text: &str, draft: &mut Draft) {
    for (line, pattern) in patterns(text) {
        read_pattern(&file.at(line), pattern, draft);
        if draft.is_over_limit() {
            return;
        }
    }
}

/// Returns whether most lines have several words, as in a README.
pub(super) fn is_prose(text: &str) -> bool {
    let sentences = patterns(text).filter(|(_, pattern)| has_separator(pattern));
    2 * sentences.count() > patterns(text).count()
}

/// Returns whether Ansible would read the same hosts from this list.
pub(super) fn is_valid_ini(text: &str) -> bool {
    patterns(text).all(|(_, pattern)| !has_separator(pattern) && !pattern.contains(['=', '@']))
}

/// Returns the number of each line that has a host, and its text without any comment.
fn patterns(text: &str) -> impl Iterator<Item = (usize, &str)> {
    significant_lines(text)
        .map(|(line, content)| (line, content.split(" #").next().unwrap_or_default().trim()))
}

fn has_separator(pattern: &str) -> bool {
    pattern.contains(|c: char| c.is_whitespace() || matches!(c, ',' | ';'))
}

/// Adds every host that one line stands for.
pub(super) fn read_pattern(location: &Location, pattern: &str, draft: &mut Draft) {
    if has_separator(pattern) {
        // The message does not quote the line, which may have a password.
        return draft.refuse(
            location,
            "expected one [NAME=][USER@]HOST[:PORT] on this line; if the file is a table, it needs \
             a header such as name,address",
        );
    }

    let hosts = match range::expand(pattern) {
        Ok(hosts) => hosts,
        Err(message) => return draft.refuse(location, message),
    };
    for text in hosts {
        draft.add(parse_host(location, &text));
    }
}

/// Parses `[NAME=][USER@]HOST[:PORT]`.
fn parse_host(location: &Location, text: &str) -> Listing {
    match text.parse::<Host>() {
        Ok(host) => Listing::valid(location.clone(), host, Vec::new()),
        Err(error) => {
            let name = text.split('=').next().unwrap_or_default();
            let problem = location.problem("", error.to_string());
            Listing::invalid(location.clone(), name, vec![problem])
        }
    }
}
