//! The audit log: who asked for what, and what became of it.
//!
//! The log is only ever appended to. An entry is written before its request has any effect, and
//! again with the outcome, so a crash can lose an outcome but never the request.

mod job;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::{Bus, Storage};
use muster_messages::api::Page;
use muster_messages::api::audit::{AuditEntry, AuditRequest};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::subject::AUDIT_STREAM;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

pub(crate) use self::job::{entry_at_end, site_of_target, targets_of};
use self::stream::AuditStream;
use crate::lifetime::Lifetime;
use crate::metrics;

/// How long [`AuditLog::record`] does without a stream that could not be opened.
const REOPEN_INTERVAL: Duration = Duration::from_secs(60);

/// A handle on the audit log. Its stream is opened when it is first needed.
///
/// A coordinator works without the stream, since the first release's credentials do not allow it.
#[derive(Clone)]
pub(crate) struct AuditLog {
    stream: AuditStream,
    state: Arc<State>,
    lifetime: Lifetime,
}

#[derive(Default)]
struct State {
    opened: OnceCell<()>,
    /// When an attempt to open the stream last failed, or was last repeated.
    last_failure: Mutex<Option<Instant>>,
    retention: Mutex<Option<Duration>>,
}

/// Returns a new entry with the present time, for an allowed action by an unknown user.
pub(crate) fn new_entry(action: impl ToString) -> AuditEntry {
    let id = uuid::Uuid::now_v7().to_string();
    AuditEntry::new(id, Timestamp::now(), action.to_string())
}

impl AuditLog {
    pub(crate) fn new(bus: Bus, storage: Storage, lifetime: Lifetime) -> Self {
        Self {
            stream: AuditStream { bus, storage },
            state: Arc::default(),
            lifetime,
        }
    }

    /// Opens the stream. If `retention` is given, entries are kept for that long from now on.
    pub(crate) async fn configure(&self, retention: Option<Duration>) -> Result<(), Failure> {
        *self.state.retention.lock() = retention;
        self.open().await?;

        // A request may have opened the stream a moment earlier.
        self.stream.ensure(retention).await.map_err(cannot_use)
    }

    /// Stores an entry, for a caller that must not go on without it.
    pub(crate) async fn append(&self, entry: &AuditEntry) -> Result<(), Failure> {
        let stored = match self.open().await {
            Ok(()) => self.stream.append(entry).await.map_err(cannot_use),
            Err(failure) => Err(failure),
        };
        stored.inspect_err(|_| metrics::count_audit_error())
    }

    /// Stores an entry if that is possible, and otherwise writes it to the coordinator's log.
    pub(crate) async fn record(&self, entry: &AuditEntry) {
        if self.is_known_to_be_closed() {
            metrics::count_audit_error();
            log_unstored(entry);
        } else if self.append(entry).await.is_err() {
            log_unstored(entry);
        }
    }

    /// Does the same as [`Self::record`], but leaves the last quarter of the stream to other entries.
    ///
    /// It is for the requests that anyone can cause, which must not use up the room that changes need.
    pub(crate) async fn record_if_room(&self, entry: &AuditEntry) {
        if self.state.opened.initialized() && self.stream.is_nearly_full().await.unwrap_or(false) {
            metrics::count_audit_error();
            return log_unstored(entry);
        }
        self.record(entry).await;
    }

    /// Returns a page of the records that `select` keeps, oldest first.
    pub(crate) async fn page(
        &self,
        request: &AuditRequest,
        select: impl Fn(AuditEntry) -> Option<AuditEntry>,
    ) -> Result<Page<AuditEntry>, Failure> {
        self.open().await?;
        let since = request.since.map(|since| since.0);
        let page = self.stream.read(request.from, since, select).await;
        page.map_err(cannot_use)
    }

    /// Fails if the log can't be opened, or is nearly full.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        self.open().await?;
        if !self.stream.is_nearly_full().await.map_err(cannot_use)? {
            return Ok(());
        }
        let message = format!("{AUDIT_STREAM} is nearly full");
        Err(Failure::new(Code::AUDIT_UNAVAILABLE, message, MAKE_ROOM))
    }

    async fn open(&self) -> Result<(), Failure> {
        let retention = *self.state.retention.lock();
        let opened = &self.state.opened;
        match opened
            .get_or_try_init(|| self.stream.ensure(retention))
            .await
        {
            Ok(()) => Ok(()),
            Err(error) => {
                *self.state.last_failure.lock() = Some(Instant::now());
                Err(cannot_open(error))
            }
        }
    }

    /// Returns whether opening the stream has failed. From time to time it then tries again in the
    /// background, since NATS refuses missing permissions only by not answering.
    fn is_known_to_be_closed(&self) -> bool {
        if self.state.opened.initialized() {
            return false;
        }
        let mut last_failure = self.state.last_failure.lock();
        let Some(failed) = &mut *last_failure else {
            return false;
        };

        if failed.elapsed() >= REOPEN_INTERVAL {
            *failed = Instant::now();
            let log = self.clone();
            self.lifetime.spawn(async move {
                let _ = log.open().await;
            });
        }
        true
    }
}

fn log_unstored(entry: &AuditEntry) {
    tracing::info!(
        user = entry.user,
        verified = entry.verified,
        action = entry.action,
        job = entry.job.as_deref(),
        outcome = %entry.outcome,
        "not stored in the audit log; run `muster doctor`"
    );
}

const MAKE_ROOM: &str = "raise the coordinator's --max-bytes, or lower its --keep-audit";

fn cannot_open(error: muster_bus::Error) -> Failure {
    let fix = "if the coordinator's credentials are from the first release, run `muster enroll \
               --coordinator`, and restart it with the new ones; on your own NATS server, give it \
               the permissions that `muster init --existing-nats` prints";
    let message = format!("the audit log is not available: {}", describe(&error));
    Failure::new(Code::AUDIT_UNAVAILABLE, message, fix)
}

fn cannot_use(error: muster_bus::Error) -> Failure {
    let fix = format!("check nats-server; if {AUDIT_STREAM} is full, {MAKE_ROOM}");
    Failure::new(Code::AUDIT_UNAVAILABLE, describe(&error), fix)
}
