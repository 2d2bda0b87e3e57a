//! A feed with a paused clock, and a coordinator whose answers a test controls.

use muster_messages::api::ApiError;
use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const PACE: Pace = Pace {
    shortest_pause: SECOND,
    pause_factor: 10,
    is_optional: false,
};

#[derive(Default)]
struct Script {
    delay: Duration,
    refusal: Option<Code>,
    reads: u32,
    /// Whether the last read was given the value before it.
    was_continuous: bool,
}

/// A feed whose value is the number of its reads.
struct Counter {
    feed: Arc<Feed<u32>>,
    script: Arc<Mutex<Script>>,
}

impl Counter {
    fn new(delay: Duration) -> Self {
        let script = Arc::new(Mutex::new(Script {
            delay,
            ..Script::default()
        }));
        let shared = script.clone();
        let feed = Feed::new(PACE, move |last| {
            let mut script = shared.lock();
            script.reads += 1;
            script.was_continuous = last.is_some();

            let refusal = script
                .refusal
                .clone()
                .map(|code| Error::Refused(ApiError::new(code, "")));
            let result = refusal.map_or(Ok(Arc::new(script.reads)), Err);
            sleep(script.delay).map(|()| result)
        });
        Self { feed, script }
    }

    async fn get(&self) -> Snapshot<u32> {
        self.feed.get(8 * SECOND).await
    }

    async fn value(&self) -> u32 {
        *self.get().await.value.unwrap()
    }

    /// Keeps a page open, and returns how many reads that causes.
    async fn reads_within(&self, seconds: u32) -> u32 {
        let before = self.script.lock().reads;
        for _ in 0..seconds * 10 {
            sleep(SECOND / 10).await;
            self.feed.clone().poll();
        }
        self.script.lock().reads - before
    }
}

#[tokio::test(start_paused = true)]
async fn readers_share_one_read_and_a_slow_read_is_repeated_less_often() {
    let counter = Counter::new(2 * SECOND);
    assert_eq!(futures::join!(counter.value(), counter.value()), (1, 1));
    assert_eq!(counter.reads_within(100).await, 5);
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_reported_and_does_not_slow_the_reads_after_it() {
    let counter = Counter::new(Duration::ZERO);
    counter.reads_within(5).await;
    assert!(!counter.get().await.is_stalled);

    counter.script.lock().delay = 6 * SECOND;
    counter.reads_within(5).await;
    assert!(counter.get().await.is_stalled);

    counter.script.lock().delay = Duration::ZERO;
    assert!(counter.reads_within(10).await >= 6);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_read_for_nobody_and_an_old_value_is_not_built_on() {
    let counter = Counter::new(SECOND);
    assert_eq!(counter.value().await, 1);

    sleep(3600 * SECOND).await;
    assert_eq!(counter.value().await, 2);
    assert!(!counter.script.lock().was_continuous);
}

#[tokio::test(start_paused = true)]
async fn the_last_value_outlasts_an_outage_which_is_named_until_it_ends() {
    let counter = Counter::new(Duration::ZERO);
    counter.get().await;

    for (refusal, expected) in [(Some(Code::STORE_UNAVAILABLE), 1), (None, 3)] {
        counter.script.lock().refusal.clone_from(&refusal);
        sleep(2 * SECOND).await;
        let snapshot = counter.get().await;
        assert_eq!(snapshot.value.as_deref(), Some(&expected));
        assert_eq!(snapshot.error.map(|error| error.code()), refusal);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_forbidden_is_not_repeated() {
    let counter = Counter::new(Duration::ZERO);
    counter.script.lock().refusal = Some(Code::REQUEST_FORBIDDEN);
    assert_eq!(counter.reads_within(600).await, 1);
}

#[tokio::test(start_paused = true)]
async fn the_feed_of_an_open_page_is_kept_however_many_others_come() {
    let feeds = Feeds::new(2);
    let create = || Counter::new(SECOND).feed;
    let open = feeds.get_or(0, create);
    for key in 1..10 {
        feeds.get_or(key, create);
    }

    assert!(Arc::ptr_eq(&open, &feeds.get_or(0, create)));
    assert_eq!(feeds.by_key.lock().len(), 3);
}
