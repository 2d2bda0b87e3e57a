//! Issues the ticket for one join: the endpoint and a token, just before the join command runs.

use muster_messages::cluster_op::Ticket;
use muster_messages::failure::Failure;
use muster_messages::host::Machine;
use muster_messages::sealed::Secret;
use muster_messages::task::{Attempt, JoinOrder};
use secrecy::ExposeSecret;

use super::bootstrap_token;
use super::cluster::{Discovery, TokenSource};
use crate::roles::cluster::{ClusterContext, cluster_failure};

/// Issues a ticket for the machine that an attempt has reserved a Node name for.
///
/// Returns `None` if the attempt has ended meanwhile.
pub(crate) async fn ticket(
    cluster: &ClusterContext,
    attempt: &Attempt,
    order: &JoinOrder,
    machine: &Machine,
) -> Option<Result<Ticket, Failure>> {
    let ticket = issue(cluster, attempt, order, machine).await;

    // If the attempt has just ended, its watch deleted the tokens before this one existed. A failed
    // request may have created one too.
    if machine.method.mints_token() && cluster.grant(attempt).await.is_none() {
        // If this fails, the token expires by itself.
        let _ = bootstrap_token::delete(&cluster.api, attempt).await;
        return None;
    }
    Some(ticket)
}

/// Returns the cluster's CAs in PEM, if a job's join command needs more than their hashes.
pub(crate) async fn cluster_ca(
    cluster: &ClusterContext,
    order: &JoinOrder,
) -> Result<Option<String>, Failure> {
    let Some(method) = order.settings.chosen_method() else {
        return Ok(None);
    };
    let discovery = Discovery::read(&cluster.api, &order.settings, method).await?;
    Ok(discovery.cluster_ca())
}

async fn issue(
    cluster: &ClusterContext,
    attempt: &Attempt,
    order: &JoinOrder,
    machine: &Machine,
) -> Result<Ticket, Failure> {
    let api = &cluster.api;
    let (discovery, node) = futures::try_join!(
        Discovery::read(api, &order.settings, machine.method),
        async { api.node(&machine.name).await.map_err(cluster_failure) },
    )?;

    let mut ticket = Ticket {
        entrance: discovery.endpoint(),
        token: None,
    };
    // With a token, the host would take over the Node that has its name.
    if node.is_some() {
        return Ok(ticket);
    }

    let token = match discovery.token_source()? {
        TokenSource::Shared { token, .. } => token,
        TokenSource::Bootstrap => bootstrap_token::mint(api, attempt)
            .await
            .map_err(cluster_failure)?,
    };
    ticket.token = Some(Secret::new(token.expose_secret()));
    Ok(ticket)
}
