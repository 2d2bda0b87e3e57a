//! A value that is read from the coordinator again when it is wanted and has become old.
//!
//! All tabs share one feed, so the coordinator's load does not grow with their number. With no tab
//! open, nothing is read.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use muster_client::Error;
use muster_messages::failure::Code;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

/// How long a page waits for a newer value, if it has a recent one.
const SHORT_WAIT: Duration = Duration::from_millis(80);
/// A value is no longer recent when it has been due for this long.
const OVERDUE: Duration = Duration::from_secs(15);
/// A read counts as stalled after this time, and three times as long as usual.
const STALL: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The rights of a console never change, and the coordinator audits each refusal.
const REFUSED_RETRY_DELAY: Duration = Duration::from_secs(24 * 3600);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How often a feed is read.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) shortest_pause: Duration,
    /// The pause is also this many times as long as the read took, which limits the load of a large fleet.
    pub(super) pause_factor: u32,
    /// Whether pages can be shown without the value, and so never wait long for it.
    pub(super) is_optional: bool,
}

/// What a feed has read.
pub(crate) struct Snapshot<T> {
    /// The last value. It is kept while the coordinator can't be reached.
    pub(crate) value: Option<Arc<T>>,
    pub(crate) read_at: Timestamp,
    /// Why the last read failed, if it did.
    pub(crate) error: Option<Arc<Error>>,
    /// Whether a read has been waiting for its answer for unusually long.
    pub(super) is_stalled: bool,
    /// It grows whenever the value or the error changes.
    pub(super) version: u64,
}

struct State<T> {
    snapshot: Snapshot<T>,
    reading_since: Option<Instant>,
    due: Instant,
    /// How long the last reads took, newest first.
    took: [Duration; 3],
}

impl<T> State<T> {
    /// Returns how long a read takes, apart from a moment in which the coordinator stalls.
    fn usual_time(&self) -> Duration {
        self.took.into_iter().min().unwrap_or_default()
    }

    fn is_recent(&self) -> bool {
        self.snapshot.version > 0 && self.due.elapsed() < OVERDUE
    }
}

/// Reads the next value. It gets the last one, and may return it, unless there has been a gap since.
type Read<T> = dyn Fn(Option<Arc<T>>) -> BoxFuture<'static, Result<Arc<T>, Error>> + Send + Sync;

pub(super) struct Feed<T> {
    read: Box<Read<T>>,
    pace: Pace,
    state: watch::Sender<State<T>>,
}

/// A feed of any type.
pub(super) trait Source: Send + Sync {
    /// Starts a read if one is due, and returns the version of what has been read so far.
    fn poll(self: Arc<Self>) -> u64;
}

impl<T: Send + Sync + 'static> Feed<T> {
    pub(super) fn new<F>(
        pace: Pace,
        read: impl Fn(Option<Arc<T>>) -> F + Send + Sync + 'static,
    ) -> Arc<Self>
    where
        F: Future<Output = Result<Arc<T>, Error>> + Send + 'static,
    {
        let snapshot = Snapshot {
            value: None,
            read_at: Timestamp::now(),
            error: None,
            is_stalled: false,
            version: 0,
        };
        let state = State {
            snapshot,
            reading_since: None,
            due: Instant::now(),
            took: Default::default(),
        };
        Arc::new(Self {
            read: Box::new(move |last| read(last).boxed()),
            pace,
            state: watch::Sender::new(state),
        })
    }

    /// Returns the current value. Only if it has no recent one does it wait up to `long_wait`.
    pub(super) async fn get(self: &Arc<Self>, long_wait: Duration) -> Snapshot<T> {
        self.clone().poll();
        let mut states = self.state.subscribe();
        let wait = self.time_to_wait(&states.borrow(), long_wait);
        let is_idle = |state: &State<T>| state.reading_since.is_none();
        let _ = tokio::time::timeout(wait, states.wait_for(is_idle)).await;

        let state = states.borrow();
        let stall = STALL.max(state.usual_time() * 3);
        let is_usable = !self.pace.is_optional || state.is_recent();
        Snapshot {
            value: state.snapshot.value.clone().filter(|_| is_usable),
            error: state.snapshot.error.clone(),
            is_stalled: !self.pace.is_optional
                && state
                    .reading_since
                    .is_some_and(|since| since.elapsed() >= stall),
            ..state.snapshot
        }
    }

    /// Returns how long a page waits for the read that is in progress.
    fn time_to_wait(&self, state: &State<T>, long_wait: Duration) -> Duration {
        if !state.is_recent() && !self.pace.is_optional && state.snapshot.error.is_none() {
            let waited = state
                .reading_since
                .map_or(Duration::ZERO, |since| since.elapsed());
            long_wait.saturating_sub(waited)
        } else if state.took[0] < SHORT_WAIT {
            SHORT_WAIT
        } else {
            Duration::ZERO
        }
    }

    async fn refresh(self: Arc<Self>) {
        let started = Instant::now();
        let last = {
            let state = self.state.borrow();
            let is_continuous = state.is_recent() && state.snapshot.error.is_none();
            state.snapshot.value.clone().filter(|_| is_continuous)
        };
        let result = (self.read)(last).await;

        self.state.send_modify(|state| {
            state.reading_since = None;
            let took = started.elapsed();
            state.took = match state.snapshot.version {
                0 => [took, took, Duration::ZERO],
                _ => [took, state.took[0], state.took[1]],
            };

            let pause = match &result {
                Ok(_) => (state.usual_time() * self.pace.pause_factor)
                    .clamp(self.pace.shortest_pause, LONGEST_PAUSE),
                Err(error) if error.code() == Code::REQUEST_FORBIDDEN => REFUSED_RETRY_DELAY,
                Err(_) => RETRY_DELAY,
            };
            state.due = Instant::now() + pause;
            state.snapshot.update(result);
        });
    }
}

