//! Cordoning a Node, and undoing only a cordon that Muster made.
//!
//! A cordon's owner is recorded in the annotation [`OWNER_ANNOTATION`]. The annotation alone
//! proves nothing, because `kubectl uncordon` leaves it in place and an administrator may then
//! cordon the Node for a reason of their own. So a cordon counts as Muster's only while the Node's
//! `managedFields` show that Muster, and nobody else, set `spec.unschedulable`.
//!
//! `kubectl cordon` sends no change for a Node that is already cordoned, so that leaves no trace.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::request::request;
use crate::{Cluster, Error};

/// The annotation that names the owner of a cordon that Muster made.
pub const OWNER_ANNOTATION: &str = "muster/cordoned-by";

/// The end of an owner whose cordon is to be lifted as soon as the Node is healthy.
const TEMPORARY_SUFFIX: &str = ",temporary";

/// The field manager of cordons. It is not that of [`Cluster::apply`], since a server-side apply
/// removes the fields that its manager set before and does not set again.
const FIELD_MANAGER: &str = "muster-cordon";

/// How a write is repeated when the Node changed after it was read, as a heartbeat makes it do.
const CONFLICT_BACKOFF: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(50))
    .with_max_times(10);

/// The state in which [`Cluster::cordon_as`] or [`Cluster::uncordon`] left a Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CordonState {
    /// The Node is not cordoned.
    Schedulable,
    /// The Node is cordoned, and the cordon belongs to the given owner.
    Owned,
    /// The Node is cordoned, and the cordon belongs to an administrator or to another owner.
    Foreign,
    /// No Node has the given name and UID.
    NodeGone,
}

/// Returns the owner of a cordon that lasts only while `name` maintains the Node.
///
/// Such an owner does not take over a cordon that is meant to stay, and so never lifts it.
pub fn temporary_owner(name: &str) -> String {
    format!("{name}{TEMPORARY_SUFFIX}")
}

/// Returns whether `owner` is a [`temporary_owner`].
pub fn is_temporary(owner: &str) -> bool {
    owner.ends_with(TEMPORARY_SUFFIX)
}

impl Cluster {
    /// Marks the Node unschedulable, if it still has this UID.
    ///
    /// This records no owner, so [`Cluster::uncordon`] does not undo it.
    pub async fn cordon(&self, node: &str, uid: &str) -> Result<(), Error> {
        let api = Api::<Node>::all(self.client());
        let params = PatchParams::default();
        let patch = Patch::Merge(json!({
            "metadata": {"uid": uid},
            "spec": {"unschedulable": true},
        }));

        request(format!("cordon {node}"), api.patch(node, &params, &patch)).await?;
        Ok(())
    }

    /// Marks the Node unschedulable and records `owner`, who can undo that with
    /// [`Cluster::uncordon`].
    ///
    /// A cordon that Muster made for another owner passes to this one, unless only this one is
    /// [temporary](temporary_owner). An administrator's cordon is left as it is.
    ///
    /// This needs `get` and `patch` on Nodes.
    pub async fn cordon_as(
        &self,
        node: &str,
        uid: &str,
        owner: &str,
    ) -> Result<CordonState, Error> {
        let api = Api::<Node>::all(self.client());
        let work = update_node(&api, node, uid, |current| plan_cordon(current, owner));
        request(format!("cordon {node}"), work).await
    }

    /// Makes the Node schedulable, if its cordon is the one that [`Cluster::cordon_as`] made for
    /// `owner`.
    ///
    /// Any other cordon stays. This is safe to repeat, and needs `get` and `patch` on Nodes.
    pub async fn uncordon(&self, node: &str, uid: &str, owner: &str) -> Result<CordonState, Error> {
        let api = Api::<Node>::all(self.client());
        let work = update_node(&api, node, uid, |current| plan_uncordon(current, owner));
        request(format!("uncordon {node}"), work).await
    }
}

/// The write that a Node needs, if any, and the state that the Node is in afterward.
#[derive(Debug, PartialEq)]
struct Plan {
    patch: Option<Patch<Value>>,
    state: CordonState,
}

impl Plan {
    fn unchanged(state: CordonState) -> Self {
        Self { patch: None, state }
    }
}

