//! Approving kubelets' CSRs. One that breaks a rule is left pending, and is never denied.

mod rules;

use muster_cluster::Error;
use muster_cluster::csr::{CLIENT_SIGNER, Request, SERVING_SIGNER, State};
use muster_cluster::survey::Permission;
use muster_messages::stage::{Csr, CsrState, Purpose};

pub(super) use rules::{Breach, Entitlement, Registration, readable};

use super::ClusterRole;

impl ClusterRole {
    /// For a request that has passed the rules. Returns whether this call approved it.
    pub(super) async fn approve(&self, request: &Request) -> Result<bool, Error> {
        // A first certificate for a Node that exists would take that Node over, so the copy is not trusted with this.
        if let Some(name) = request
            .node()
            .filter(|_| purpose(request) == Purpose::Client)
            && self.cluster.node(name).await?.is_some()
        {
            return Ok(false);
        }
        let approved = self.cluster.approve(request).await?;
        if approved {
            tracing::info!(csr = ?request.name, requester = ?request.requester, "approved");
        }
        Ok(approved)
    }
}

pub(super) fn permissions() -> Vec<Permission> {
    const REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";
    let reads = ["get", "list", "watch"].map(|verb| Permission::new(verb, REQUESTS));
    let signers = [CLIENT_SIGNER, SERVING_SIGNER]
        .map(|signer| Permission::new("approve", "signers.certificates.k8s.io").named(signer));
    reads
        .into_iter()
        .chain([Permission::new("update", &format!("{REQUESTS}/approval"))])
        .chain(signers)
        .collect()
}

fn purpose(request: &Request) -> Purpose {
    match (request.is_serving, request.requesting_node()) {
        (true, _) => Purpose::Serving,
        (false, Some(_)) => Purpose::Renewal,
        (false, None) => Purpose::Client,
    }
}

/// The request as users see it.
pub(super) fn describe(request: &Request, breach: Option<Breach>) -> Csr {
    let (state, refusal) = match &request.state {
        State::Pending => (CsrState::Pending, None),
        State::Approved => (CsrState::Approved, None),
        State::Issued => (CsrState::Issued, None),
        State::Denied(reason) => (CsrState::Denied, Some(reason.clone())),
        State::Failed(reason) => (CsrState::Failed, Some(reason.clone())),
    };
    // Whoever made the request chose most of its text.
    let short = |text: &str| {
        text.chars()
            .take(300)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect::<String>()
    };
    Csr {
        name: short(&request.name),
        node: request.node().map(short),
        purpose: purpose(request),
        signer: if request.is_serving {
            SERVING_SIGNER
        } else {
            CLIENT_SIGNER
        }
        .to_owned(),
        requester: short(&request.requester),
        created: request.created,
        state,
        rule: breach.as_ref().map(|breach| breach.rule.to_owned()),
        reason: breach
            .map(|breach| breach.reason)
            .or(refusal)
            .as_deref()
            .map(short),
    }
}
