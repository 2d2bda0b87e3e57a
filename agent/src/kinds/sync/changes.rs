//! Works out what a target changes on a Node. Nothing here does I/O.

use muster_cluster::k8s_openapi::api::core::v1::Taint as NodeTaint;
use muster_cluster::node_edit::NodeEdit;
use muster_messages::failure::{Code, Failure};
use muster_messages::fleet::{Assignment, SITE_LABEL};
use muster_messages::job::SyncTarget;
use muster_messages::value::{Effect, Taint};

/// Makes the target's changes in `node`, and describes each one that was needed.
///
/// It fails if the Node has something to remove that `assigned` does not list.
pub(super) fn apply(
    node: &mut NodeEdit,
    target: &SyncTarget,
    assigned: &Assignment,
) -> Result<Vec<String>, Failure> {
    let name = &target.name;
    let mut changes = Vec::new();

    let labels = target.labels.iter().map(|(key, value)| (&**key, &**value));
    for (key, value) in labels.chain([(SITE_LABEL, &*assigned.site)]) {
        let previous = node.labels.insert(key.to_owned(), value.to_owned());
        if previous.as_deref() != Some(value) {
            changes.push(format!("set the label {key}={value}"));
        }
    }
    for key in &target.remove_labels {
        if node.labels.remove(&**key).is_none() {
            continue;
        }
        if !assigned.labels.contains_key(key) {
            return Err(not_owned("label", key, name));
        }
        changes.push(format!("remove the label {key}"));
    }

    for taint in &target.taints {
        changes.extend(set_taint(&mut node.taints, taint));
    }
    for taint in &target.remove_taints {
        let Some(position) = position_of(&node.taints, taint) else {
            continue;
        };
        let key = format!("{}:{}", taint.key, taint.effect);
        if !assigned.taints.iter().any(|own| own.replaces(taint)) {
            return Err(not_owned("taint", &key, name));
        }
        node.taints.remove(position);
        changes.push(format!("remove the taint {key}"));
    }
    Ok(changes)
}

/// Sets a taint, and describes the change if there is one.
fn set_taint(taints: &mut Vec<NodeTaint>, taint: &Taint) -> Option<String> {
    let wanted = NodeTaint {
        key: taint.key.to_string(),
        value: (!taint.value.is_empty()).then(|| taint.value.to_string()),
        effect: taint.effect.to_string(),
        time_added: None,
    };
    match position_of(taints, taint) {
        Some(position) if taints[position].value == wanted.value => return None,
        Some(position) => taints[position] = wanted,
        None => taints.push(wanted),
    }

    let mut change = format!("set the taint {taint}");
    if taint.effect == Effect::NoExecute {
        change += ", which evicts the pods that do not tolerate it";
    }
    Some(change)
}

fn position_of(taints: &[NodeTaint], taint: &Taint) -> Option<usize> {
    let effect = taint.effect.to_string();
    let is_same = |other: &NodeTaint| other.key == *taint.key && other.effect == effect;
    taints.iter().position(is_same)
}

/// Returns the failure for a label or taint that Muster did not set.
///
/// `noun` is `label` or `taint`, which is also the name of the kubectl command.
fn not_owned(noun: &str, key: &str, node: &str) -> Failure {
    Failure::new(
        Code::NODE_NOT_OWNED,
        format!("Muster did not set the {noun} {key} on {node}, so it does not remove it"),
        format!("leave it out of the job, or run `kubectl {noun} node {node} {key}-`"),
    )
}
