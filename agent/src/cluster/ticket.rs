//! Answers a site, if the coordinator vouches for its claim. Only the claim's holder can read the answer.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{During, Error};
use muster_cluster::cloudcore::Token;
use muster_messages::call::{Grant, Say};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{Attempt, Work};
use muster_messages::ticket::{Ask, Briefing, Secret, Ticket, Want};
use muster_messages::value::{NodeName, Period};
use muster_messages::{subject, wire};
use secrecy::ExposeSecret;

use super::{ClusterRole, entrance, failure, node_state};

/// The backstop for a token that nobody is left to delete. It is as long as a join command may run.
const TOKEN_LIFE: Period = Period::minutes(15);
const VOUCH_LIMIT: Duration = Duration::from_secs(10);

pub(super) async fn serve(role: &Arc<ClusterRole>) -> Result<(), Error> {
    let shared = &role.shared;
    let subscription =
        shared.bus.client().queue_subscribe(subject::tickets(&shared.lane, &role.name), "agents".to_owned());
    let (mut messages, role) = (subscription.await.during("listen for sites")?, role.clone());
    shared.duties.spawn(async move {
        while let Some(Some(message)) = role.shared.stopping.run_until_cancelled(messages.next()).await {
            let this = role.clone();
            role.shared.tasks.spawn(async move {
                if let Ok(ask) = wire::decode(&message.payload) {
                    this.shared.bus.reply(&message, &this.answer(ask).await).await;
                }
            });
        }
    });
    Ok(())
}

impl ClusterRole {
    /// The sealed answer; `None` for an attempt with no live claim.
    async fn answer(&self, Ask { attempt, want }: Ask) -> Option<String> {
        let grant = self.grant(&attempt).await?;
        let sealed = match want {
            Want::Briefing(node) => {
                muster_bus::seal(&grant.holder, &self.brief(&grant, &node).await.map(|(briefing, _)| briefing))
            }
            Want::Ticket => muster_bus::seal(&grant.holder, &self.ticket(&grant, &grant.joining.as_ref()?.name).await?),
            _ => muster_bus::seal(&grant.holder, &Err::<(), _>(unsupported())),
        };
        sealed.ok()
    }

    async fn grant(&self, attempt: &Attempt) -> Option<Grant> {
        let answer = tokio::time::timeout(VOUCH_LIMIT, self.line(attempt.clone()).say(Say::Vouch)).await.ok()?;
        let verified = self.shared.coordinator.verify::<Grant>(&answer.grant?);
        let grant = verified.inspect_err(|error| tracing::warn!("refused a ticket: {error}")).ok()?;
        let task = &grant.task;
        (task.attempt == *attempt && task.cluster == self.name && task.expires > Timestamp::now()).then_some(grant)
    }

    async fn brief(&self, grant: &Grant, node: &NodeName) -> Result<(Briefing, Option<Token>), Failure> {
        self.check_pin(&grant.task)?;
        let Work::Join(order) = &grant.task.work else { return Err(unsupported()) };
        // A join that could not be watched must not start.
        self.nodes.synced().await.map_err(failure)?;
        let read_node = async { self.cluster.node(node).await.map_err(failure) };
        let ((entrance, token), node) = futures::try_join!(entrance::find(&self.cluster, &order.settings), read_node)?;
        Ok((Briefing { entrance, node: node.map(node_state) }, token))
    }

    async fn ticket(&self, grant: &Grant, node: &NodeName) -> Option<Result<Ticket, Failure>> {
        let (briefing, token) = match self.brief(grant, node).await {
            Ok((briefing, _)) if briefing.node.is_some() => return Some(Ok(Ticket { briefing, token: None })),
            Ok((briefing, Some(cloudcores))) => (briefing, Ok(cloudcores.text)),
            Ok((briefing, None)) => {
                let attempt = &grant.task.attempt;
                let minted = self.cluster.mint_token(&attempt.to_string(), TOKEN_LIFE.after(Timestamp::now())).await;
                // If the task ended meanwhile, its watch has tidied up before there was anything to delete.
                if self.grant(attempt).await.is_none() {
                    let _ = self.cluster.delete_token(&attempt.to_string()).await;
                    return None;
                }
                (briefing, minted.map_err(failure))
            }
            Err(refusal) => return Some(Err(refusal)),
        };
        Some(token.map(|token| Ticket { briefing, token: Some(Secret::new(token.expose_secret())) }))
    }
}

fn unsupported() -> Failure {
    Failure::new(Code::TASK_UNSUPPORTED, "the cluster's agent does not know this kind of task", "upgrade that agent")
}
