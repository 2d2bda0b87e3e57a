//! Prints a list of nodes: as a table, as JSON, or as kURL's JSON.

use std::collections::BTreeMap;

use muster_messages::nodes::{Figure, ListedNode, NodeList, NodeStatus};
use serde_json::{Value, json};

use super::format::Format;
use super::output::{document, note, result};
use super::table::{or_dash, table};
use super::text::{bar, count, first_few, printable};

const HEADER: [&str; 10] = [
    "NAME", "STATE", "SITE", "VERSION", "CPU", "MEMORY", "PODS", "DISK", "VIA", "LABELS",
];
const GIB: f64 = 1024.0 * 1024.0 * 1024.0;
const BAR_WIDTH: usize = 8;
/// The width of a bar with its percentage.
const GAUGE_WIDTH: usize = BAR_WIDTH + " 100%".len();
/// How many nodes a line names before it says "and N more".
const NODES_NAMED: usize = 5;

/// Prints the nodes, and the list's warnings on standard error.
pub(crate) fn nodes(format: Format, list: &NodeList<ListedNode>, show_labels: bool) {
    for warning in &list.warnings {
        note(&printable(&format!("warning: {warning}")));
    }

    match format {
        Format::Table => print_table(list, show_labels),
        Format::Json | Format::Jsonl => document(format, list),
        Format::Kurl => print_kurl(list),
    }
}

/// Returns a value that is equal for two lists that would look the same when printed.
pub(crate) fn appearance(format: Format, list: &NodeList<ListedNode>) -> Value {
    if format != Format::Table {
        return json!(list);
    }
    let rows: Vec<_> = list.nodes.iter().map(row).collect();
    json!([rows, unknown_figures(list)])
}

/// Returns the share of a resource that is in use, where 1 is all of it.
pub(crate) fn usage(figure: &Figure) -> Option<f64> {
    match (figure.used, usable_total(figure)) {
        (Some(used), Some(total)) if total > 0.0 => Some(used / total),
        _ => None,
    }
}

/// Returns the allocatable amount. For a disk, it leaves out what the node can't write to.
fn usable_total(figure: &Figure) -> Option<f64> {
    match (figure.used, figure.available) {
        (Some(used), Some(available)) if available > 0.0 => Some(used + available),
        _ => figure.allocatable.or(figure.capacity),
    }
}

fn print_table(list: &NodeList<ListedNode>, show_labels: bool) {
    let columns = if show_labels {
        HEADER.len()
    } else {
        HEADER.len() - 1
    };
    let rows = list.nodes.iter().map(row);
    table(
        &HEADER[..columns],
        rows.map(|row| row.into_iter().take(columns)),
    );

    result("");
    for line in unknown_figures(list) {
        result(&line);
    }

    let ready = list.nodes.iter().filter(|node| node.status.ready).count();
    let mut summary = format!("{}, {ready} Ready", count(list.nodes.len(), "node"));
    if list.kurl_enabled == Some(true) {
        summary += &format!("; kURL: yes; HA: {}", yes_or_no(list.ha));
    }
    result(&summary);
}

fn yes_or_no(answer: Option<bool>) -> &'static str {
    match answer {
        Some(true) => "yes",
        Some(false) => "no",
        None => "unknown",
    }
}

fn row(listed: &ListedNode) -> [String; HEADER.len()] {
    let node = &listed.status;
    let cores = |cores: f64| ((cores * 100.0).ceil() / 100.0).to_string();
    let gibibytes = |bytes: f64| format!("{:.1}Gi", bytes / GIB);
    let figures = &node.figures;

    [
        node.name.clone(),
        state_words(node).join(","),
        or_dash(listed.site.as_ref()),
        node.kubelet_version.clone(),
        figure_cell(&figures.cpu, cores),
        figure_cell(&figures.memory, gibibytes),
        figure_cell(&figures.pods, |pods| pods.to_string()),
        figure_cell(&figures.disk, gibibytes),
        route(listed),
        labels(node, '=').join(","),
    ]
}

fn route(listed: &ListedNode) -> String {
    if listed.via_site {
        return "site".to_owned();
    }
    or_dash(listed.status.via)
}

