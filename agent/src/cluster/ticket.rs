//! Gives out a join token, at the last moment.

use jiff::Timestamp;
use muster_messages::failure::Failure;
use muster_messages::host::Machine;
use muster_messages::task::{Attempt, JoinOrder};
use muster_messages::ticket::{Entrance, Secret, Ticket};
use muster_messages::value::Period;
use secrecy::{ExposeSecret, SecretString};

use super::{ClusterRole, entrance, failure};

/// The backstop for a token that nobody is left to delete. It is as long as a join command may run.
const TOKEN_LIFE: Period = Period::minutes(15);

impl ClusterRole {
    /// `None` if the task has ended meanwhile.
    pub(super) async fn ticket(
        &self,
        attempt: &Attempt,
        order: &JoinOrder,
        machine: &Machine,
    ) -> Option<Result<Ticket, Failure>> {
        let issued = self.issue(attempt, order, machine).await;
        // The watch of a task that has ended tidied up before there was anything to delete.
        if !matches!(issued, Ok((Entrance::Keadm(_), _))) && self.grant(attempt).await.is_none() {
            let _ = self.cluster.delete_token(&attempt.to_string()).await;
            return None;
        }
        Some(issued.map(|(entrance, token)| Ticket {
            entrance,
            token: token.map(|token| Secret::new(token.expose_secret())),
        }))
    }

    async fn issue(
        &self,
        attempt: &Attempt,
        order: &JoinOrder,
        machine: &Machine,
    ) -> Result<(Entrance, Option<SecretString>), Failure> {
        let read_node = async { self.cluster.node(&machine.name).await.map_err(failure) };
        let (found, node) = futures::try_join!(
            entrance::find(&self.cluster, &order.settings, machine.method),
            read_node
        )?;
        let token = match found.edge {
            _ if node.is_some() => None,
            Some((_, token)) => {
                entrance::check_expiry(
                    &token,
                    order.settings.kubeedge_namespace(),
                    Timestamp::now(),
                )?;
                Some(token.text)
            }
            None => Some(
                self.cluster
                    .mint_token(&attempt.to_string(), TOKEN_LIFE.after(Timestamp::now()))
                    .await
                    .map_err(failure)?,
            ),
        };
        Ok((found.entrance, token))
    }
}
