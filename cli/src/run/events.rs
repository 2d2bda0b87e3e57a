//! Shows a job's events until the job is idle. It outlasts restarts of NATS and the coordinator.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::{Fuse, FusedFuture};
use futures::{FutureExt, StreamExt};
use muster_client::{Client, Decoded};
use muster_messages::api::JobInfo;
use muster_messages::event::{Action, Body, Event};
use muster_messages::value::JobId;

use super::offline::NeededRoles;
use crate::display::{self, Format, JobLayout, Progress};
use crate::error::{Error, Result};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// How often the agents are listed while the live display has waiting tasks.
const AGENTS_INTERVAL: Duration = Duration::from_secs(2);
/// How long no event must have come before the coordinator is asked whether the job is idle.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// The same for a job that has shown no sign of being idle. Its last event may have been lost.
const LONG_QUIET_PERIOD: Duration = Duration::from_secs(15);
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(1);
const LONGEST_NATS_OUTAGE: Duration = Duration::from_secs(60);

/// A state in which a job has no task under way.
#[derive(Clone, Copy)]
pub(super) enum Idle {
    Ended,
    Paused,
}

impl Idle {
    fn of(job: &JobInfo) -> Option<Self> {
        let is_working = job.counts.keys().any(|state| state.is_under_way());

        if job.ended.is_some() {
            Some(Self::Ended)
        } else if job.paused.is_some() && !is_working {
            Some(Self::Paused)
        } else {
            None
        }
    }
}

/// Shows a job's events from the first, until the job is idle.
pub(super) async fn show_events(
    client: &Client,
    job: &JobId,
    format: Format,
    layout: JobLayout,
) -> Result<Idle> {
    let detail = client.job_detail(job, None).await?.value;
    let cluster = detail.summary.cluster.clone();
    if detail.summary.ended.is_some() && !client.has_events(&cluster, job).await? {
        return Ok(Idle::Ended);
    }
    let mut uploads = client.follow_uploads(&cluster, job).await?;
    let mut events = client.follow_events(&cluster, job).await?;

    let needed_roles = NeededRoles::of(&detail);
    let mut agent_checks = tokio::time::interval(AGENTS_INTERVAL);
    let mut offline_roles = Fuse::terminated();

    let mut viewer = Viewer::new(Progress::new(format, detail, layout));
    let mut frames = tokio::time::interval(FRAME_INTERVAL);
    let mut last_connected = Instant::now();

    loop {
        tokio::select! {
            batch = events.next() => {
                if let Some(Ok(batch)) = batch {
                    viewer.show(batch);
                } else {
                    tokio::time::sleep(RESUBSCRIBE_DELAY).await;
                    if let Ok(replay) = client.follow_events(&cluster, job).await {
                        events = replay;
                        viewer.skipped = 0;
                    }
                }
            }
            Some(upload) = uploads.next() => viewer.progress.show_upload(upload),
            _ = agent_checks.tick() => {
                if offline_roles.is_terminated() && viewer.progress.needs_offline_roles() {
                    offline_roles = Box::pin(needed_roles.offline(client)).fuse();
                }
            }
            offline = &mut offline_roles => viewer.progress.show_offline_roles(offline),
            _ = frames.tick() => viewer.progress.draw(),
        }

        if let Some(idle) = viewer.check_idle(client, job).await {
            return Ok(idle);
        }

        if client.bus().is_connected() {
            last_connected = Instant::now();
        } else if last_connected.elapsed() > LONGEST_NATS_OUTAGE {
            return Err(Error::unreachable(format!(
                "NATS has been unreachable for a minute; when it is back, run `muster watch \
                 {job}`"
            )));
        }
    }
}

/// Shows each event once, and keeps track of what the events say about the job.
struct Viewer {
    progress: Progress,
    /// The ids of the events so far. Replaying from the first event therefore repeats nothing.
    seen: HashSet<String>,
    /// How many events could not be read, since the latest replay began.
    skipped: usize,
    has_ended: bool,
    /// Whether the job may be idle with no event to say so: after a pause, or a skipped event.
    may_be_idle: bool,
    quiet_since: Instant,
}

impl Viewer {
    fn new(progress: Progress) -> Self {
        Self {
            progress,
            seen: HashSet::new(),
            skipped: 0,
            has_ended: false,
            may_be_idle: false,
            quiet_since: Instant::now(),
        }
    }

    fn show(&mut self, batch: Decoded<Vec<Event>>) {
        if batch.skipped > 0 {
            self.skipped += batch.skipped;
            self.may_be_idle = true;
            self.quiet_since = Instant::now();
        }

        for event in batch.value {
            if !self.seen.insert(event.id.clone()) {
                continue;
            }
            self.progress.show_event(&event);
            self.quiet_since = Instant::now();

            match &event.body {
                Body::JobEnded(_) => self.has_ended = true,
                Body::JobSteered(steered) if steered.steer.action == Action::Pause => {
                    self.may_be_idle = true;
                }
                _ => {}
            }
        }
    }

    /// Returns whether the job is idle. It asks the coordinator only if the events can't tell.
    async fn check_idle(&mut self, client: &Client, job: &JobId) -> Option<Idle> {
        if self.has_ended {
            return Some(Idle::Ended);
        }
        let period = if self.may_be_idle {
            QUIET_PERIOD
        } else {
            LONG_QUIET_PERIOD
        };
        if self.quiet_since.elapsed() <= period || !client.bus().is_connected() {
            return None;
        }

        let info = client.job_info(job).await;
        self.quiet_since = Instant::now();
        Idle::of(&info.ok()?)
    }
}

impl Drop for Viewer {
    /// Warns of skipped events however following stops, also on Ctrl-C or a timeout.
    fn drop(&mut self) {
        display::warn_of_skipped(self.skipped);
    }
}