/// Returns the node's health, followed by whatever else is notable about it.
fn state_words(node: &NodeStatus) -> Vec<&str> {
    let health = if !node.connected {
        "Disconnected"
    } else if node.ready {
        "Ready"
    } else {
        "NotReady"
    };

    let mut words = vec![health];
    if node.primary {
        words.push("Primary");
    }
    if !node.schedulable {
        words.push("Cordoned");
    }
    if node.can_delete {
        words.push("Deletable");
    }
    for (condition, status) in &node.conditions {
        let is_problem = condition.ends_with("Pressure") || condition == "NetworkUnavailable";
        if is_problem && *status == Some(true) {
            words.push(condition);
        }
    }
    words
}

/// Returns a gauge, followed by `USED/TOTAL`.
fn figure_cell(figure: &Figure, format_amount: impl Fn(f64) -> String) -> String {
    let gauge = match usage(figure) {
        Some(share) => {
            let filled = (share * BAR_WIDTH as f64).round() as u64;
            let percent = (share * 100.0) as u32;
            format!("{} {percent:3}%", bar(filled, BAR_WIDTH as u64, BAR_WIDTH))
        }
        None if figure.used.is_none() => "unknown".to_owned(),
        None => String::new(),
    };

    let amount = |value: Option<f64>| value.map_or_else(|| "?".to_owned(), &format_amount);
    let used = amount(figure.used);
    let total = amount(usable_total(figure));
    format!("{gauge:GAUGE_WIDTH$} {used}/{total}")
}

/// Explains the figures that are unknown: one line per cause, since an outage affects many nodes.
fn unknown_figures(list: &NodeList<ListedNode>) -> Vec<String> {
    let mut nodes_by_cause = BTreeMap::<String, Vec<&str>>::new();
    for ListedNode { status: node, .. } in &list.nodes {
        let mut resources_by_message = BTreeMap::<&str, Vec<&str>>::new();
        for (resource, figure) in node.figures.named() {
            if let Some(reason) = &figure.unknown {
                let resources = resources_by_message.entry(&reason.message).or_default();
                resources.push(resource);
            }
        }

        for (message, resources) in resources_by_message {
            let cause = format!("{} unknown: {message}", resources.join(", "));
            nodes_by_cause.entry(cause).or_default().push(&node.name);
        }
    }

    nodes_by_cause
        .into_iter()
        .map(|(cause, names)| printable(&format!("{}: {cause}", first_few(names, NODES_NAMED))))
        .collect()
}

fn labels(node: &NodeStatus, separator: char) -> Vec<String> {
    node.labels
        .iter()
        .map(|(key, value)| format!("{key}{separator}{value}"))
        .collect()
}

fn print_kurl(list: &NodeList<ListedNode>) {
    // kURL's JSON has no field for these.
    for line in unknown_figures(list) {
        note(&line);
    }

    let nodes: Vec<_> = list
        .nodes
        .iter()
        .map(|node| kurl_node(&node.status))
        .collect();
    let kurl = json!({"nodes": nodes, "ha": list.ha, "isKurlEnabled": list.kurl_enabled});
    document(Format::Kurl, &kurl);
}

fn kurl_node(node: &NodeStatus) -> Value {
    let condition = |name: &str| node.conditions.get(name).copied().unwrap_or(Some(false));

    json!({
        "name": node.name,
        "isConnected": node.connected,
        "isReady": node.ready,
        "isPrimaryNode": node.primary,
        "canDelete": node.can_delete,
        "kubeletVersion": node.kubelet_version,
        "cpu": kurl_amounts(&node.figures.cpu, 1.0),
        "memory": kurl_amounts(&node.figures.memory, GIB),
        "pods": kurl_amounts(&node.figures.pods, 1.0),
        "labels": labels(node, ':'),
        "conditions": {
            "memoryPressure": condition("MemoryPressure"),
            "diskPressure": condition("DiskPressure"),
            "pidPressure": condition("PIDPressure"),
            "ready": node.ready,
        },
    })
}

fn kurl_amounts(figure: &Figure, unit: f64) -> Value {
    json!({
        "capacity": figure.capacity.map(|capacity| capacity / unit),
        "available": figure.free.map(|free| free / unit),
    })
}
