//! The role that each request needs, and whether it is audited.

use muster_messages::access::UserRole;
use muster_messages::api::RequestKind;

/// What holds for every request of one name. Its handler may ask for more.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub(super) role: UserRole,
    pub(super) audit: Audit,
}

/// Which requests of one name the audit log gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audit {
    /// Only those that are refused, since the others change nothing.
    Refusals,
    /// All. A verified user's request fails if its entry can't be stored.
    Required,
    /// All, but none fails for lack of an entry. Stopping a job must always be possible.
    IfPossible,
}

/// Returns the rule for a request. Nobody may send a request that has none.
pub(super) fn of(kind: RequestKind) -> Option<Rule> {
    use RequestKind as Kind;
    use UserRole::{Admin, Operator, Viewer};

    let (role, audit) = match kind {
        Kind::Jobs | Kind::Status | Kind::Watch | Kind::Settings | Kind::Download => {
            (Viewer, Audit::Refusals)
        }
        Kind::Sealkey => (Viewer, Audit::Refusals),
        Kind::Agents | Kind::Keys | Kind::Sites | Kind::Refused | Kind::Audit => {
            (Viewer, Audit::Refusals)
        }
        Kind::Hosts | Kind::Pins | Kind::Pinned | Kind::Replacement => (Viewer, Audit::Refusals),
        Kind::Nodes | Kind::Fleet | Kind::Clusters | Kind::Csrs | Kind::Doctor | Kind::Health => {
            (Viewer, Audit::Refusals)
        }

        // These are parts of running a job, whose own entry stands for them.
        Kind::Sources | Kind::Upload | Kind::Userdata => (Operator, Audit::Refusals),
        Kind::Pause | Kind::Cancel => (Operator, Audit::IfPossible),
        Kind::Submit | Kind::Resume | Kind::Retry => (Operator, Audit::Required),
        Kind::Pin | Kind::Unpin | Kind::Replacing | Kind::Replaced | Kind::Site => {
            (Operator, Audit::Required)
        }

        Kind::Output => (Admin, Audit::Refusals),
        Kind::Register | Kind::Session => (Admin, Audit::Required),
        _ => return None,
    };
    Some(Rule { role, audit })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_has_a_rule() {
        for &kind in RequestKind::ALL {
            assert!(of(kind).is_some(), "add a rule for the request {kind}");
        }
    }

    #[test]
    fn a_viewer_may_send_whatever_a_subscriber_may_and_nothing_that_is_audited() {
        for &kind in RequestKind::ALL {
            let rule = of(kind).unwrap();
            let is_for_viewers = rule.role == UserRole::Viewer;

            assert!(is_for_viewers || !kind.is_read_only(), "{kind}");
            assert!(!is_for_viewers || rule.audit == Audit::Refusals, "{kind}");
        }
    }
}