/// Reads the Node and sends the patch that `plan` gives for it. After a conflict it starts over.
async fn update_node(
    api: &Api<Node>,
    name: &str,
    uid: &str,
    plan: impl Fn(&Node) -> Plan,
) -> Result<CordonState, kube::Error> {
    let attempt = || async {
        let node = api.get(name).await?;
        if node.metadata.uid.as_deref() != Some(uid) {
            return Ok(CordonState::NodeGone);
        }

        let Plan { patch, state } = plan(&node);
        if let Some(patch) = patch {
            let mut params = PatchParams::apply(FIELD_MANAGER);
            // The API server accepts `force` only with a server-side apply.
            params.force = matches!(patch, Patch::Apply(_));
            api.patch(name, &params, &patch).await?;
        }
        Ok(state)
    };

    let result = attempt
        .retry(CONFLICT_BACKOFF)
        .when(|error| matches!(error, kube::Error::Api(status) if status.is_conflict()))
        .await;
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(CordonState::NodeGone),
        other => other,
    }
}

fn plan_cordon(node: &Node, owner: &str) -> Plan {
    if is_cordoned(node) {
        let is_meant_to_stay = !recorded_owner(node).is_some_and(is_temporary);
        if !is_cordoned_by_muster(node) || (is_meant_to_stay && is_temporary(owner)) {
            return Plan::unchanged(CordonState::Foreign);
        }
        if recorded_owner(node) == Some(owner) {
            return Plan::unchanged(CordonState::Owned);
        }
    }

    // Unlike other patches, an apply is recorded even on a Node that has no `managedFields`.
    let patch = Patch::Apply(json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": guarded_metadata(node, Some(owner)),
        "spec": {"unschedulable": true},
    }));
    Plan {
        patch: Some(patch),
        state: CordonState::Owned,
    }
}

fn plan_uncordon(node: &Node, owner: &str) -> Plan {
    let mut state = if is_cordoned(node) {
        CordonState::Foreign
    } else {
        CordonState::Schedulable
    };
    if recorded_owner(node) != Some(owner) {
        return Plan::unchanged(state);
    }

    // The annotation is removed even if the cordon that it was about is gone.
    let mut patch = json!({"metadata": guarded_metadata(node, None)});
    if is_cordoned_by_muster(node) {
        patch["spec"] = json!({"unschedulable": null});
        state = CordonState::Schedulable;
    }
    Plan {
        patch: Some(Patch::Merge(patch)),
        state,
    }
}

/// Returns the metadata of a patch that sets or removes the owner. The API server refuses the
/// patch if the Node has changed since it was read.
fn guarded_metadata(node: &Node, owner: Option<&str>) -> Value {
    json!({
        "name": node.metadata.name,
        "uid": node.metadata.uid,
        "resourceVersion": node.metadata.resource_version,
        "annotations": {OWNER_ANNOTATION: owner},
    })
}

/// Returns the owner of the Node's cordon, if it has one that Muster made.
pub(crate) fn owner(node: &Node) -> Option<&str> {
    if !is_cordoned_by_muster(node) {
        return None;
    }
    recorded_owner(node)
}

