//! The JetStream stream that holds the audit log, as records in JSON.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::consumer::DeliverPolicy;
use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{Message, stream};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_bus::{Bus, During, Error, Storage};
use muster_messages::api::Page;
use muster_messages::api::audit::AuditEntry;
use muster_messages::subject::{AUDIT, AUDIT_STREAM};
use muster_messages::wire;
use tokio::time::timeout;

const DEFAULT_RETENTION: Duration = Duration::from_secs(365 * 24 * 3600);
/// How long JetStream has to answer. It is less than the five seconds that clients usually wait.
const OPEN_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How far the clock of NATS may be behind a coordinator's, without hiding entries from `since`.
const CLOCK_MARGIN: Duration = Duration::from_secs(3600);

/// The most targets in one record. With the longest names, a record still fits a page.
const TARGETS_PER_RECORD: usize = 1000;
const CONCURRENT_WRITES: usize = 8;
/// A page takes no further record once it has this many bytes.
const PAGE_BYTES: usize = 512 * 1024;
/// The most bytes that are searched for one page, so that a rare match does not time out.
const SEARCHED_BYTES: usize = 32 << 20;

/// Marks the records that a coordinator has written.
///
/// Whoever may use JetStream can have it send an answer to any subject, but with no such header.
const RECORD_HEADER: &str = "Muster-Audit";

#[derive(Clone)]
pub(super) struct AuditStream {
    pub(super) bus: Bus,
    pub(super) storage: Storage,
}

impl AuditStream {
    /// Creates the stream if it does not exist, and sets its retention if one is given.
    pub(super) async fn ensure(&self, retention: Option<Duration>) -> Result<(), Error> {
        let ensured = timeout(OPEN_TIMEOUT, self.create_or_update(retention)).await;
        ensured.during(format!("open the stream {AUDIT_STREAM}"))?
    }

    async fn create_or_update(&self, retention: Option<Duration>) -> Result<(), Error> {
        let config = stream::Config {
            name: AUDIT_STREAM.to_owned(),
            subjects: vec![AUDIT.to_owned()],
            // Otherwise a flood of requests would push out what came before it.
            discard: stream::DiscardPolicy::New,
            deny_delete: true,
            deny_purge: true,
            max_age: DEFAULT_RETENTION,
            // The server refuses a window that is longer than `max_age`, which users can shorten.
            duplicate_window: Duration::from_secs(1),
            ..stream::Config::default()
        };
        self.bus.ensure_stream(config, self.storage).await?;

        let Some(retention) = retention else {
            return Ok(());
        };
        let mut config = self.info().await?.config;
        let is_forever = retention == Duration::MAX;
        config.max_age = if is_forever {
            Duration::ZERO
        } else {
            retention
        };

        let updated = self.bus.jetstream().update_stream(config).await;
        updated.during(format!("change the stream {AUDIT_STREAM}"))?;
        Ok(())
    }

    pub(super) async fn is_nearly_full(&self) -> Result<bool, Error> {
        let info = self.info().await?;
        let limit = u64::try_from(info.config.max_bytes).unwrap_or(0);
        Ok(limit > 0 && info.state.bytes > limit / 4 * 3)
    }

    async fn info(&self) -> Result<stream::Info, Error> {
        let stream = self.bus.jetstream().get_stream(AUDIT_STREAM).await;
        let stream = stream.during(format!("read the stream {AUDIT_STREAM}"))?;
        Ok(stream.cached_info().clone())
    }

