//! Ansible's INI form.

use std::collections::HashSet;

use super::{Groups, Variables};
use crate::inventory::{Beside, Draft, lines};

/// The group, and what the section says of it.
fn header(line: &str) -> Option<(&str, &str)> {
    let (inside, rest) = line.strip_prefix('[')?.split_once(']')?;
    let is_plain = inside
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.:".contains(c))
        && inside.matches(':').count() < 2;
    let is_last = rest.trim().is_empty() || rest.trim().starts_with('#');
    (is_plain && is_last && !inside.is_empty())
        .then(|| inside.split_once(':').unwrap_or((inside, "hosts")))
}

pub(in crate::inventory) fn has_sections(text: &str) -> bool {
    lines(text).any(|(_, line)| header(line).is_some())
}

pub(in crate::inventory) fn is_ini(text: &str) -> bool {
    let has_variables = |line: &str| {
        line.split_whitespace()
            .nth(1)
            .is_some_and(|word| word.contains('='))
    };
    let is_host = |line: &str| {
        line.starts_with(char::is_alphanumeric)
            && line
                .split_whitespace()
                .next()
                .is_some_and(|word| !word.ends_with(':'))
    };
    let starts_well = lines(text)
        .next()
        .is_some_and(|(_, line)| header(line).is_some() || is_host(line));
    starts_well && (has_sections(text) || lines(text).any(|(_, line)| has_variables(line)))
}

pub(in crate::inventory) fn read(text: &str, beside: &Beside<'_>, draft: &mut Draft) {
    let (mut groups, mut section, mut declared) = (
        Groups::default(),
        ("ungrouped", "hosts"),
        HashSet::from(["all", "ungrouped"]),
    );
    for (line, text) in lines(text) {
        if let Some(next @ (group, kind)) = header(text) {
            section = next;
            groups.group(group, line);
            match kind {
                "hosts" | "children" => _ = declared.insert(group),
                "vars" => {}
                _ => draft.refuse(
                    line,
                    "a section is [GROUP], [GROUP:vars] or [GROUP:children]",
                ),
            }
            continue;
        }
        match (section, text.split_once('=')) {
            ((group, "vars"), Some((key, value))) => {
                groups.group(group, line).variables.set(key.trim(), literal(value), draft)
            }
            ((_, "vars"), None) => draft.refuse(line, "write a variable as KEY=VALUE"),
            ((group, "children"), _) => {
                _ = groups
                    .group(literal(text.split('#').next().unwrap_or_default()), line)
                    .parents
                    .insert(group.to_owned())
            }
            ((group, _), _) => match host(text, draft) {
                Some((pattern, variables)) => groups.add_hosts(group, &pattern, &variables, line, draft),
                None => draft
                    .refuse(line, "write a host and then KEY=VALUE pairs, with quotes around a value that has spaces"),
            },
        }
    }
    for (name, group) in groups
        .groups
        .iter()
        .filter(|(name, _)| !declared.contains(name.as_str()))
    {
        draft.refuse(
            group.line,
            format!("there is no section [{name}]; check the name"),
        );
    }
    groups.finish(beside, draft);
}

fn host(line: &str, draft: &mut Draft) -> Option<(String, Variables)> {
    let (mut words, mut variables) = (shlex::split(line)?.into_iter(), Variables::default());
    let pattern = words.next()?;
    for word in words {
        let (key, value) = word.split_once('=')?;
        variables.set(key, literal(value), draft);
    }
    Some((pattern, variables))
}

/// Ansible reads a value as Python would, if it can.
fn literal(value: &str) -> &str {
    let value = value.trim();
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| Some(value.strip_prefix(quote)?.split_once(quote)?.0));
    let number = value
        .split('#')
        .next()
        .map(str::trim)
        .filter(|number| number.parse::<u32>().is_ok());
    quoted.or(number).unwrap_or(value)
}
