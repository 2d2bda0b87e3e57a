//! Reads Ansible's INI format.

use super::hierarchy::{GroupId, Hierarchy, UNGROUPED};
use super::variables::{Variable, Variables};
use crate::document::tree::Content;
use crate::inventory::draft::Draft;
use crate::inventory::limits::weight;
use crate::inventory::lines::significant_lines;
use crate::inventory::location::Location;

/// How much a variable counts toward the limit on values, apart from its text.
const VARIABLE_WEIGHT: usize = 2;
const INVALID_SECTION: &str =
    "write a section as [GROUP], [GROUP:vars] or [GROUP:children], with no spaces in it";

/// The header of a section: `[GROUP]` or `[GROUP:KIND]`.
struct Section<'a> {
    group: &'a str,
    kind: SectionKind,
}

/// What the lines of a section list.
#[derive(Clone, Copy)]
enum SectionKind {
    Hosts,
    Variables,
    Children,
    Unknown,
}

impl<'a> Section<'a> {
    /// Parses a header. An IPv6 address in brackets is not one.
    fn parse(line: &'a str) -> Option<Self> {
        let (inside, after) = line.strip_prefix('[')?.split_once(']')?;
        let is_name_character = |c: char| c.is_alphanumeric() || "_-.:".contains(c);
        let is_header = !inside.is_empty()
            && inside.chars().all(is_name_character)
            && inside.matches(':').count() < 2;
        let after = after.trim();
        let ends_line = after.is_empty() || after.starts_with('#');
        if !is_header || !ends_line {
            return None;
        }

        let (group, kind) = inside.split_once(':').unwrap_or((inside, "hosts"));
        let kind = match kind {
            "hosts" => SectionKind::Hosts,
            "vars" => SectionKind::Variables,
            "children" => SectionKind::Children,
            _ => SectionKind::Unknown,
        };
        Some(Self { group, kind })
    }
}

/// Returns whether any line is the header of a section.
pub(in crate::inventory) fn has_sections(text: &str) -> bool {
    text.contains('[') && significant_lines(text).any(|(_, line)| Section::parse(line).is_some())
}

/// Returns whether `text` starts as an INI inventory does, and has sections or variables.
pub(in crate::inventory) fn is_ini(text: &str, has_sections: bool) -> bool {
    let Some((_, first)) = significant_lines(text).next() else {
        return false;
    };
    // The first header may be mistyped.
    let starts_with_header = first.starts_with('[') && has_sections;
    if !starts_with_header && !starts_with_host(first) {
        return false;
    }
    has_sections || significant_lines(text).any(|(_, line)| has_variables(line))
}

/// Returns whether the first word could be a host, and is not a YAML key.
fn starts_with_host(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    word.starts_with(char::is_alphanumeric) && !word.ends_with(':')
}

fn has_variables(line: &str) -> bool {
    let second_word = line.split_whitespace().nth(1);
    second_word.is_some_and(|word| word.contains('='))
}

pub(in crate::inventory) fn read(
    file: &Location,
    text: &str,
    hierarchy: &mut Hierarchy,
    draft: &mut Draft,
) {
    let mut group = UNGROUPED;
    let mut kind = SectionKind::Hosts;

    for (line, content) in significant_lines(text) {
        let location = file.at(line);
        if let Some(section) = Section::parse(content) {
            group = hierarchy.group(section.group, &location, draft);
            kind = section.kind;
            match kind {
                SectionKind::Hosts | SectionKind::Children => hierarchy.define(group),
                SectionKind::Variables => {}
                SectionKind::Unknown => draft.refuse(&location, INVALID_SECTION),
            }
        } else if is_mistyped_header(content) {
            draft.refuse(&location, INVALID_SECTION);
            kind = SectionKind::Unknown;
        } else {
            read_line(content, &location, group, kind, hierarchy, draft);
        }

        if draft.is_over_limit() {
            return;
        }
    }
}

/// Returns whether a line starts with a bracket, but not with a range or an IPv6 address.
fn is_mistyped_header(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    word.starts_with('[') && !(word.contains(']') && word.contains(':'))
}

/// Reads one line below a section's header.
fn read_line(
    content: &str,
    location: &Location,
    group: GroupId,
    kind: SectionKind,
    hierarchy: &mut Hierarchy,
    draft: &mut Draft,
) {
    match kind {
        SectionKind::Variables => {
            let variables = &mut hierarchy.groups[group].variables;
            let fix = "write a variable as KEY=VALUE";
            set_variable(variables, content, location, fix, draft);
        }
        SectionKind::Children => {
            draft.count_values(location, 1);
            let child = hierarchy.group(python_value(without_comment(content)), location, draft);
            hierarchy.add_child(group, child);
        }
        SectionKind::Hosts => {
            let (pattern, variables) = parse_host(content, location, draft);
            hierarchy.add_hosts(group, &pattern, variables, location, draft);
        }
        SectionKind::Unknown => {}
    }
}

/// Parses `PATTERN KEY=VALUE...`, whose words are quoted as in a shell.
fn parse_host(line: &str, location: &Location, draft: &mut Draft) -> (String, Variables) {
    let fix = "write the host and then KEY=VALUE pairs, with quotes around a value that has spaces";
    let mut variables = Variables::default();

    let mut words = shlex::Shlex::new(line);
    let pattern = words.next().unwrap_or_default();
    for word in words.by_ref() {
        set_variable(&mut variables, &word, location, fix, draft);
    }
    if words.had_error {
        let problem =
            location.problem("", "a quote on this line is not closed; close or remove it");
        draft.count_deferred(&problem);
        variables.refuse(problem);
    }
    (pattern, variables)
}

/// Sets a variable from `KEY=VALUE`. For any other text, it records a problem with `fix`.
fn set_variable(
    variables: &mut Variables,
    assignment: &str,
    location: &Location,
    fix: &str,
    draft: &mut Draft,
) {
    let Some((name, value)) = assignment.split_once('=') else {
        let problem = location.problem("", fix);
        draft.count_deferred(&problem);
        return variables.refuse(problem);
    };

    let variable = match value.trim() {
        "None" => Variable::new(Content::Null, location),
        value => Variable::text(python_value(value), location),
    };
    draft.count_values(location, VARIABLE_WEIGHT + weight(assignment));
    variables.set(name.trim(), variable, draft);
}

/// Reads a value as Ansible does: as a Python string or number if it is one, which may be followed
/// by a comment, and otherwise as it is written.
fn python_value(value: &str) -> &str {
    let value = value.trim();
    for quote in ['"', '\''] {
        if let Some(rest) = value.strip_prefix(quote)
            && let Some((inside, _)) = rest.split_once(quote)
        {
            return inside;
        }
    }

    let number = without_comment(value).trim();
    if number.parse::<u32>().is_ok() {
        number
    } else {
        value
    }
}

fn without_comment(text: &str) -> &str {
    text.split('#').next().unwrap_or_default()
}
