//! One node: its state, its resources, and a timeline of all that has happened to it.

use std::cmp::Reverse;

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use serde_json::{Value, json};

use super::job::failure_values;
use super::page::{Page, Problem, required};
use super::rows::{node_badge, node_row};
use super::site::next_window;
use crate::data::{Node, NodeKey, NodeRequest, Reader};
use crate::view::{Badge, Params, Tone, command_in, excerpt};

const ENTRIES_PER_PAGE: usize = 20;
/// How many of a task's last events are shown.
const LISTED_STEPS: usize = 20;
const MAX_MESSAGE_CHARS: usize = 300;
const LISTED_LABELS: usize = 100;

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let name = params.part("node");
    let cluster = params.part("cluster");
    let (inventory, sites) = futures::join!(reader.inventory(), reader.sites());
    let inventory = required(inventory)?;
    let sites = required(sites)?;
    let is_wanted = |node: &&Node| *node.details.name == *name && *node.cluster == *cluster;
    let Some(node) = inventory.nodes.iter().find(is_wanted) else {
        return Err(Problem::not_found(format!(
            "Cluster {cluster} has no node {name}, or it is outside your scope. If it has left, the audit log still has its history."
        )));
    };

    let key = NodeKey {
        cluster: node.cluster.clone(),
        name: name.to_owned(),
        place: node.site.clone().zip(node.address()),
    };
    let only = [node];
    let (usage, history) = futures::join!(reader.usage(&only), reader.history(key));
    let timeline = timeline(node, history.value.as_deref().map_or(&[], Vec::as_slice));
    let (entries, pager) = params.page(&timeline, ENTRIES_PER_PAGE);

    let site = sites
        .iter()
        .find(|site| Some(&site.site) == node.site.as_ref());
    let object = node.details.node.as_ref();
    let labels = object.iter().flat_map(|it| &it.labels).take(LISTED_LABELS);
    let values = json!({
        "node": node_row(node, usage.as_deref()),
        "method": node.details.host.as_ref().map(|host| host.method),
        "is_control_plane": object.is_some_and(|it| it.control_plane),
        "labels": Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))),
        "taints": object.map(|it| &it.taints),
        "site_state": site.map(|site| site.state),
        "window": site.map(|site| next_window(site, Timestamp::now())),
        "timeline": entries,
        "pager": pager,
        "is_reading": history.value.is_none() && history.error.is_none(),
        "history_error": history.error.filter(|_| history.value.is_none()).map(|error| error.to_string()),
        "commands": commands(node),
    });
    Ok(Page::new("nodes", "node.html", name, values)
        .with_summary(node_badge(node).label.to_owned()))
}

/// Returns the entries of the timeline, newest first.
fn timeline(node: &Node, history: &[NodeRequest]) -> Vec<Value> {
    let mut entries = Vec::from_iter(history.iter().map(|it| (it.entry.at, timeline_entry(it))));
    if let Some(object) = &node.details.node {
        let badge = Tone::Ok.badge("Registered");
        let created =
            json!({"at": object.created, "title": "Node created in the cluster", "badge": badge});
        entries.push((object.created, created));
    }
    entries.sort_by_key(|(at, _)| Reverse(*at));
    entries.into_iter().map(|(_, entry)| entry).collect()
}

fn timeline_entry(request: &NodeRequest) -> Value {
    let entry = &request.entry;
    // The outcome of the whole job would blame this node for another's failure.
    let task = request.changes.last().map(|(_, task)| task);
    let step = |(at, task): &(Timestamp, TaskStatus)| {
        let message = excerpt(&task.message, MAX_MESSAGE_CHARS);
        json!({"at": at, "message": message})
    };
    let skipped = request.changes.len().saturating_sub(LISTED_STEPS);

    json!({
        "at": entry.at,
        "title": entry.action.clone() + if entry.dry_run { " (dry run)" } else { "" },
        "badge": task.map_or(entry.outcome.into(), |task| Badge::from(task.state)),
        "user": entry.user,
        "verified": entry.verified,
        "job": entry.job,
        "detail": task.map(|task| &task.message).or(entry.detail.as_ref()).map(|it| excerpt(it, MAX_MESSAGE_CHARS)),
        "failure": task.and_then(|task| task.failure.as_ref()).map(failure_values),
        "steps": Vec::from_iter(request.changes[skipped..].iter().map(step)),
    })
}

fn commands(node: &Node) -> Vec<(&'static str, String)> {
    let on_node = |verb| command_in(Some(&node.cluster), &[verb, &node.details.name]);

    let mut commands = vec![
        ("Open a shell", on_node("ssh")),
        ("Drain and reboot", on_node("reboot")),
    ];
    if !node.details.is_ready() {
        commands.push(("Replace the machine", on_node("replace")));
    }
    commands.push(("Remove it from the cluster", on_node("leave")));
    commands
}
