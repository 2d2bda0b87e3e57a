//! Answers cluster agents about the CSRs of hosts that have joined, which belong to no job.

use async_nats::Message;
use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{Bus, During, Signer};
use muster_messages::event::{Body, CsrEvent, Event};
use muster_messages::failure::describe;
use muster_messages::host::HostRecord;
use muster_messages::value::Period;
use muster_messages::watch::{Mandate, RenewalCall};
use muster_messages::{subject, wire};

use super::QUEUE_GROUP;
use crate::error::Error;
use crate::lifetime::Lifetime;
use crate::store::HostRecords;

const MANDATE_VALIDITY: Period = Period::minutes(1);
const CONCURRENT_CALLS: usize = 64;

/// Signs the mandates that let a cluster agent approve a Node's CSRs, and publishes its verdicts.
pub(crate) struct CsrRenewals {
    pub(crate) bus: Bus,
    pub(crate) signer: Signer,
    pub(crate) hosts: HostRecords,
}

impl CsrRenewals {
    /// Starts to answer calls.
    pub(crate) async fn serve(self, lifetime: &Lifetime) -> Result<(), muster_bus::Error> {
        let messages = self
            .bus
            .client()
            .queue_subscribe(subject::RENEWALS, QUEUE_GROUP.to_owned())
            .await
            .during("subscribe to CSR renewals")?;

        lifetime.spawn(async move {
            messages
                .for_each_concurrent(CONCURRENT_CALLS, |message| self.respond(message))
                .await;
        });
        Ok(())
    }

    async fn respond(&self, message: Message) {
        match self.answer(&message).await {
            Ok(mandate) => self.bus.reply(&message, &mandate).await,
            Err(error) => tracing::warn!("{}", describe(&error)),
        }
    }

    /// Handles one call. Returns a signed mandate if one was asked for and is granted.
    async fn answer(&self, message: &Message) -> Result<Option<Vec<u8>>, Error> {
        match wire::decode(&message.payload).during("decode a message about a CSR renewal")? {
            RenewalCall::Mandate { cluster_uid, name } => {
                let record = self.hosts.get(&cluster_uid, &name).await?;
                let mandate = record.as_ref().and_then(mandate);
                Ok(mandate.map(|mandate| self.signer.sign(&mandate)))
            }
            RenewalCall::Verdict(cluster, csr) => {
                // NATS permissions go by subject, so an agent speaks only for the cluster in it.
                if *message.subject == subject::renewals(&cluster) {
                    let body = Body::CsrJudged(CsrEvent { cluster, csr: *csr });
                    let event = Event::new(Timestamp::now(), body);
                    self.bus.publish_event(&event).await?;
                }
                Ok(None)
            }
        }
    }
}

/// Returns the mandate for a host that was joined with CSR approval.
///
/// A record that was pinned to a new key gives none until the new machine has joined.
fn mandate(record: &HostRecord) -> Option<Mandate> {
    if !record.approves_csrs || record.machine.machine_id.is_empty() {
        return None;
    }
    Some(Mandate {
        node_uid: record.joined.as_ref()?.node_uid.clone(),
        hosts: record.machine.certifiable(&record.route.address),
        expires: MANDATE_VALIDITY.after(Timestamp::now()),
    })
}
