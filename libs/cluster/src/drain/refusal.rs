//! Tells who has refused an eviction, from the API server's answer.

use kube::core::Status;

use crate::request::WEBHOOK_DOWN;
use crate::text::truncate;

/// A webhook writes its own message, so what is kept of it is bounded.
const MAX_REASON_CHARS: usize = 400;

/// The refusal of one pod's eviction.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Refusal {
    /// Who has refused.
    pub by: Refuser,
    /// The API server's own words.
    pub reason: String,
}

/// What can stand in the way of an eviction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refuser {
    /// A disruption budget allows no eviction at present.
    Budget,
    /// The pod is under several budgets, so it can never be evicted.
    SeveralBudgets,
    /// An admission webhook or policy denies the eviction.
    Admission,
    /// An admission webhook asks for another try, as one does while it moves a workload itself.
    AdmissionForNow,
    /// An admission webhook can't be reached.
    BrokenWebhook,
    /// The pod's namespace is being deleted, which deletes the pod too.
    TerminatingNamespace,
    /// The API server is overloaded, or has an internal error.
    Server,
}

impl Refusal {
    /// Returns `None` if the status is not about this one pod, as for a missing permission.
    ///
    /// Most of these statuses differ only in their messages: a webhook may answer with any code.
    pub(super) fn from_status(status: &Status) -> Option<Self> {
        let says = |phrase| status.message.contains(phrase);
        let is_admission = says("admission webhook") || says("ValidatingAdmissionPolicy");

        let by = match status.code {
            429 if is_admission => Refuser::AdmissionForNow,
            _ if is_admission => Refuser::Admission,
            429 if says("disruption budget") => Refuser::Budget,
            500 if says("more than one PodDisruptionBudget") => Refuser::SeveralBudgets,
            500 if says(WEBHOOK_DOWN) => Refuser::BrokenWebhook,
            403 if says("being terminated") => Refuser::TerminatingNamespace,
            403 if says("pod disruption budget") => Refuser::Budget,
            429 | 500 => Refuser::Server,
            _ => return None,
        };

        // The first cause names the budget.
        let cause = status.details.as_ref().and_then(|it| it.causes.first());
        let reason = match cause {
            Some(cause) if by == Refuser::Budget => &cause.message,
            _ => &status.message,
        };
        Some(Self {
            by,
            reason: truncate(reason, MAX_REASON_CHARS),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refuser(code: u16, message: &str) -> Option<Refuser> {
        let status = Status::failure(message, "").with_code(code);
        Refusal::from_status(&status).map(|refusal| refusal.by)
    }

    #[test]
    fn a_disruption_budgets_refusal_names_the_budget() {
        let cause = "The disruption budget web needs 2 healthy pods and has 2 currently";
        let status = serde_json::from_value(json!({
            "code": 429,
            "message": "Cannot evict pod as it would violate the pod's disruption budget.",
            "details": {"causes": [{"reason": "DisruptionBudget", "message": cause}]},
        }))
        .unwrap();

        let refusal = Refusal::from_status(&status).unwrap();
        assert_eq!(refusal.by, Refuser::Budget);
        assert_eq!(refusal.reason, cause);
    }

    #[test]
    fn a_pod_under_two_budgets_is_refused() {
        let message = "This pod has more than one PodDisruptionBudget, which the eviction \
                       subresource does not support.";

        assert_eq!(refuser(500, message), Some(Refuser::SeveralBudgets));
    }

    #[test]
    fn a_webhooks_denial_is_final_unless_it_asks_for_another_try() {
        let message = "admission webhook \"guard.example.com\" denied the request: not now";

        for code in [400, 403, 409, 500] {
            assert_eq!(refuser(code, message), Some(Refuser::Admission));
        }
        assert_eq!(refuser(429, message), Some(Refuser::AdmissionForNow));
    }

    #[test]
    fn a_terminating_namespace_is_a_refusal_and_a_missing_permission_is_an_error() {
        let terminating = "pods \"web-0\" is forbidden: unable to create new content in \
                           namespace shop because it is being terminated";
        let unauthorized = "pods \"web-0\" is forbidden: User \"ann\" cannot create resource \
                            \"pods/eviction\" in API group \"\" in the namespace \"shop\"";

        assert_eq!(
            refuser(403, terminating),
            Some(Refuser::TerminatingNamespace)
        );
        assert_eq!(refuser(403, unauthorized), None);
    }
}
