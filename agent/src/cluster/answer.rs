//! Answers a site, if the coordinator vouches for its claim. Only the claim's holder can read the answer.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Message;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_bus::{During, Error, KeyError};
use muster_cluster::csr::State;
use muster_cluster::mirror::View;
use muster_cluster::nodes::NodeSummary;
use muster_messages::call::{Grant, Say};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{Attempt, Examination, Question, ReadyNode, Work};
use muster_messages::ticket::{Ask, Lookup, Secret, Want};
use muster_messages::value::NodeName;
use muster_messages::{subject, wire};
use secrecy::ExposeSecret;
use serde::Serialize;

use super::{ClusterRole, Estate, failure, node_state};
use crate::claim::unsupported;

const VOUCH_LIMIT: Duration = Duration::from_secs(10);

pub(super) async fn serve(estate: &Arc<Estate>) -> Result<(), Error> {
    let (role, shared) = (&estate.own, &estate.own.shared);
    let subscribe = |subject| {
        shared
            .bus
            .client()
            .queue_subscribe(subject, "agents".to_owned())
    };
    let asks = subscribe(subject::all_tickets(&shared.lane, &role.name))
        .await
        .during("listen for sites")?;
    let examinations = subscribe(subject::examinations(&shared.lane, &role.name))
        .await
        .during("listen for coordinators")?;
    let (mut messages, estate, role) = (
        futures::stream::select(asks, examinations),
        estate.clone(),
        role.clone(),
    );
    shared.duties.spawn(async move {
        while let Some(Some(message)) = role
            .shared
            .stopping
            .run_until_cancelled(messages.next())
            .await
        {
            role.shared.tasks.spawn(estate.clone().respond(message));
        }
    });
    Ok(())
}

impl Estate {
    async fn respond(self: Arc<Self>, message: Message) {
        let (own, bus) = (&self.own, &self.own.shared.bus);
        if *message.subject == subject::examinations(&own.shared.lane, &own.name) {
            if let Err(refusal) = self.reply_to_coordinator(&message).await {
                bus.reply(&message, &Err::<(), _>(refusal)).await;
            }
        } else if let Some(ask) = Ask::read(&message.payload) {
            bus.reply(&message, &self.answer(&message.subject, ask).await)
                .await;
        }
    }

    async fn reply_to_coordinator(&self, message: &Message) -> Result<(), Failure> {
        let Examination {
            managed, question, ..
        } = self.own.question_in(&message.payload)?;
        let (bus, role) = (&self.own.shared.bus, self.current(managed.as_ref()));
        match question {
            Question::Checks(settings, hosts) => {
                bus.reply(message, &ok(role.await?.examine(&settings, hosts).await))
                    .await
            }
            Question::PendingCsrs(from) => {
                bus.reply(message, &role.await?.pending_csrs(from).await)
                    .await
            }
            Question::Nodes(request) => bus.reply(message, &role.await?.list(&request).await).await,
            Question::Identity => {
                bus.reply(message, &ok(role.await?.cluster.uid().to_owned()))
                    .await
            }
            Question::Ready(names) => bus.reply(message, &role.await?.ready(names).await).await,
            Question::Clusters => bus.reply(message, &ok(self.own.clusters().await)).await,
            Question::Whereabouts(nodes) => {
                bus.reply(
                    message,
                    &self.own.whereabouts(managed.as_ref(), nodes).await,
                )
                .await
            }
        }
        Ok(())
    }

    /// The sealed answer; `None` for an attempt with no live claim, or another site's.
    async fn answer(&self, asked_on: &str, Ask { attempt, want }: Ask) -> Option<String> {
        let is_its =
            |grant: &Grant| subject::tickets(&self.own.name, &grant.task.queue) == asked_on;
        let grant = self.own.grant(&attempt).await.filter(is_its)?;
        match self.serving(&grant.task).await {
            Ok(role) => role.answer(grant, want).await,
            Err(refusal) => seal::<()>(&grant, Err(refusal)),
        }
    }
}

fn ok<T>(answer: T) -> Result<T, Failure> {
    Ok(answer)
}

impl ClusterRole {
    fn question_in(&self, payload: &[u8]) -> Result<Examination, Failure> {
        let signed = wire::decode::<Vec<u8>>(payload).unwrap_or_default();
        let (cause, fix) = match self.shared.coordinator.verify::<Examination>(&signed) {
            Ok(asked) if asked.cluster == self.name && asked.expires > Timestamp::now() => {
                return Ok(asked);
            }
            Ok(_) => (
                "takes the request for expired",
                "check its clock and the coordinator's",
            ),
            Err(KeyError::Decode(_)) => ("does not know that question", "upgrade it"),
            Err(_) => (
                "does not trust this coordinator's key",
                "give it the right --coordinator-key",
            ),
        };
        Err(Failure::new(
            Code::AGENT_OFFLINE,
            format!("the agent {} {cause}", self.shared.name),
            fix,
        ))
    }