impl<T: Send + Sync + 'static> Source for Feed<T> {
    fn poll(self: Arc<Self>) -> u64 {
        let starts = self.state.send_if_modified(|state| {
            let is_due = state.reading_since.is_none() && state.due <= Instant::now();
            if is_due {
                state.reading_since = Some(Instant::now());
            }
            is_due
        });
        if starts {
            tokio::spawn(self.clone().refresh());
        }
        self.state.borrow().snapshot.version
    }
}

impl<T> Snapshot<T> {
    fn update(&mut self, result: Result<Arc<T>, Error>) {
        match result {
            Ok(value) => {
                let is_same = self
                    .value
                    .as_ref()
                    .is_some_and(|last| Arc::ptr_eq(last, &value));
                self.version += u64::from(!is_same || self.error.is_some());
                self.value = Some(value);
                self.read_at = Timestamp::now();
                self.error = None;
            }
            Err(error) => {
                if [Code::REQUEST_NOT_FOUND, Code::REQUEST_FORBIDDEN].contains(&error.code()) {
                    self.value = None;
                }
                self.version += 1;
                self.error = Some(Arc::new(error));
            }
        }
    }
}

/// One feed for each key, such as a job's ID. Those of open pages are kept, and those that were used last.
pub(super) struct Feeds<K, T> {
    capacity: usize,
    by_key: Mutex<HashMap<K, Kept<T>>>,
}

struct Kept<T> {
    feed: Arc<Feed<T>>,
    last_used: Instant,
}

impl<K: Clone + Eq + Hash, T> Feeds<K, T> {
    pub(super) fn new(capacity: usize) -> Self {
        let by_key = Mutex::default();
        Self { capacity, by_key }
    }

    pub(super) fn get_or(&self, key: K, create: impl FnOnce() -> Arc<Feed<T>>) -> Arc<Feed<T>> {
        let mut by_key = self.by_key.lock();
        let feed = by_key.remove(&key).map_or_else(create, |kept| kept.feed);

        let is_unused = |feed: &Arc<Feed<T>>| Arc::strong_count(feed) == 1;
        let mut unused = Vec::from_iter(
            by_key
                .iter()
                .filter(|(_, kept)| is_unused(&kept.feed))
                .map(|(key, kept)| (kept.last_used, key.clone())),
        );
        unused.sort_by_key(|(used, _)| Reverse(*used));
        for (_, key) in unused.iter().skip(self.capacity) {
            by_key.remove(key);
        }

        let kept = Kept {
            feed: feed.clone(),
            last_used: Instant::now(),
        };
        by_key.insert(key, kept);
        feed
    }

    /// Drops a feed, so that the next page waits for a new value.
    pub(super) fn forget(&self, key: &K) {
        self.by_key.lock().remove(key);
    }
}

#[cfg(test)]
mod tests;
