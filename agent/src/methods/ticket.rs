//! Gives out a join token, at the last moment.

use jiff::Timestamp;
use muster_messages::failure::Failure;
use muster_messages::host::Machine;
use muster_messages::task::{Attempt, JoinOrder};
use muster_messages::ticket::{Entrance, Secret, Ticket};
use secrecy::{ExposeSecret, SecretString};

use super::{bootstrap_token, endpoint};
use crate::roles::cluster::{ClusterContext, cluster_failure};

/// `None` if the task has ended meanwhile.
pub(crate) async fn ticket(
    cluster: &ClusterContext,
    attempt: &Attempt,
    order: &JoinOrder,
    machine: &Machine,
) -> Option<Result<Ticket, Failure>> {
    let issued = issue(cluster, attempt, order, machine).await;
    // The watch of a task that has ended tidied up before there was anything to delete.
    if !matches!(issued, Ok((Entrance::Keadm(_), _))) && cluster.grant(attempt).await.is_none() {
        let _ = bootstrap_token::delete(&cluster.api, attempt).await;
        return None;
    }
    Some(issued.map(|(entrance, token)| Ticket {
        entrance,
        token: token.map(|token| Secret::new(token.expose_secret())),
    }))
}

async fn issue(
    cluster: &ClusterContext,
    attempt: &Attempt,
    order: &JoinOrder,
    machine: &Machine,
) -> Result<(Entrance, Option<SecretString>), Failure> {
    let read_node = async {
        cluster
            .api
            .node(&machine.name)
            .await
            .map_err(cluster_failure)
    };
    let (found, node) = futures::try_join!(
        endpoint::find(&cluster.api, &order.settings, machine.method),
        read_node
    )?;
    let token = match found.edge {
        _ if node.is_some() => None,
        Some((_, token)) => {
            endpoint::check_expiry(
                &token,
                order.settings.kubeedge_namespace(),
                Timestamp::now(),
            )?;
            Some(token.text)
        }
        None => Some(
            bootstrap_token::mint(&cluster.api, attempt)
                .await
                .map_err(cluster_failure)?,
        ),
    };
    Ok((found.entrance, token))
}