    async fn answer(&self, grant: Grant, want: Want) -> Option<String> {
        let (task, depot) = (&grant.task, &self.shared.depot);
        let is_for_depot = matches!(want, Want::Listing(_) | Want::Piece(..));
        if !is_for_depot && let Err(outage) = self.mirror.until_server_is_up().await {
            return seal::<()>(&grant, Err(failure(outage)));
        }
        match (want, &task.work) {
            (Want::Survey(method), Work::Join(_) | Work::Leave(_)) => {
                seal(&grant, self.survey_for(task, method).await)
            }
            (Want::Lookup { name, machine_id }, Work::Join(_)) => {
                seal(&grant, self.look_up(&name, &machine_id).await)
            }
            (Want::Ticket, Work::Join(order)) => seal(
                &grant,
                self.ticket(&task.attempt, order, grant.joining.as_ref()?)
                    .await?,
            ),
            (Want::Listing(software), Work::Join(order)) => seal(
                &grant,
                depot
                    .listing(order.settings.keadm.from.as_deref(), &software)
                    .await,
            ),
            (Want::Piece(software, sha256, offset), Work::Join(order)) => seal(
                &grant,
                depot
                    .piece(
                        order.settings.keadm.from.as_deref(),
                        &software,
                        &sha256,
                        offset,
                    )
                    .await,
            ),
            (Want::AssistedToken, Work::Probe { .. }) => seal(&grant, self.assisted_token().await),
            (Want::Leaver, Work::Leave(order)) => seal(&grant, self.leaver(order).await),
            (Want::Drain(uid), Work::Leave(order)) => seal(
                &grant,
                self.drain(&order.member.name, &uid, task.dry_run).await,
            ),
            (Want::Removal(uid), Work::Leave(order)) if !task.dry_run => {
                seal(&grant, self.remove(&order.member.name, &uid).await)
            }
            _ => seal::<()>(&grant, Err(unsupported())),
        }
    }

    pub(super) async fn grant(&self, attempt: &Attempt) -> Option<Grant> {
        let answer = tokio::time::timeout(VOUCH_LIMIT, self.line(attempt.clone()).say(Say::Vouch))
            .await
            .ok()?;
        let verified = self.shared.coordinator.verify::<Grant>(&answer.grant?);
        let grant = verified
            .inspect_err(|error| tracing::warn!("refused a ticket: {error}"))
            .ok()?;
        let task = &grant.task;
        (task.attempt == *attempt && task.cluster == self.name && task.expires > Timestamp::now())
            .then_some(grant)
    }

    async fn look_up(&self, name: &str, machine_id: &str) -> Result<Lookup, Failure> {
        let is_twin = |other: &&NodeSummary| {
            !machine_id.is_empty() && other.machine_id == machine_id && other.name != name
        };
        // This also keeps a join that could not be watched from starting.
        let twin = self
            .mirror
            .read(|view| view.nodes().find(is_twin).map(|twin| twin.name.clone()))
            .await
            .map_err(failure)?;
        Ok(Lookup {
            node: self
                .cluster
                .node(name)
                .await
                .map_err(failure)?
                .map(node_state),
            twin,
        })
    }

    /// A copy can go stale unnoticed, so each Node is read from the API server.
    async fn ready(&self, names: Vec<NodeName>) -> Result<Vec<ReadyNode>, Failure> {
        let read = |name: NodeName| async move { self.cluster.node(&name).await };
        let nodes: Vec<_> = stream::iter(names)
            .map(read)
            .buffered(32)
            .try_collect()
            .await
            .map_err(failure)?;
        let ready: Vec<_> = nodes
            .into_iter()
            .flatten()
            .filter(|node| node.not_ready.is_none())
            .collect();
        let describe = |view: &View<'_>, node: &NodeSummary| ReadyNode {
            awaits_certificate: view.csr_refusal().is_some()
                || view
                    .like(&node.name)
                    .1
                    .iter()
                    .any(|request| request.state != State::Issued),
            addresses: node.addresses.clone(),
            node: node_state(node.clone()),
        };
        self.mirror
            .read(|view| ready.iter().map(|node| describe(view, node)).collect())
            .await
            .map_err(failure)
    }

    async fn assisted_token(&self) -> Result<Option<Secret>, Failure> {
        let token = self.cluster.secret_text(
            "openshift-config",
            "agent-auth-token",
            &["watcherAuthToken", "agentAuthToken"],
        );
        Ok(token
            .await
            .map_err(failure)?
            .map(|token| Secret::new(token.expose_secret().trim())))
    }
}

fn seal<T: Serialize>(grant: &Grant, answer: Result<T, Failure>) -> Option<String> {
    muster_bus::seal(&grant.holder, &answer).ok()
}
