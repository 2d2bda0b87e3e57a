//! Shows how a cluster differs from an inventory.

use std::collections::BTreeMap;

use super::fixes::with_user_flags;
use super::table::aligned;
use super::text::{count, first_few, printable};
use crate::drift::{Action, Difference, Kind, Plan, Reason};

/// How many nodes or sites a line names before it says "and N more". JSON has all of them.
const MOST_NAMED: usize = 10;

/// Returns a table of the differences, their notes, what was not compared, and a summary.
pub(crate) fn describe_plan(plan: &Plan) -> String {
    let mut paragraphs = Vec::new();
    if plan.drift {
        let header = [
            "NODE",
            "SITE",
            "DIFFERENCE",
            "INVENTORY",
            "CLUSTER",
            "ACTION",
        ];
        paragraphs.push(aligned(&header, plan.differences.iter().map(row)));
    }

    for lines in [notes(plan), omissions(plan)] {
        let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
        if !lines.is_empty() {
            paragraphs.push(lines.join("\n"));
        }
    }

    let differences = match plan.differences.len() {
        0 => "no differences".to_owned(),
        number => count(number, "difference"),
    };
    paragraphs.push(format!(
        "{differences}; {} compared",
        count(plan.compared, "host")
    ));
    paragraphs.join("\n\n")
}

fn row(difference: &Difference) -> [String; 6] {
    let key = difference.key.as_deref().unwrap_or_default();
    let subject = match difference.kind {
        Kind::Missing => "not joined".to_owned(),
        Kind::Extra => "not in inventory".to_owned(),
        Kind::Label => format!("label {key}"),
        Kind::Taint => "taint".to_owned(),
        Kind::Site => "site".to_owned(),
        Kind::Address => "address".to_owned(),
        Kind::Version => "version".to_owned(),
    };
    let action = match difference.action {
        Action::Join => "join",
        Action::Recheck => "recheck",
        Action::Set => "set",
        Action::Remove => "remove",
        Action::Prune => "prune",
        Action::Manual => "manual",
    };

    [
        difference.name.clone(),
        difference.site.to_string(),
        subject,
        value(difference.declared.as_deref()),
        value(difference.actual.as_deref()),
        action.to_owned(),
    ]
}

fn value(text: Option<&str>) -> String {
    match text {
        None => "-",
        Some("") => "\"\"",
        Some(text) => text,
    }
    .to_owned()
}

/// Returns each note once, after the nodes that it is about.
fn notes(plan: &Plan) -> Vec<String> {
    let mut names_by_note = BTreeMap::<_, Vec<_>>::new();
    for difference in &plan.differences {
        if let Some(note) = &difference.note {
            names_by_note
                .entry(note)
                .or_default()
                .push(&difference.name);
        }
    }

    let mut lines = Vec::new();
    for (note, mut names) in names_by_note {
        names.dedup();
        let names = first_few(names, MOST_NAMED);
        lines.push(format!("{names}: {}", with_user_flags(note)));
    }
    lines.sort_unstable();
    lines
}

/// Returns a line for the offline sites, and one for each reason to ignore a node.
fn omissions(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    if !plan.unknown.is_empty() {
        let hosts = plan.unknown.iter().map(|site| site.hosts).sum();
        let sites = plan.unknown.iter().map(|site| &site.site);
        lines.push(format!(
            "unknown, because no agent is online: {} in site {}",
            count(hosts, "host"),
            first_few(sites, MOST_NAMED)
        ));
    }

    let mut names_by_reason = BTreeMap::<_, Vec<_>>::new();
    for ignored in &plan.ignored {
        let names = names_by_reason.entry(ignored.reason).or_default();
        names.push(&ignored.name);
    }
    for (reason, names) in names_by_reason {
        let reason = match reason {
            Reason::ControlPlane => "control plane",
            Reason::Unmanaged => "not managed by Muster",
            Reason::NotJoined => "has user-data, but no Node yet",
            Reason::SkippedRow => "may be in a comment, an invalid row or another sheet",
        };
        lines.push(format!(
            "ignored ({reason}): {}",
            first_few(names, MOST_NAMED)
        ));
    }
    lines
}