fn recorded_owner(node: &Node) -> Option<&str> {
    node.annotations().get(OWNER_ANNOTATION).map(String::as_str)
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

/// Returns whether the Node is cordoned, and Muster is the only manager of that field.
fn is_cordoned_by_muster(node: &Node) -> bool {
    let managers: Vec<_> = node
        .managed_fields()
        .iter()
        .filter(|entry| manages_unschedulable(entry))
        .map(|entry| entry.manager.as_deref())
        .collect();
    is_cordoned(node) && managers == [Some(FIELD_MANAGER)]
}

fn manages_unschedulable(entry: &ManagedFieldsEntry) -> bool {
    let fields = entry.fields_v1.as_ref();
    fields.is_some_and(|fields| fields.0.pointer("/f:spec/f:unschedulable").is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KUBECTL: &str = "kubectl";

    /// Returns a Node with this recorded owner, which these field managers have cordoned.
    fn node(owner: Option<&str>, cordoned_by: &[&str]) -> Node {
        let mut managed_fields = vec![json!({
            "manager": "kube-controller-manager",
            "fieldsV1": {"f:spec": {"f:podCIDR": {}}},
        })];
        for manager in cordoned_by {
            managed_fields.push(json!({
                "manager": manager,
                "fieldsV1": {"f:spec": {"f:unschedulable": {}}},
            }));
        }

        let object = json!({
            "metadata": {
                "name": "edge-1",
                "uid": "u1",
                "resourceVersion": "7",
                "annotations": owner.map(|owner| json!({OWNER_ANNOTATION: owner})),
                "managedFields": managed_fields,
            },
            "spec": {"unschedulable": !cordoned_by.is_empty()},
        });
        serde_json::from_value(object).unwrap()
    }

    fn metadata(owner: Option<&str>) -> Value {
        json!({
            "name": "edge-1",
            "uid": "u1",
            "resourceVersion": "7",
            "annotations": {"muster/cordoned-by": owner},
        })
    }

    #[test]
    fn a_schedulable_node_or_an_earlier_cordon_of_muster_passes_to_the_owner() {
        let expected = Plan {
            patch: Some(Patch::Apply(json!({
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": metadata(Some("b")),
                "spec": {"unschedulable": true},
            }))),
            state: CordonState::Owned,
        };

        for node in [
            node(None, &[]),
            node(Some("b"), &[]),
            node(Some("a"), &[FIELD_MANAGER]),
        ] {
            assert_eq!(plan_cordon(&node, "b"), expected);
        }
    }

    #[test]
    fn cordoning_again_writes_nothing() {
        let plan = plan_cordon(&node(Some("a"), &[FIELD_MANAGER]), "a");
        assert_eq!(plan, Plan::unchanged(CordonState::Owned));
    }

    #[test]
    fn an_administrators_cordon_is_not_taken_over() {
        for node in [node(None, &[KUBECTL]), node(Some("a"), &[KUBECTL])] {
            let plan = plan_cordon(&node, "a");
            assert_eq!(plan, Plan::unchanged(CordonState::Foreign));
        }
    }

    #[test]
    fn a_temporary_owner_takes_over_only_a_temporary_cordon() {
        let state = |earlier: &str, later: &str| {
            plan_cordon(&node(Some(earlier), &[FIELD_MANAGER]), later).state
        };
        let temporary = temporary_owner("a");

        assert_eq!(state("leave", &temporary), CordonState::Foreign);
        assert_eq!(state(&temporary, "leave"), CordonState::Owned);
        assert_eq!(state(&temporary, &temporary_owner("b")), CordonState::Owned);
    }

    #[test]
    fn the_owner_undoes_its_cordon() {
        let expected = Plan {
            patch: Some(Patch::Merge(json!({
                "metadata": metadata(None),
                "spec": {"unschedulable": null},
            }))),
            state: CordonState::Schedulable,
        };

        let plan = plan_uncordon(&node(Some("a"), &[FIELD_MANAGER]), "a");
        assert_eq!(plan, expected);
    }

    #[test]
    fn nobody_else_undoes_a_cordon() {
        for node in [node(Some("a"), &[FIELD_MANAGER]), node(None, &[KUBECTL])] {
            let plan = plan_uncordon(&node, "b");
            assert_eq!(plan, Plan::unchanged(CordonState::Foreign));
        }
    }

    #[test]
    fn only_the_annotation_is_removed_once_an_administrator_has_stepped_in() {
        let mut untracked = node(Some("a"), &[FIELD_MANAGER]);
        untracked.metadata.managed_fields = None;
        let uncordoned = node(Some("a"), &[]);
        let cordoned_again = node(Some("a"), &[KUBECTL]);
        let shared = node(Some("a"), &[FIELD_MANAGER, KUBECTL]);

        for (node, state) in [
            (uncordoned, CordonState::Schedulable),
            (cordoned_again, CordonState::Foreign),
            (shared, CordonState::Foreign),
            (untracked, CordonState::Foreign),
        ] {
            let patch = Some(Patch::Merge(json!({"metadata": metadata(None)})));
            assert_eq!(plan_uncordon(&node, "a"), Plan { patch, state });
        }
    }
}
