//! A list of nodes, as a table, as JSON, or as kURL has it.

use std::collections::BTreeMap;

use muster_messages::nodes::{Figure, NodeList, NodeStatus};
use serde_json::{Value, json};

use super::results::table;
use super::{count, document, note, printable, result};
use crate::flags::Format;

const GIB: f64 = 1024.0 * 1024.0 * 1024.0;
const BAR: usize = 8;

pub(crate) fn nodes(format: Format, list: &NodeList, show_labels: bool) {
    list.warnings
        .iter()
        .for_each(|warning| note(&printable(&format!("warning: {warning}"))));
    match format {
        Format::Json | Format::Jsonl => document(format, list),
        Format::Kurl => {
            unknowns(list).for_each(|line| note(&line));
            let nodes: Vec<_> = list.nodes.iter().map(as_kurl).collect();
            document(
                format,
                &json!({"nodes": nodes, "ha": list.ha, "isKurlEnabled": list.kurl_enabled}),
            );
        }
        Format::Table => {
            let header = [
                "NAME", "STATE", "VERSION", "CPU", "MEMORY", "PODS", "DISK", "VIA", "LABELS",
            ];
            let width = header.len() - usize::from(!show_labels);
            table(
                &header[..width],
                list.nodes
                    .iter()
                    .map(|node| row(node).into_iter().take(width)),
            );
            result("");
            unknowns(list).for_each(|line| result(&line));
            let word = |truth: Option<bool>| {
                truth.map_or("unknown", |truth| if truth { "yes" } else { "no" })
            };
            let (all, ready) = (
                count(list.nodes.len(), "node"),
                list.nodes.iter().filter(|node| node.ready).count(),
            );
            result(&format!(
                "{all}, {ready} Ready; kURL: {}; HA: {}",
                word(list.kurl_enabled),
                word(list.ha)
            ));
        }
    }
}

/// Equal for two lists that a reader could not tell apart.
pub(crate) fn looks(format: Format, list: &NodeList) -> Value {
    match format {
        Format::Table => json!([
            list.nodes.iter().map(row).collect::<Vec<_>>(),
            unknowns(list).collect::<Vec<_>>()
        ]),
        _ => json!(list),
    }
}

/// The share in use of all that could be.
pub(crate) fn fullness(figure: &Figure) -> Option<f64> {
    Some(figure.used? / total(figure).filter(|total| *total > 0.0)?)
}

/// Allocatable, but for a disk, where some of the rest is not the node's to write.
fn total(figure: &Figure) -> Option<f64> {
    match (figure.used, figure.available) {
        (Some(used), Some(available)) if available > 0.0 => Some(used + available),
        _ => figure.allocatable.or(figure.capacity),
    }
}

fn row(node: &NodeStatus) -> [String; 9] {
    let health = match (node.connected, node.ready) {
        (false, _) => "Disconnected",
        (true, false) => "NotReady",
        (true, true) => "Ready",
    };
    let marks = [
        (node.primary, "Primary"),
        (!node.schedulable, "Cordoned"),
        (node.can_delete, "Deletable"),
    ];
    let troubles = node
        .conditions
        .iter()
        .filter(|(name, _)| name.ends_with("Pressure") || *name == "NetworkUnavailable");
    let marks = marks
        .into_iter()
        .chain(troubles.map(|(name, truth)| (*truth == Some(true), name.as_str())));
    let state: Vec<_> = [health]
        .into_iter()
        .chain(marks.filter(|(holds, _)| *holds).map(|(_, word)| word))
        .collect();
    let (figures, gibibytes) = (&node.figures, |bytes| format!("{:.1}Gi", bytes / GIB));
    [
        node.name.clone(),
        state.join(","),
        node.kubelet_version.clone(),
        cell(&figures.cpu, |cores| {
            ((cores * 100.0).ceil() / 100.0).to_string()
        }),
        cell(&figures.memory, gibibytes),
        cell(&figures.pods, |pods| pods.to_string()),
        cell(&figures.disk, gibibytes),
        node.via
            .map_or_else(|| "-".to_owned(), |via| via.to_string()),
        labels(node, '=').join(","),
    ]
}

fn cell(figure: &Figure, amount: impl Fn(f64) -> String) -> String {
    let gauge = fullness(figure).map_or_else(
        || {
            format!(
                "{:1$}",
                if figure.used.is_none() { "unknown" } else { "" },
                BAR + 5
            )
        },
        |share| {
            let filled = ((share * BAR as f64).round() as usize).min(BAR);
            format!(
                "{}{} {:3}%",
                "█".repeat(filled),
                "░".repeat(BAR - filled),
                (share * 100.0) as u32
            )
        },
    );
    let [used, total] =
        [figure.used, total(figure)].map(|value| value.map_or_else(|| "?".to_owned(), &amount));
    format!("{gauge} {used}/{total}")
}

/// A line for each cause, since an outage gives many nodes the same.
fn unknowns(list: &NodeList) -> impl Iterator<Item = String> {
    const NAMED: usize = 5;
    let mut causes = BTreeMap::<String, Vec<&str>>::new();
    for node in &list.nodes {
        let mut own = BTreeMap::<&str, Vec<&str>>::new();
        for (resource, figure) in node.figures.named() {
            figure
                .unknown
                .iter()
                .for_each(|trouble| own.entry(&trouble.message).or_default().push(resource));
        }
        for (message, resources) in own {
            causes
                .entry(format!("{} unknown: {message}", resources.join(", ")))
                .or_default()
                .push(&node.name);
        }
    }
    causes.into_iter().map(|(cause, names)| {
        printable(&format!(
            "{}: {cause}",
            super::fleet::some(names.into_iter(), NAMED)
        ))
    })
}

fn labels(node: &NodeStatus, sign: char) -> Vec<String> {
    node.labels
        .iter()
        .map(|(key, value)| format!("{key}{sign}{value}"))
        .collect()
}

fn as_kurl(node: &NodeStatus) -> Value {
    let amounts = |figure: &Figure, unit: f64| json!({"capacity": figure.capacity.map(|all| all / unit), "available": figure.free.map(|free| free / unit)});
    let condition = |name: &str| node.conditions.get(name).copied().unwrap_or(Some(false));
    json!({
        "name": node.name,
        "isConnected": node.connected,
        "isReady": node.ready,
        "isPrimaryNode": node.primary,
        "canDelete": node.can_delete,
        "kubeletVersion": node.kubelet_version,
        "cpu": amounts(&node.figures.cpu, 1.0),
        "memory": amounts(&node.figures.memory, GIB),
        "pods": amounts(&node.figures.pods, 1.0),
        "labels": labels(node, ':'),
        "conditions": {
            "memoryPressure": condition("MemoryPressure"),
            "diskPressure": condition("DiskPressure"),
            "pidPressure": condition("PIDPressure"),
            "ready": node.ready,
        },
    })
}
