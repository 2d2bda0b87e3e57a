//! Prints the checks of `muster doctor`. A result that many parts share is printed once.

use muster_messages::api::Diagnosis;
use muster_messages::check::Check;

use super::findings::{fix_line, outcome_line};
use super::fixes::with_user_flags;
use super::fleet::TARGETS_NAMED;
use super::format::Format;
use super::output::result;
use super::table::json_list;
use super::text::{count, first_few, printable};

/// If more checks than this have the same cause, they are printed as one group.
const MOST_LISTED: usize = 10;

/// Prints each check under the part that it is about, and then the groups.
pub(crate) fn diagnoses(format: Format, diagnoses: &[Diagnosis]) {
    if format != Format::Table {
        return json_list(format, diagnoses);
    }

    for line in lines(diagnoses) {
        result(&printable(&line));
    }
}

fn lines(diagnoses: &[Diagnosis]) -> Vec<String> {
    let mut groups = group_by_cause(diagnoses);
    groups.retain(|group| group.len() > MOST_LISTED);
    let single: Vec<_> = diagnoses
        .iter()
        .filter(|found| !groups.iter().any(|group| has_same_cause(group[0], found)))
        .collect();

    let mut lines = Vec::new();
    for of_part in single.chunk_by(|a, b| a.part == b.part) {
        lines.push(of_part[0].part.clone());
        lines.extend(of_part.iter().flat_map(|found| check_lines(&found.check)));
    }
    for group in &groups {
        lines.extend(group_lines(group));
    }
    if !groups.is_empty() {
        let hint = "\n`muster doctor -o json` lists every check";
        lines.extend(with_user_flags(hint).lines().map(str::to_owned));
    }
    lines
}

fn group_by_cause(diagnoses: &[Diagnosis]) -> Vec<Vec<&Diagnosis>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    for found in diagnoses {
        match groups
            .iter_mut()
            .find(|group| has_same_cause(group[0], found))
        {
            Some(group) => group.push(found),
            None => groups.push(vec![found]),
        }
    }
    groups
}

fn has_same_cause(a: &Diagnosis, b: &Diagnosis) -> bool {
    split_part(a).0 == split_part(b).0
        && a.check.code == b.check.code
        && a.check.outcome == b.check.outcome
}

/// Splits a part such as `site shop-001` into its type and its name.
fn split_part(diagnosis: &Diagnosis) -> (&str, &str) {
    let part = diagnosis.part.as_str();
    part.split_once(' ').unwrap_or((part, part))
}

/// Names the parts of a group, and shows its first check as an example.
fn group_lines(group: &[&Diagnosis]) -> Vec<String> {
    let example = group[0];
    let mut names: Vec<_> = group.iter().map(|found| split_part(found).1).collect();
    names.dedup();

    let mut lines = if names.len() == 1 {
        let checks = count(group.len(), "check");
        vec![format!("{}: {checks} like this one", example.part)]
    } else {
        let parts = count(names.len(), split_part(example).0);
        vec![
            format!("{parts}: {}", first_few(names, TARGETS_NAMED)),
            format!("  for example, {}:", example.part),
        ]
    };
    lines.extend(check_lines(&example.check));
    lines
}

fn check_lines(check: &Check) -> Vec<String> {
    let mut lines = vec![outcome_line(check)];
    lines.extend(fix_line(check).map(|line| with_user_flags(&line)));
    lines
}

#[cfg(test)]
mod tests {
    use muster_messages::failure::Code;

    use super::*;

    #[test]
    fn a_rare_result_is_not_lost_among_many_offline_sites() {
        let site = |number: usize, check| Diagnosis {
            part: format!("site shop-{number}"),
            check,
        };
        let offline = Check::warning(Code::AGENT_OFFLINE, "offline", "start it");
        let mut found: Vec<_> = (1..=598).map(|n| site(n, offline.clone())).collect();
        found.push(site(599, Check::passed(Code::AGENT_OFFLINE, "online")));

        assert_eq!(
            lines(&found)[..6],
            [
                "site shop-599",
                "  passed   online",
                "598 sites: shop-1, shop-2, shop-3 and 595 more",
                "  for example, site shop-1:",
                "  warning  offline (agent.offline)",
                "           fix: start it",
            ]
        );
        assert_eq!(lines(&found).len(), 8);
    }
}
