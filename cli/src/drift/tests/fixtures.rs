//! Builds fleets and plans from short texts.

use muster_messages::fleet::{Assignment, FleetNode, NodeObject, SITE_LABEL};
use muster_messages::inventory::{Catalog, SelectError, Source, split_patterns};
use muster_messages::value::{Labels, SitePattern};
use serde_json::json;

use crate::drift::{Comparison, Inventory, Plan, Selectors};

/// The only site that has no agent online.
pub(super) const OFFLINE: &str = "dark";

/// Returns a Ready node that Muster has joined over SSH, and has given these `KEY=VALUE` labels.
pub(super) fn joined(name: &str, site: &str, address: &str, labels: &str) -> FleetNode {
    let host = json!({
        "route": {"site": site, "address": address},
        "method": "kubeadm", "machineId": name, "joined": true,
    });
    let mut node = foreign(name, address);
    node.host = Some(serde_json::from_value(host).unwrap());

    let mut assigned = Labels::new();
    for (key, value) in labels.split(' ').filter_map(|pair| pair.split_once('=')) {
        assigned.insert(key.parse().unwrap(), value.parse().unwrap());
        set_label(&mut node, key, value);
    }
    set_label(&mut node, SITE_LABEL, site);
    node.assigned = Some(Assignment::new(site.parse().unwrap(), assigned, Vec::new()));
    node
}

/// Returns a Ready Node that Muster knows nothing about.
pub(super) fn foreign(name: &str, address: &str) -> FleetNode {
    let mut object = NodeObject::default();
    object.uid = format!("uid-of-{name}");
    object.ready = true;
    object.kubelet_version = "v1.34.3".to_owned();
    object.addresses = vec![address.parse().unwrap()];

    let mut node = FleetNode::named(name.parse().unwrap());
    node.node = Some(object);
    node
}

pub(super) fn object(node: &mut FleetNode) -> &mut NodeObject {
    node.node.as_mut().unwrap()
}

pub(super) fn set_label(node: &mut FleetNode, key: &str, value: &str) {
    object(node).labels.insert(key.to_owned(), value.to_owned());
}

/// Compares a file with a fleet. `flags` has words such as `NAME`, `site:P`, `l:S` and `limit:P`.
pub(super) fn try_plan(file: &str, fleet: &[FleetNode], flags: &str) -> Result<Plan, SelectError> {
    let mut selectors = Selectors::default();
    for word in flags.split_whitespace() {
        match word.split_once(':') {
            Some(("site", pattern)) => selectors.sites = Some(pattern.parse().unwrap()),
            Some(("l", selector)) => selectors.labels = selector.parse().unwrap(),
            Some((_, limit)) => {
                selectors.patterns = split_patterns(limit).into_iter().map(Into::into).collect();
            }
            None => selectors.names.extend([word.parse().unwrap()]),
        }
    }

    let catalog = Catalog::read(&[Source::file("hosts", file.into())], &[]).unwrap();
    let named_site = selectors.sites.as_ref().and_then(SitePattern::as_name);
    let inventory = Inventory::new(catalog, named_site);
    let pairing = inventory.pair(fleet, &"default".parse().unwrap());
    let comparison = Comparison {
        scope: &selectors.select(&pairing)?,
        pairing: &pairing,
        is_online: &|site| **site != *OFFLINE,
        sync_command: "muster sync -i hosts",
    };
    Ok(comparison.plan())
}

/// Does the same as [`try_plan`] for a valid file, whose last line need not be ended.
pub(super) fn plan(file: &str, fleet: &[FleetNode], flags: &str) -> Plan {
    try_plan(&format!("{file}\n"), fleet, flags).unwrap()
}

/// Returns each difference as its node, kind, key and action.
pub(super) fn differences(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for it in &plan.differences {
        let key = it.key.as_ref().map(|key| format!(" {key}"));
        let line = format!(
            "{} {:?}{} {:?}",
            it.name,
            it.kind,
            key.unwrap_or_default(),
            it.action
        );
        lines.push(line.to_lowercase());
    }
    lines
}

/// Returns the names of the nodes to prune, with spaces between them.
pub(super) fn pruned(plan: &Plan) -> String {
    let names: Vec<&str> = plan.work.removals.iter().map(|it| &*it.name).collect();
    names.join(" ")
}
