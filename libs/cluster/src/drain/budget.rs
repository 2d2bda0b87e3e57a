//! Finds the disruption budgets that allow some of a drain's evictions, but not all of them.
//!
//! The dry run of an eviction uses up none of a budget, so it can't show these.

use k8s_openapi::api::core::v1::{Node, Taint, Toleration};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};

use super::pod::DrainablePod;
use crate::request::{if_permitted, request};
use crate::{Cluster, Error};

/// How many Nodes are searched for room. A cluster with more is taken to have some.
const MAX_NODES: u32 = 200;

/// The taint that a cordon gives a Node.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// A budget that covers more of a Node's pods than it allows to be evicted at once.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shortfall {
    /// The budget's namespace.
    pub namespace: String,
    /// The budget's name.
    pub budget: String,
    /// How many evictions it allows at present.
    pub allowed: usize,
    /// How many of the Node's Ready pods it covers.
    pub needed: usize,
    /// Whether enough of those pods have a controller, and a Node that may take a replacement.
    /// Free resources and affinities are not considered.
    pub may_recover: bool,
    /// Whether some of the pods that it covers are not Ready, or have just been evicted.
    pub is_degraded: bool,
}

impl Cluster {
    /// Returns the budgets that a drain of these pods of `node` would use up before it is done.
    ///
    /// Returns `None` if this client may not list budgets or Nodes.
    pub async fn budget_shortfalls(
        &self,
        node: &str,
        pods: &[DrainablePod],
    ) -> Result<Option<Vec<Shortfall>>, Error> {
        let budgets = Api::<PodDisruptionBudget>::all(self.client());
        let nodes = Api::<Node>::all(self.client());
        let all = ListParams::default();
        let some = ListParams::default().limit(MAX_NODES);

        if_permitted(async {
            let budgets = request("list disruption budgets", budgets.list(&all)).await?;
            let mut short = budgets.items;
            short.retain(|budget| covered(budget, pods).len() > allowed(budget));
            if short.is_empty() {
                return Ok(Some(Vec::new()));
            }

            let nodes = request("list Nodes", nodes.list(&some)).await?;
            let has_room = |pod: &DrainablePod| {
                nodes.items.len() >= MAX_NODES as usize
                    || nodes.iter().any(|other| may_replace_on(pod, other, node))
            };
            let shortfalls = short.iter().map(|it| shortfall(it, pods, has_room));
            Ok(Some(shortfalls.collect()))
        })
        .await
    }
}

fn shortfall(
    budget: &PodDisruptionBudget,
    pods: &[DrainablePod],
    has_room: impl Fn(&DrainablePod) -> bool,
) -> Shortfall {
    let covered = covered(budget, pods);
    let lost = covered
        .iter()
        .filter(|pod| !pod.has_controller() || !has_room(pod));

    Shortfall {
        namespace: budget.namespace().unwrap_or_default(),
        budget: budget.name_any(),
        allowed: allowed(budget),
        needed: covered.len(),
        may_recover: lost.count() <= allowed(budget),
        is_degraded: is_degraded(budget),
    }
}

fn is_degraded(budget: &PodDisruptionBudget) -> bool {
    budget.status.as_ref().is_some_and(|status| {
        let mut evicted = status.disrupted_pods.iter().flatten();
        status.current_healthy < status.expected_pods || evicted.next().is_some()
    })
}

fn allowed(budget: &PodDisruptionBudget) -> usize {
    let status = budget.status.as_ref();
    let allowed = status.map_or(0, |status| status.disruptions_allowed);
    allowed.try_into().unwrap_or_default()
}

/// Returns the pods whose eviction uses up some of the budget.
fn covered<'a>(budget: &PodDisruptionBudget, pods: &'a [DrainablePod]) -> Vec<&'a DrainablePod> {
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.clone());
    let Some(Ok(selector)) = selector.map(Selector::try_from) else {
        return Vec::new();
    };

    pods.iter()
        .filter(|pod| pod.is_ready() && !pod.is_stopping)
        .filter(|pod| pod.object.metadata.namespace == budget.metadata.namespace)
        .filter(|pod| selector.matches(pod.object.labels()))
        .collect()
}

/// Returns whether a pod's replacement may run on `node`, once the Node `drained` is cordoned.
fn may_replace_on(pod: &DrainablePod, node: &Node, drained: &str) -> bool {
    let is_drained = node.name_any() == drained;
    if bypasses_scheduler(pod) {
        return is_drained;
    }

    // A Node that is cordoned or not Ready has a taint that says so.
    let spec = node.spec.as_ref();
    let mut taints = spec.and_then(|it| it.taints.clone()).unwrap_or_default();
    taints.retain(|taint| taint.effect != "PreferNoSchedule");
    if is_drained {
        taints.push(Taint {
            key: CORDON_TAINT.to_owned(),
            effect: "NoSchedule".to_owned(),
            ..Taint::default()
        });
    }

    let Some(wanted) = &pod.object.spec else {
        return false;
    };
    let tolerations = wanted.tolerations.as_deref().unwrap_or_default();
    let is_tolerated = |taint| tolerations.iter().any(|it| tolerates(it, taint));
    let mut selector = wanted.node_selector.iter().flatten();

    taints.iter().all(is_tolerated)
        && selector.all(|(label, value)| node.labels().get(label) == Some(value))
}

/// Returns whether the pod was created with its `nodeName`. The scheduler leaves no such record.
fn bypasses_scheduler(pod: &DrainablePod) -> bool {
    let entries = pod.object.managed_fields().iter();
    entries
        .filter_map(|entry| entry.fields_v1.as_ref())
        .any(|fields| fields.0.pointer("/f:spec/f:nodeName").is_some())
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let is_unset_or = |field: &Option<String>, value: &str| {
        field.as_ref().is_none_or(|it| it.is_empty() || it == value)
    };
    let takes_any_value = toleration.operator.as_deref() == Some("Exists");

    is_unset_or(&toleration.key, &taint.key)
        && is_unset_or(&toleration.effect, &taint.effect)
        && (takes_any_value || toleration.value == taint.value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fits(mut pod_spec: Value, node_name: &str, taints: Value) -> bool {
        pod_spec["containers"] = json!([]);
        let pod = serde_json::from_value(json!({"spec": pod_spec})).unwrap();
        let node = json!({
            "metadata": {"name": node_name, "labels": {"disk": "ssd"}},
            "spec": {"taints": taints},
        });

        let node = serde_json::from_value(node).unwrap();
        may_replace_on(&DrainablePod::new(pod), &node, "drained")
    }

    #[test]
    fn a_replacement_needs_a_node_with_its_labels_whose_taints_it_tolerates() {
        let tainted = || json!([{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]);
        let for_gpus = json!({"tolerations": [{"key": "gpu", "value": "yes"}]});
        let for_all = json!({"tolerations": [{"operator": "Exists"}]});
        let selecting = |disk| json!({"nodeSelector": {"disk": disk}});

        assert!(fits(selecting("ssd"), "other", json!([])));
        assert!(!fits(selecting("hdd"), "other", json!([])));
        assert!(!fits(json!({}), "other", tainted()));
        assert!(fits(for_gpus.clone(), "other", tainted()));
        assert!(!fits(for_gpus, "drained", json!([])));
        assert!(fits(for_all, "drained", tainted()));
    }
}
