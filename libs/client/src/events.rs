//! Reads and follows a job's events.

use std::collections::{BTreeSet, HashSet};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_bus::During;
use muster_messages::api::{EventPage, RequestKind, TargetRequest};
use muster_messages::event::{Event, Progress};
use muster_messages::failure::Code;
use muster_messages::subject;
use muster_messages::value::{ClusterName, JobId, Period};
use serde_json::Value;

use crate::client::{Client, decode_reply};
use crate::decoded::Decoded;
use crate::error::{Error, Result};
use crate::jobs::target_request;

/// How long one `watch` request waits for the next event.
const WATCH_WAIT: Period = Period::seconds(10);

type EventStream = BoxStream<'static, Result<Decoded<Vec<Event>>>>;

impl Client {
    /// Returns a job's events so far, each once.
    pub async fn events(&self, job: &JobId) -> Result<Decoded<Vec<Event>>> {
        self.all_event_pages(job, None).await
    }

    /// Returns the events of the job itself, and then those of each of `targets`.
    ///
    /// A coordinator of the first release can't select any, so then all are returned.
    pub async fn events_of(
        &self,
        job: &JobId,
        targets: &BTreeSet<&str>,
    ) -> Result<Decoded<Vec<Event>>> {
        let mut events = Decoded::default();
        for &target in [TargetRequest::JOB_ITSELF].iter().chain(targets) {
            match self.all_event_pages(job, Some(target)).await {
                Err(Error::Refused(refusal)) if refusal.code == Code::REQUEST_INVALID => {
                    return self.events(job).await;
                }
                found => events.append(found?),
            }
        }
        Ok(events)
    }

    /// Returns whether [`Client::follow_events`] would find any event of a job now.
    pub async fn has_events(&self, cluster: &ClusterName, job: &JobId) -> Result<bool> {
        if self.may_use_jetstream() {
            return Ok(self.bus().has_events(cluster, job).await?);
        }
        let (_, page) = self.event_page(job, None, 0, None).await?;
        Ok(page.next > 0)
    }

    async fn all_event_pages(
        &self,
        job: &JobId,
        target: Option<&str>,
    ) -> Result<Decoded<Vec<Event>>> {
        let mut events = Decoded::default();
        let mut from = 0;
        loop {
            let (batch, page) = self.event_page(job, None, from, target).await?;
            events.append(batch);

            // A page with no events may still be followed by others, for a user with a scope.
            if page.ended || page.next == from {
                break;
            }
            from = page.next;
        }

        let mut seen = HashSet::new();
        events.value.retain(|event| seen.insert(event.id.clone()));
        Ok(events)
    }

    /// Replays a job's events from the first, and then follows them, in batches.
    ///
    /// The stream does not end with the job. An event may come twice, with the same id. A skipped
    /// event may have been the job's last, which only [`Client::job_info`] can then tell.
    pub async fn follow_events(&self, cluster: &ClusterName, job: &JobId) -> Result<EventStream> {
        if !self.may_use_jetstream() {
            return Ok(self.poll_events(job));
        }

        let payloads = self.bus().follow_event_payloads(cluster, job).await?;
        let batches = payloads.map_ok(|payload| {
            let event = serde_json::from_slice(&payload).unwrap_or(Value::Null);
            Decoded::from_items(&[event])
        });
        Ok(batches.err_into().boxed())
    }

    /// Follows the progress of a job's uploads to hosts. Earlier progress is not replayed.
    ///
    /// A user with a scope gets none, since its subject does not say which site it is from.
    pub async fn follow_uploads(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<BoxStream<'static, Progress>> {
        if self.has_limited_scope() {
            return Ok(stream::empty().boxed());
        }

        let subject = subject::progress(cluster, job);
        let subscription = self.bus().client().subscribe(subject).await;

        let uploads = subscription
            .during("follow uploads")?
            .filter_map(|message| async move { serde_json::from_slice(&message.payload).ok() });
        Ok(uploads.boxed())
    }

    /// Follows a job's events with `watch` requests.
    fn poll_events(&self, job: &JobId) -> EventStream {
        let start = (self.clone(), job.clone(), 0);
        let batches = stream::try_unfold(start, |(client, job, from)| async move {
            let (batch, page) = client
                .event_page(&job, Some(WATCH_WAIT), from, None)
                .await?;
            Ok(Some((batch, (client, job, page.next))))
        });
        batches.boxed()
    }

    /// Returns the events at and after `from`, and what else the reply says.
    async fn event_page(
        &self,
        job: &JobId,
        wait: Option<Period>,
        from: u64,
        target: Option<&str>,
    ) -> Result<(Decoded<Vec<Event>>, EventPage)> {
        let request = target_request(RequestKind::Watch, job, wait, from, target);
        let mut reply = self.call(request).await?;

        let events = Decoded::take_from(&mut reply, "events");
        Ok((events, decode_reply(RequestKind::Watch, &reply)?))
    }
}
