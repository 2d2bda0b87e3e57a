//! Describes a CSR for users.

use muster_cluster::csr::{CLIENT_SIGNER, Request, SERVING_SIGNER, State};
use muster_messages::stage::{Csr, CsrState};

use super::rules::{Violation, purpose};
use crate::runtime::one_line;

const MAX_FIELD_CHARS: usize = 300;

/// Returns a request as users see it, with the rule that it breaks if there is one.
pub(crate) fn describe_csr(request: &Request, violation: Option<&Violation>) -> Csr {
    let (state, clusters_reason) = match &request.state {
        State::Pending => (CsrState::Pending, None),
        State::Approved => (CsrState::Approved, None),
        State::Issued => (CsrState::Issued, None),
        State::Denied(reason) => (CsrState::Denied, Some(reason)),
        State::Failed(reason) => (CsrState::Failed, Some(reason)),
    };
    let reason = violation
        .map(|violation| &violation.reason)
        .or(clusters_reason);
    let signer = if request.is_serving {
        SERVING_SIGNER
    } else {
        CLIENT_SIGNER
    };

    Csr {
        name: sanitize(&request.name),
        node: request.node().map(sanitize),
        purpose: purpose(request),
        signer: signer.to_owned(),
        requester: sanitize(&request.requester),
        created: request.created,
        state,
        rule: violation.map(|violation| violation.rule.to_owned()),
        reason: reason.map(|reason| sanitize(reason)),
    }
}

/// Makes a field safe to show. Whoever made the request chose most of its text.
fn sanitize(text: &str) -> String {
    one_line(text, MAX_FIELD_CHARS)
}
