//! Reads and follows a job's events.

use std::collections::HashSet;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_bus::During;
use muster_messages::api::{EventPage, RequestKind};
use muster_messages::event::{Event, Progress};
use muster_messages::subject;
use muster_messages::value::{ClusterName, JobId, Period};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::jobs::job_request;

/// How long one `watch` request waits for the next event.
const WATCH_WAIT: Period = Period::seconds(10);

impl Client {
    /// Returns a job's events so far, each once.
    pub async fn events(&self, job: &JobId) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut from = 0;
        loop {
            let page = self.event_page(job, None, from).await?;
            if page.events.is_empty() {
                break;
            }
            events.extend(page.events);
            from = page.next;
        }

        let mut seen = HashSet::new();
        events.retain(|event| seen.insert(event.id.clone()));
        Ok(events)
    }

    /// Replays a job's events from the first, and then follows them.
    ///
    /// The stream does not end with the job. An event may come twice, with the same id.
    pub async fn follow_events(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<BoxStream<'static, Result<Event>>> {
        // A subscriber may not create a JetStream consumer.
        if self.is_read_only() {
            return Ok(self.poll_events(job));
        }

        let events = self.bus().follow_events(cluster, job).await?;
        Ok(events.err_into().boxed())
    }

    /// Follows the progress of a job's uploads to hosts. Earlier progress is not replayed.
    pub async fn follow_uploads(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<BoxStream<'static, Progress>> {
        let subject = subject::progress(cluster, job);
        let subscription = self.bus().client().subscribe(subject).await;

        let uploads = subscription
            .during("follow uploads")?
            .filter_map(|message| async move { serde_json::from_slice(&message.payload).ok() });
        Ok(uploads.boxed())
    }

    /// Follows a job's events with `watch` requests.
    fn poll_events(&self, job: &JobId) -> BoxStream<'static, Result<Event>> {
        let start = (self.clone(), job.clone(), 0);
        let pages = stream::try_unfold(start, |(client, job, from)| async move {
            let page = client.event_page(&job, Some(WATCH_WAIT), from).await?;
            let events = stream::iter(page.events).map(Ok);
            Ok::<_, Error>(Some((events, (client, job, page.next))))
        });
        pages.try_flatten().boxed()
    }

    async fn event_page(&self, job: &JobId, wait: Option<Period>, from: u64) -> Result<EventPage> {
        self.call(job_request(RequestKind::Watch, job, wait, from))
            .await
    }
}
