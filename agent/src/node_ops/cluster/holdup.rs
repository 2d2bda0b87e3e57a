//! Says why a pod is still on a Node that is being drained, and what to do about it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use muster_cluster::drain::{DrainablePod, Refusal, Refuser, Termination};
use muster_messages::cluster_op::{Holdup, RemainingPod};

/// How long after its grace period a pod counts as stuck. Its volumes take a while to unmount.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// What a Node's kubelet can be expected to do with an evicted pod.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kubelet {
    /// It reports Ready, so it stops the pod.
    Ready,
    /// It reports a problem, which may or may not keep it from stopping the pod.
    NotReady,
    /// It does not report, so it will never confirm that the pod has stopped.
    Silent,
}

/// The result of one try at evicting a pod.
pub(super) struct Eviction {
    /// The pod as it was before the try.
    pub(super) pod: DrainablePod,
    pub(super) refusal: Option<Refusal>,
}

impl Eviction {
    /// Returns why the pod is still there, or `None` if the drain need not wait for it.
    pub(super) fn remaining(&self, kubelet: Kubelet, now: Timestamp) -> Option<RemainingPod> {
        let pod = &self.pod;
        if let Some(refusal) = &self.refusal {
            return Some(refused(pod, refusal));
        }

        let termination = pod.termination();
        let is_stuck =
            matches!(termination, Termination::Due(due) if now.duration_since(due) > STUCK_AFTER);
        let has_stopped = termination == Termination::Stopped;
        match kubelet {
            Kubelet::Silent => None,
            Kubelet::NotReady if is_stuck || has_stopped => None,
            Kubelet::NotReady => Some(stopping(pod, Holdup::Unconfirmed)),
            Kubelet::Ready if has_stopped && pod.finalizers().is_empty() => None,
            Kubelet::Ready if has_stopped => Some(held(pod)),
            Kubelet::Ready if is_stuck => Some(stuck(pod)),
            Kubelet::Ready => Some(stopping(pod, Holdup::Stopping)),
        }
    }
}

fn refused(pod: &DrainablePod, refusal: &Refusal) -> RemainingPod {
    let budgets = format!("`kubectl -n {} get pdb`", pod.namespace());
    let delete = format!("`{} --wait=false`", kubectl("delete", pod));
    let bypass = format!("or delete the pod without an eviction, with {delete}");

    let (holdup, fix) = match refusal.by {
        Refuser::Budget if pod.is_ready() => (
            Holdup::Refused,
            format!(
                "make room for the pods on other nodes, or relax their disruption budget \
                 ({budgets} lists it)"
            ),
        ),
        Refuser::Budget => (
            Holdup::Refused,
            format!(
                "the pod is not Ready, so set `unhealthyPodEvictionPolicy: AlwaysAllow` in its \
                 disruption budget ({budgets} lists it), {bypass}"
            ),
        ),
        Refuser::SeveralBudgets => (
            Holdup::Denied,
            format!(
                "make sure that only one disruption budget selects the pod ({budgets} lists \
                 them), {bypass}"
            ),
        ),
        Refuser::Admission => (
            Holdup::Denied,
            format!("change that webhook or policy to allow the eviction, {bypass}"),
        ),
        Refuser::AdmissionForNow => (
            Holdup::Refused,
            format!("wait until that webhook allows the eviction, {bypass}"),
        ),
        Refuser::BrokenWebhook => (Holdup::Refused, format!("repair that webhook, {bypass}")),
        Refuser::TerminatingNamespace => (Holdup::Refused, format!("delete the pod with {delete}")),
        _ => (Holdup::Refused, "check the API server".to_owned()),
    };

    let cause = format!("an eviction was refused: {pod}: {}", refusal.reason);
    RemainingPod::new(pod.uid(), holdup, cause, fix)
}

fn held(pod: &DrainablePod) -> RemainingPod {
    let finalizers = pod.finalizers().join(", ");
    let cause =
        format!("the pod {pod} has stopped, but the finalizer {finalizers} blocks its deletion");
    RemainingPod::new(pod.uid(), Holdup::Stuck, cause, release_pod(pod))
}

fn stuck(pod: &DrainablePod) -> RemainingPod {
    let cause =
        format!("the kubelet has not stopped the pod {pod}, although its grace period has expired");
    let fix = format!(
        "fix what `{}` and the kubelet's journal show, or stop waiting for the pod with `{} \
         --force --grace-period=0`",
        kubectl("describe", pod),
        kubectl("delete", pod),
    );
    RemainingPod::new(pod.uid(), Holdup::Stuck, cause, fix)
}

fn stopping(pod: &DrainablePod, holdup: Holdup) -> RemainingPod {
    let grace = pod.grace_period();
    let seconds = grace.as_secs();
    let mut cause = format!("the pod {pod} is still stopping, with a grace period of {seconds}s");
    if !pod.finalizers().is_empty() {
        cause += &format!(" and the finalizer {}", pod.finalizers().join(", "));
    }
    RemainingPod::new(pod.uid(), holdup, cause, allow_time(grace))
}

/// Returns the fix for a pod that may take all of its grace period to stop.
pub(super) fn allow_time(grace: Duration) -> String {
    let minutes = grace.as_secs().div_ceil(60) + 1;
    format!("pass `--drain-timeout {minutes}m`")
}

/// Returns the fix for a pod that a finalizer keeps.
pub(super) fn release_pod(pod: &DrainablePod) -> String {
    release(&kubectl("patch", pod))
}

/// Returns the fix for an object that a finalizer keeps. `patch` is `kubectl patch` with the object.
pub(super) fn release(patch: &str) -> String {
    const NO_FINALIZERS: &str = r#"{"metadata":{"finalizers":null}}"#;

    format!(
        "check the controller that should remove the finalizer, or skip its cleanup with `{patch} \
         --type=merge -p '{NO_FINALIZERS}'`"
    )
}

fn kubectl(verb: &str, pod: &DrainablePod) -> String {
    format!("kubectl -n {} {verb} pod {}", pod.namespace(), pod.name())
}
