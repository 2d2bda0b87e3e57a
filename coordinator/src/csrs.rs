//! CSRs outside any one task: the list of pending ones, and the renewals of hosts that have joined.

use std::collections::HashMap;
use std::sync::Arc;

use async_nats::Message;
use futures::StreamExt;
use jiff::Timestamp;
use muster_bus::{During, Error};
use muster_messages::api::{ApiError, CsrsRequest, Page};
use muster_messages::event::{Body, CsrEvent, Event};
use muster_messages::failure::describe;
use muster_messages::host::HostRecord;
use muster_messages::stage::Csr;
use muster_messages::task::{Lane, Question};
use muster_messages::value::Period;
use muster_messages::watch::{Mandate, RenewalCall};
use muster_messages::{subject, wire};

use crate::Shared;

const MANDATE_LIFE: Period = Period::minutes(1);

/// The cluster's agent knows what the host records allow. The running jobs know the rest.
pub(crate) async fn pending(
    shared: &Shared,
    lane: &Lane,
    request: CsrsRequest,
) -> Result<Page<Csr>, ApiError> {
    let mut page: Page<Csr> = shared
        .ask(
            lane,
            &request.cluster,
            request.managed.as_ref(),
            Question::PendingCsrs(request.from),
        )
        .await?;
    let jobs = shared
        .jobs
        .running()
        .into_iter()
        .filter(|view| view.record().job.cluster() == request.cluster);
    let tasks = jobs
        .flat_map(|view| view.tasks())
        .filter(|task| !task.status.state.has_ended());
    let seen = tasks
        .filter_map(|task| task.trail.sighting.as_ref()?.csrs.clone())
        .flatten();
    let mut held: HashMap<_, _> = seen
        .filter(|csr| csr.rule.is_some())
        .map(|csr| ((csr.name.clone(), csr.created), csr))
        .collect();
    for csr in &mut page.items {
        if let Some(judged) = held.remove(&(csr.name.clone(), csr.created)) {
            *csr = judged;
        }
    }
    Ok(page)
}

pub(crate) async fn serve_renewals(shared: &Arc<Shared>) -> Result<(), Error> {
    let subscription = shared
        .bus
        .client()
        .queue_subscribe(subject::RENEWALS, "coordinators".to_owned());
    let (messages, this) = (
        subscription.await.during("listen for renewals")?,
        shared.clone(),
    );
    shared.spawn(async move {
        let this = &this;
        let respond = |message| async move {
            match answer(this, &message).await {
                Ok(signed) => this.bus.reply(&message, &signed).await,
                Err(error) => tracing::warn!("{}", describe(&error)),
            }
        };
        messages.for_each_concurrent(64, respond).await;
    });
    Ok(())
}

async fn answer(shared: &Shared, message: &Message) -> Result<Option<Vec<u8>>, Error> {
    match wire::decode(&message.payload).during("read a call about a renewal")? {
        RenewalCall::Mandate { cluster_uid, name } => {
            let record = shared.host_in(&cluster_uid, &name).await?;
            Ok(record
                .as_ref()
                .and_then(mandate)
                .map(|mandate| shared.signer.sign(&mandate)))
        }
        // NATS permissions go by subject, so an agent speaks only for the cluster in the subject.
        RenewalCall::Verdict(cluster, csr) if *message.subject == subject::renewals(&cluster) => {
            let event = Event::new(
                Timestamp::now(),
                Body::CsrJudged(CsrEvent { cluster, csr: *csr }),
            );
            shared.bus.publish_event(&event).await.map(|()| None)
        }
        RenewalCall::Verdict(..) => Ok(None),
    }
}

/// A record that awaits a new machine vouches for none.
fn mandate(record: &HostRecord) -> Option<Mandate> {
    let joined = record
        .joined
        .as_ref()
        .filter(|_| record.approves_csrs && !record.machine.machine_id.is_empty())?;
    let hosts = record.machine.certifiable(&record.route.address);
    Some(Mandate {
        node_uid: joined.node_uid.clone(),
        hosts,
        expires: MANDATE_LIFE.after(Timestamp::now()),
    })
}
