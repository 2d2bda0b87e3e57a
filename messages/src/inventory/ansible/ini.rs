//! Reads Ansible's INI format.

use std::collections::HashSet;

use super::groups::{ALL, Groups, UNGROUPED};
use super::variables::Variables;
use crate::inventory::Beside;
use crate::inventory::draft::Draft;
use crate::inventory::lines::significant_lines;

/// The header of a section: `[GROUP]` or `[GROUP:KIND]`.
struct Section<'a> {
    group: &'a str,
    kind: SectionKind,
}

/// What the lines of a section list.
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
    significant_lines(text).any(|(_, line)| Section::parse(line).is_some())
}

/// Returns whether `text` starts as an INI inventory does, and has sections or variables.
pub(in crate::inventory) fn is_ini(text: &str) -> bool {
    let Some((_, first)) = significant_lines(text).next() else {
        return false;
    };
    if Section::parse(first).is_none() && !starts_with_host(first) {
        return false;
    }
    has_sections(text) || significant_lines(text).any(|(_, line)| has_variables(line))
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

pub(in crate::inventory) fn read(text: &str, beside: &Beside<'_>, draft: &mut Draft) {
    let mut groups = Groups::default();
    let mut declared = HashSet::from([ALL, UNGROUPED]);
    let mut section = Section {
        group: UNGROUPED,
        kind: SectionKind::Hosts,
    };

    for (line, content) in significant_lines(text) {
        let Some(header) = Section::parse(content) else {
            read_line(content, line, &section, &mut groups, draft);
            continue;
        };

        section = header;
        groups.entry(section.group, line);
        match section.kind {
            SectionKind::Hosts | SectionKind::Children => {
                declared.insert(section.group);
            }
            SectionKind::Variables => {}
            SectionKind::Unknown => draft.refuse(
                line,
                "a section is [GROUP], [GROUP:vars] or [GROUP:children]",
            ),
        }
    }

    for (name, group) in groups.iter() {
        if !declared.contains(name.as_str()) {
            let message = format!("there is no section [{name}]; check the name");
            draft.refuse(group.line, message);
        }
    }
    groups.finish(beside, draft);
}

/// Reads one line below a section's header.
fn read_line(
    content: &str,
    line: usize,
    section: &Section<'_>,
    groups: &mut Groups,
    draft: &mut Draft,
) {
    match section.kind {
        SectionKind::Variables => {
            let Some((key, value)) = content.split_once('=') else {
                return draft.refuse(line, "write a variable as KEY=VALUE");
            };
            let group = groups.entry(section.group, line);
            group.variables.set(key.trim(), python_value(value), draft);
        }
        SectionKind::Children => {
            let child = groups.entry(python_value(without_comment(content)), line);
            child.parents.insert(section.group.to_owned());
        }
        SectionKind::Hosts | SectionKind::Unknown => {
            let Some((pattern, variables)) = parse_host(content, draft) else {
                return draft.refuse(
                    line,
                    "write a host and then KEY=VALUE pairs, with quotes around a value that has \
                     spaces",
                );
            };
            groups.add_hosts(section.group, &pattern, &variables, line, draft);
        }
    }
}

/// Parses `PATTERN KEY=VALUE...`, whose words are quoted as in a shell.
fn parse_host(line: &str, draft: &mut Draft) -> Option<(String, Variables)> {
    let mut words = shlex::split(line)?.into_iter();
    let pattern = words.next()?;

    let mut variables = Variables::default();
    for word in words {
        let (key, value) = word.split_once('=')?;
        variables.set(key, python_value(value), draft);
    }
    Some((pattern, variables))
}

/// Reads a value as Ansible does: as a Python string or number if it is one, which may be followed
/// by a comment, and otherwise as it stands.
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
