//! Answers agents' calls about their tasks, on `muster.v1.calls.ROLE.NAME`.
//!
//! This module receives the calls, and [`context`] passes each one to the module that answers it.
//! A call that can't be answered now gets no reply, and its agent calls again.

mod claim;
mod context;
mod lease;
mod limits;
mod long_poll;
mod permit;
mod relocate;
mod report;
mod sessions;
mod transfer;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Message, Subscriber};
use futures::StreamExt;
use muster_bus::{Bus, During};
use muster_messages::call::{Call, ShortHeartbeatQuery};
use muster_messages::failure::describe;
use muster_messages::relay::SessionReport;
use muster_messages::site_stats::StatsCall;
use muster_messages::{subject, wire};

pub(crate) use self::context::CallHandler;
use self::limits::{CallLimits, SESSION_REPORT_HOLD};
use crate::agents::QUEUE_GROUP;
use crate::audit::AuditLog;
use crate::lifetime::Lifetime;
use crate::site_stats::SiteStats;
use crate::store::{RefusalIntake, Refusals};

/// How long a coordinator that is stopping goes on answering the calls that were routed to it.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts to answer calls.
pub(crate) async fn serve(
    bus: &Bus,
    handler: CallHandler,
    refusals: Refusals,
    site_stats: Arc<SiteStats>,
    audit: AuditLog,
    lifetime: &Lifetime,
) -> Result<(), muster_bus::Error> {
    let messages = bus
        .client()
        .queue_subscribe(subject::CALLS, QUEUE_GROUP.to_owned())
        .await
        .during("subscribe to calls from agents")?;

    let server = Server {
        bus: bus.clone(),
        handler: Arc::new(handler),
        limits: CallLimits::default(),
        site_stats,
        audit,
        refusals: refusals.start_intake(lifetime),
        lifetime: lifetime.clone(),
    };
    lifetime.spawn_to_completion(server.run(messages));
    Ok(())
}

struct Server {
    bus: Bus,
    handler: Arc<CallHandler>,
    limits: CallLimits,
    site_stats: Arc<SiteStats>,
    audit: AuditLog,
    refusals: RefusalIntake,
    lifetime: Lifetime,
}

impl Server {
    async fn run(self, mut messages: Subscriber) {
        while let Some(Some(message)) = self.lifetime.until_stopped(messages.next()).await {
            if let Some(response) = self.receive(message) {
                self.lifetime.spawn_to_completion(response);
            }
        }

        // Another coordinator may go on, so the calls that were already routed here are not left
        // to time out.
        let _ = messages.drain().await;
        let remaining = messages
            .filter_map(|message| ready(self.receive(message)))
            .for_each_concurrent(None, |response| response);
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, remaining).await;
    }

    /// Takes in a message. If it is a call that is admitted, returns the future that replies to it.
    fn receive(&self, message: Message) -> Option<impl Future<Output = ()> + Send + use<>> {
        let call = self.decode(&message)?;
        let Some(permit) = self
            .limits
            .admit(&message.subject, &call, message.payload.len())
        else {
            tracing::debug!("too many calls on {}; dropping one", message.subject);
            return None;
        };
        let bus = self.bus.clone();
        let handler = self.handler.clone();

        Some(async move {
            match handler.answer(&message.subject, call, permit).await {
                Ok(Some(answer)) => bus.reply(&message, &answer).await,
                Ok(None) => {}
                Err(error) => tracing::warn!("{}", describe(&error)),
            }
        })
    }

    /// Decodes a call.
    ///
    /// Agents send their other messages on the same subjects. Refusals are queued here,
    /// before anything is spawned, to keep their order.
    fn decode(&self, message: &Message) -> Option<Call> {
        let error = match Call::read(&message.payload) {
            Ok(call) => return Some(call),
            Err(error) => error,
        };
        if let Ok(call) = wire::decode(&message.payload) {
            self.answer_stats(message.clone(), call);
            return None;
        }
        if let Ok(report) = wire::decode(&message.payload) {
            self.audit_session(message.clone(), &report);
            return None;
        }
        if wire::decode::<ShortHeartbeatQuery>(&message.payload).is_ok() {
            self.confirm(message.clone());
            return None;
        }
        match wire::decode(&message.payload) {
            Ok(refusal) => self.refusals.add(&message.subject, refusal),
            Err(_) => tracing::warn!(%error, "ignoring a call on {}", message.subject),
        }
        None
    }

    /// Stores the end of a session in the background, and then replies. Without a reply, the agent
    /// reports it again.
    fn audit_session(&self, message: Message, report: &SessionReport) {
        let bytes = message.payload.len();
        let Some(permit) = self.limits.admit_session_report(&message.subject, bytes) else {
            return;
        };
        let own_key = self.handler.signer.verifier();
        let entry = sessions::entry_for(report, &message.subject, &own_key);
        let bus = self.bus.clone();
        let audit = self.audit.clone();

        self.lifetime.spawn(async move {
            if sessions::store(&audit, entry).await {
                bus.reply(&message, &()).await;
            }
            tokio::time::sleep(SESSION_REPORT_HOLD).await;
            drop(permit);
        });
    }

    /// Gives an empty answer in the background.
    fn confirm(&self, message: Message) {
        let bus = self.bus.clone();
        self.lifetime
            .spawn(async move { bus.reply(&message, &()).await });
    }

    /// Replies in the background. A coordinator that is stopping drops the call, and its readings.
    fn answer_stats(&self, message: Message, call: StatsCall) {
        let bytes = message.payload.len();
        let Some(permit) = self.limits.admit_stats(&message.subject, bytes) else {
            return;
        };
        let bus = self.bus.clone();
        let site_stats = self.site_stats.clone();

        self.lifetime.spawn(async move {
            let answer = site_stats.answer(&message.subject, &call).await;
            bus.reply(&message, &answer).await;
            drop(permit);
        });
    }
}
