//! A job's progress by wave, step and site, and an estimate of the time left.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use muster_messages::api::{JobInfo, TaskStatus};
use muster_messages::event::{JobState, TaskState};
use serde_json::{Value, json};

use crate::view::{Badge, Bar, Counts, Tone, excerpt};

/// How many of the latest waves have a row of their own.
const LISTED_WAVES: u32 = 6;
const LISTED_STEPS: usize = 8;
const LISTED_SITES: usize = 18;
const MAX_REASON_CHARS: usize = 120;
/// The estimate goes by the tasks that have ended within this time.
const RATE_PERIOD: SignedDuration = SignedDuration::from_mins(30);

/// Estimates how long the open tasks take at the recent rate. It knows nothing of windows.
///
/// There is no estimate while all of them wait, or for a user who sees only some.
pub(super) fn time_left(
    job: &JobInfo,
    tasks: &[&TaskStatus],
    now: Timestamp,
) -> Option<SignedDuration> {
    let is_moving = tasks.iter().any(|task| task.state.is_under_way());
    if job.state != JobState::Running || !is_moving || tasks.len() < job.targets {
        return None;
    }
    let period_start = now - RATE_PERIOD;
    let start_if_recent =
        |task: &&TaskStatus| task.started.filter(|_| task.ended >= Some(period_start));
    let starts = Vec::from_iter(tasks.iter().filter_map(start_if_recent));
    let measured = now.duration_since(period_start.max(*starts.iter().min()?));

    let open = tasks.iter().filter(|task| !task.state.has_ended()).count();
    SignedDuration::try_from_secs_f64(measured.as_secs_f64() * open as f64 / starts.len() as f64)
        .ok()
}

/// Returns a row for each wave, or none for a job without waves.
pub(super) fn by_wave(tasks: &[&TaskStatus]) -> Vec<Value> {
    let Some(last) = tasks.iter().filter_map(|task| task.wave).max() else {
        return Vec::new();
    };
    // The waves from 1 up to this one share a row.
    let merged = last.saturating_sub(LISTED_WAVES).max(1);

    let mut waves = BTreeMap::<u32, Counts>::new();
    for task in tasks {
        let row = task.wave.map_or(
            u32::MAX,
            |wave| if wave == 0 { 0 } else { wave.max(merged) },
        );
        *waves.entry(row).or_default().entry(task.state).or_default() += 1;
    }

    let row = |(wave, counts): (u32, Counts)| {
        let name = match wave {
            0 => "Canary".to_owned(),
            u32::MAX => "Later waves".to_owned(),
            2.. if wave == merged => format!("Waves 1–{wave}"),
            _ => format!("Wave {wave}"),
        };
        json!({"name": name, "bar": Bar::from(&counts)})
    };
    waves.into_iter().map(row).collect()
}

/// Returns how many tasks are at each step, and how many wait for each reason.
pub(super) fn by_step(tasks: &[&TaskStatus]) -> Vec<Value> {
    let mut counts = BTreeMap::<(Tone, String), usize>::new();
    for task in tasks {
        let name = match (task.state, task.step) {
            (TaskState::Waiting, _) => excerpt(&task.message, MAX_REASON_CHARS),
            (TaskState::Queued, _) => "queued for an agent".to_owned(),
            (TaskState::Running | TaskState::Verifying, step) => {
                step.map_or("starting".to_owned(), |it| it.to_string())
            }
            _ => continue,
        };
        *counts
            .entry((Badge::from(task.state).tone, name))
            .or_default() += 1;
    }

    let total: usize = counts.values().sum();
    let mut rows = Vec::from_iter(counts);
    rows.sort_by_key(|((tone, _), count)| (Reverse(*tone), Reverse(*count)));
    let row = |((tone, name), count): ((Tone, String), usize)| {
        let percent = (count * 100 / total).max(1);
        json!({"tone": tone, "name": name, "count": count, "percent": percent})
    };
    rows.into_iter().take(LISTED_STEPS).map(row).collect()
}

/// Returns the sites that need the most attention, and how many sites are done.
pub(super) fn by_site(tasks: &[&TaskStatus]) -> Value {
    let mut sites = HashMap::<&str, (Tone, Counts)>::new();
    for task in tasks {
        let (tone, counts) = sites
            .entry(&task.site)
            .or_insert((Tone::Idle, Counts::new()));
        *tone = Badge::from(task.state).tone.min(*tone);
        *counts.entry(task.state).or_default() += 1;
    }
    let done = sites
        .values()
        .filter(|(_, counts)| counts.keys().all(|state| state.went_well()))
        .count();

    let mut sorted = Vec::from_iter(&sites);
    sorted.sort_unstable_by_key(|(name, (tone, _))| (*tone, **name));
    let tile = |(name, (_, counts)): (&&str, &(Tone, Counts))| json!({"name": name, "bar": Bar::from(counts)});
    json!({
        "listed": Vec::from_iter(sorted.into_iter().take(LISTED_SITES).map(tile)),
        "total": sites.len(),
        "done": done,
    })
}

#[cfg(test)]
mod tests {
    use muster_messages::job::{Job, JobKind};

    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute)
    }

    fn task(fields: Value) -> TaskStatus {
        let mut task = json!({"target": "a", "index": 0, "site": "s", "state": "pending", "attempt": 1, "message": "", "changed": false});
        task.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        serde_json::from_value(task).unwrap()
    }

    #[test]
    fn the_time_left_follows_from_the_recent_rate_and_is_unknown_without_one() {
        let mut job = JobInfo::new(
            "j1".parse().unwrap(),
            &Job::example(&JobKind::Join).unwrap(),
            at(0),
        );
        let done = |start, end| {
            task(json!({"state": "succeeded", "started": at(start), "ended": at(end)}))
        };
        let open = task(json!({}));
        let running = task(json!({"state": "running"}));
        let tasks = [
            &done(0, 5),
            &done(600, 602),
            &done(602, 604),
            &open,
            &open,
            &running,
        ];

        assert_eq!(
            time_left(&job, &tasks, at(604)),
            Some(SignedDuration::from_mins(6))
        );
        assert_eq!(time_left(&job, &tasks, at(700)), None);
        assert_eq!(time_left(&job, &tasks[..5], at(604)), None);
        job.targets = 7;
        assert_eq!(time_left(&job, &tasks, at(604)), None);
        job.targets = 6;
        job.state = JobState::Paused;
        assert_eq!(time_left(&job, &tasks, at(604)), None);
    }

    #[test]
    fn early_waves_share_a_row_and_no_task_is_left_out() {
        let tasks = Vec::from_iter(
            (0..10)
                .map(|wave| task(json!({"wave": wave})))
                .chain([task(json!({}))]),
        );
        let rows = by_wave(&Vec::from_iter(&tasks));

        let show =
            |row: &Value| format!("{} {}", row["name"].as_str().unwrap(), row["bar"]["total"]);
        assert_eq!(
            [&rows[0], &rows[1], &rows[2], &rows[8]].map(show),
            ["Canary 1", "Waves 1–3 3", "Wave 4 1", "Later waves 1"]
        );
    }
}