    /// Stores an entry, in several records if it has many targets.
    pub(super) async fn append(&self, entry: &AuditEntry) -> Result<(), Error> {
        futures::stream::iter(records_of(entry))
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_WRITES, |record| self.publish(record))
            .await
    }

    async fn publish(&self, record: Vec<u8>) -> Result<(), Error> {
        const OPERATION: &str = "write to the audit log";

        let message = PublishMessage::build()
            .payload(record.into())
            .header(RECORD_HEADER, "1");
        let sent = self.bus.jetstream().send_publish(AUDIT, message).await;
        sent.during(OPERATION)?.await.during(OPERATION)?;
        Ok(())
    }

    /// Returns a page of what `select` makes of the records at and after the position `from`.
    ///
    /// A page may be empty and still have a next one.
    pub(super) async fn read(
        &self,
        from: u64,
        since: Option<Timestamp>,
        select: impl Fn(AuditEntry) -> Option<AuditEntry>,
    ) -> Result<Page<AuditEntry>, Error> {
        const OPERATION: &str = "read the audit log";

        let config = OrderedConfig {
            deliver_policy: start_of_page(from, since),
            ..OrderedConfig::default()
        };
        let stream = self.bus.jetstream().get_stream_no_info(AUDIT_STREAM).await;
        let stream = stream.during(OPERATION)?;
        let consumer = stream.create_consumer(config).await.during(OPERATION)?;
        let mut pending = consumer.cached_info().num_pending;
        let mut messages = consumer.messages().await.during(OPERATION)?;

        let mut page = Page {
            items: Vec::new(),
            next: None,
        };
        let mut kept_bytes = 0;
        let mut searched_bytes = 0;
        while pending > 0 && kept_bytes < PAGE_BYTES && searched_bytes < SEARCHED_BYTES {
            let next = timeout(READ_TIMEOUT, messages.next()).await;
            let next = next.during(OPERATION)?.ok_or("it ended");
            let message = next.during(OPERATION)?.during(OPERATION)?;
            let info = message.info().during(OPERATION)?;
            pending = info.pending;
            page.next = (pending > 0).then_some(info.stream_sequence + 1);

            searched_bytes += message.payload.len();
            if let Some(entry) = decode(&message).and_then(&select) {
                kept_bytes += message.payload.len();
                page.items.push(entry);
            }
        }
        Ok(page)
    }
}

fn start_of_page(from: u64, since: Option<Timestamp>) -> DeliverPolicy {
    let earliest = since.and_then(|since| since.checked_sub(CLOCK_MARGIN).ok());
    match earliest {
        Some(time) if from == 0 && (Timestamp::UNIX_EPOCH..Timestamp::now()).contains(&time) => {
            let start_time = SystemTime::from(time).into();
            DeliverPolicy::ByStartTime { start_time }
        }
        _ => DeliverPolicy::ByStartSequence {
            start_sequence: from.max(1),
        },
    }
}

/// Encodes an entry as records that each fit a NATS message.
fn records_of(entry: &AuditEntry) -> Vec<Vec<u8>> {
    let mut record = entry.clone();
    let mut targets = std::mem::take(&mut record.targets).into_iter().peekable();

    let mut records = Vec::new();
    while records.is_empty() || targets.peek().is_some() {
        record.targets = targets.by_ref().take(TARGETS_PER_RECORD).collect();
        records.push(wire::json(&record));
    }
    records
}

fn decode(message: &Message) -> Option<AuditEntry> {
    message.headers.as_ref()?.get(RECORD_HEADER)?;
    serde_json::from_slice(&message.payload).ok()
}

#[cfg(test)]
mod tests {
    use muster_messages::api::audit::AuditTarget;

    use super::*;
    use crate::audit::new_entry;

    #[test]
    fn an_entry_with_any_number_of_targets_is_restored_from_records_that_fit_a_page() {
        let site = "s".repeat(63);
        for (count, expected_records) in [(0, 1), (1000, 1), (1001, 2)] {
            let mut entry = new_entry("join");
            let target = |number| format!("{site}/{number:0>253}:65535");
            let names = (0..count).map(target);
            entry.targets = (names.map(|name| AuditTarget::new(name, site.parse().ok()))).collect();

            let records = records_of(&entry);
            assert_eq!(records.len(), expected_records);
            assert!(records.iter().all(|record| record.len() < PAGE_BYTES));

            let mut decoded = records.iter().flat_map(|it| serde_json::from_slice(it));
            let mut restored: AuditEntry = decoded.next().unwrap();
            decoded.for_each(|later| restored.merge(later));
            assert_eq!(restored, entry);
        }
    }
}
