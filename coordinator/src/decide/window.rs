//! Decides when a job's tasks may start in each site, and how that moves the job's deadline.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::SiteWindow;
use muster_messages::event::WAITING_FOR_WINDOW;
use muster_messages::value::{Period, SiteName, TimeZone, Window, WindowChoice};

use super::job::JobRecord;
use super::site::{SiteRecord, StoredSites};

/// The longest that windows can make a job last. Its events are kept no longer.
const LONGEST_JOB: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Why no task may start in a site.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum WindowObstacle {
    /// The window is closed, or closes too soon. The text is the message of a task that waits.
    Closed(String),
    /// The window is never open for as long as one task may take.
    TooShort(Window),
}

/// Says why a job may start no task in a site, at one moment.
pub(super) struct WindowObstacles<'a> {
    job: &'a JobRecord,
    sites: &'a StoredSites,
    now: Timestamp,
    /// Thousands of sites share a few schedules.
    by_schedule: HashMap<Schedule, Option<WindowObstacle>>,
}

impl<'a> WindowObstacles<'a> {
    pub(super) fn new(job: &'a JobRecord, sites: &'a StoredSites, now: Timestamp) -> Self {
        Self {
            job,
            sites,
            now,
            by_schedule: HashMap::new(),
        }
    }

    pub(super) fn of(&mut self, site: &SiteName) -> Option<WindowObstacle> {
        let entry = self
            .by_schedule
            .entry(self.job.schedule_in(site, self.sites)?);
        let obstacle =
            entry.or_insert_with_key(|schedule| self.job.window_obstacle(schedule, self.now));
        obstacle.clone()
    }
}

/// The window that a job keeps to in one site.
#[derive(PartialEq, Eq, Hash)]
struct Schedule {
    window: Window,
    zone: TimeZone,
}

impl Schedule {
    /// Returns the first opening in which `work` can start at `now` or later, if there ever is one.
    fn next_opening(&self, work: Period, now: Timestamp) -> Option<Range<Timestamp>> {
        if !self.window.has_room_for(work) {
            return None;
        }
        let zone = self.zone.rules();
        let mut openings = self.window.openings(&zone, now);
        openings.find(|opening| work.after(opening.start.max(now)) < opening.end)
    }

    /// Returns when `timeout` is used up, if only the time counts in which `work` can start.
    fn end_of(&self, timeout: Period, work: Period, during: Range<Timestamp>) -> Timestamp {
        let zone = self.zone.rules();
        let mut left = timeout.duration();

        let openings = self.window.openings(&zone, during.start);
        for opening in openings.take_while(|opening| opening.start < during.end) {
            let start = opening.start.max(during.start);
            let usable = opening.end.duration_since(work.after(start));
            let usable = Duration::try_from(usable).unwrap_or_default();
            if usable >= left {
                return during.end.min(start + left);
            }
            left -= usable;
        }
        during.end
    }
}

impl JobRecord {
    /// Returns whether the job may have a window in some site.
    pub(crate) fn has_windows(&self) -> bool {
        self.window_choice() != WindowChoice::Always
    }

    /// Returns when the job's tasks may next start in a site, if they have to keep to a window.
    pub(crate) fn next_window(
        &self,
        site: &SiteName,
        sites: &StoredSites,
        now: Timestamp,
    ) -> Option<SiteWindow> {
        let schedule = self.schedule_in(site, sites)?;
        let opening = schedule.next_opening(self.task_duration(), self.earliest_start(now))?;
        Some(SiteWindow::new(schedule.window, schedule.zone, opening))
    }

    /// Returns whether a task may start in a site now, as far as its window goes.
    pub(super) fn is_open(&self, site: &SiteName, sites: &StoredSites, now: Timestamp) -> bool {
        let schedule = self.schedule_in(site, sites);
        schedule.is_none_or(|schedule| self.window_obstacle(&schedule, now).is_none())
    }

    /// Returns the deadline at which the job has had its whole timeout in each of its sites.
    ///
    /// Time spent waiting for a window does not count. The deadline never moves back.
    pub(crate) fn deadline_with_windows<'a>(
        &self,
        own_sites: impl Iterator<Item = &'a SiteName>,
        sites: &StoredSites,
    ) -> Timestamp {
        if self.rollout().deadline.is_some() || self.is_dry_run() {
            return self.deadline;
        }
        let start = self.earliest_start(self.resumed.unwrap_or(self.created));
        let limit = start.checked_add(LONGEST_JOB).unwrap_or(Timestamp::MAX);

        // A site whose schedule has changed gets its time again, since the old one no longer counts.
        let mut schedules = HashSet::new();
        for site in own_sites {
            let changed = sites.get(site).map(|record| record.schedule_changed());
            let start = changed.map_or(start, |changed| changed.max(start));
            schedules.extend(self.schedule_in(site, sites).map(|it| (it, start)));
        }

        let timeout = self.job.timeout();
        let work = self.task_duration();
        schedules
            .into_iter()
            .filter(|(schedule, _)| schedule.window.has_room_for(work))
            .map(|(schedule, start)| schedule.end_of(timeout, work, start..limit))
            .fold(self.deadline, Timestamp::max)
    }

    fn window_choice(&self) -> WindowChoice {
        match (self.rollout().window, self.job.spec().disruption()) {
            (Some(choice), _) => choice,
            (None, Some(_)) => WindowChoice::Site,
            (None, None) => WindowChoice::Always,
        }
    }

    fn schedule_in(&self, site: &SiteName, sites: &StoredSites) -> Option<Schedule> {
        let record = sites.get(site).map(Arc::as_ref);
        let window = match self.window_choice() {
            WindowChoice::Weekly(window) => window,
            WindowChoice::Site => record?.window()?,
            _ => return None,
        };
        let zone = record.map(SiteRecord::time_zone).unwrap_or_default();
        (!window.is_always_open()).then_some(Schedule { window, zone })
    }

    /// A dry run never waits, but fails where the real run could never start.
    fn window_obstacle(&self, schedule: &Schedule, now: Timestamp) -> Option<WindowObstacle> {
        let earliest = self.earliest_start(now);
        let Some(opening) = schedule.next_opening(self.task_duration(), earliest) else {
            return Some(WindowObstacle::TooShort(schedule.window));
        };
        if opening.start <= earliest || self.is_dry_run() {
            return None;
        }

        let opens = opening.start.to_zoned(schedule.zone.rules());
        let opens = opens.strftime("%a %Y-%m-%d %H:%M");
        let message = format!("{WAITING_FOR_WINDOW}{opens} {}", schedule.zone);
        Some(WindowObstacle::Closed(message))
    }

    /// Returns how long the window must stay open after a task has started.
    pub(super) fn task_duration(&self) -> Period {
        let disruption = self.job.spec().disruption();
        disruption.map_or(Period::seconds(0), |disruption| disruption.duration)
    }

    fn earliest_start(&self, now: Timestamp) -> Timestamp {
        self.start_time().map_or(now, |start| start.max(now))
    }
}
