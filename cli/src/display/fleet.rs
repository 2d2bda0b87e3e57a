//! A job with too many targets for a line each: totals by stage and by site, and failures by cause.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use muster_messages::api::TaskStatus;
use muster_messages::event::TaskState;
use muster_messages::failure::{Code, Failure};

use super::{count, elapsed, printable, stage, tally};

const BAR_WIDTH: usize = 24;
/// The pace is that of so many of the latest targets.
const SAMPLE: usize = 200;

pub(super) fn bar(done: u64, total: u64, width: usize) -> String {
    let filled = (done.min(total).saturating_mul(width as u64) / total.max(1)) as usize;
    format!("{}{}", "█".repeat(filled), "░".repeat(width - filled))
}

/// The first few names, and how many more there are.
pub(crate) fn some<'a>(names: impl ExactSizeIterator<Item = &'a str>, most: usize) -> String {
    let rest = names.len().saturating_sub(most);
    let shown = names.take(most).collect::<Vec<_>>().join(", ");
    if rest > 0 {
        format!("{shown} and {rest} more")
    } else {
        shown
    }
}

pub(super) fn progress(tasks: &[TaskStatus], now: Timestamp) -> Vec<String> {
    let ended = tasks.iter().filter(|task| task.state.has_ended()).count();
    let wave = tasks.iter().filter_map(|task| task.wave).max().map(|wave| {
        if wave == 0 {
            "canary".to_owned()
        } else {
            format!("wave {wave}")
        }
    });
    let left = finish(tasks, now).map(|end| format!("about {} left", elapsed(now, end)));
    let head = [
        Some(bar(ended as u64, tasks.len() as u64, BAR_WIDTH)),
        Some(format!("{ended} of {}", tasks.len())),
        wave,
        left,
    ];
    let mut stages = BTreeMap::<_, usize>::new();
    tasks
        .iter()
        .filter(|task| task.state.is_under_way())
        .for_each(|task| {
            *stages
                .entry((task.step.map(|step| step as u8), stage(task)))
                .or_default() += 1
        });
    let stages: Vec<_> = stages
        .iter()
        .map(|((_, word), number)| format!("{number} {word}"))
        .collect();
    let at_work = (!stages.is_empty()).then(|| format!("at work: {}", stages.join(", ")));
    [head.into_iter().flatten().collect::<Vec<_>>().join("  ")]
        .into_iter()
        .chain(at_work)
        .collect()
}

/// When the targets whose sites are online will be done, at the recent pace.
fn finish(tasks: &[TaskStatus], now: Timestamp) -> Option<Timestamp> {
    let left = tasks
        .iter()
        .filter(|task| !task.state.has_ended() && task.state != TaskState::Waiting)
        .count();
    // One that needed no work has no step.
    let mut done: Vec<_> = tasks
        .iter()
        .filter(|task| task.step.is_some())
        .filter_map(|task| task.ended.zip(task.started))
        .collect();
    done.sort_unstable_by(|a, b| b.cmp(a));
    done.truncate(SAMPLE);
    let since = done
        .iter()
        .map(|(_, started)| *started)
        .min()
        .filter(|_| done.len() >= 3 && tasks.iter().any(|task| task.state.is_under_way()))?;
    now.checked_add(
        now.duration_since(since)
            .checked_mul(left.try_into().ok()?)?
            / done.len() as i32,
    )
    .ok()
}

/// The sites that wait for an agent, whose hosts may well be up.
pub(super) fn offline(tasks: &[TaskStatus]) -> Option<String> {
    let waiting: Vec<_> = tasks
        .iter()
        .filter(|task| task.state == TaskState::Waiting)
        .collect();
    let mut absent: Vec<_> = waiting
        .iter()
        .map(|task| {
            task.message
                .trim_start_matches(muster_messages::event::WAITING_FOR)
        })
        .collect();
    absent.sort_unstable();
    absent.dedup();
    (!absent.is_empty()).then(|| {
        printable(&format!(
            "offline, with {} waiting: {}",
            count(waiting.len(), "target"),
            some(absent.into_iter(), 4)
        ))
    })
}

/// The commonest first, each with its targets.
pub(super) fn causes(tasks: &[TaskStatus]) -> Vec<(&Failure, Vec<&TaskStatus>)> {
    let mut groups = BTreeMap::<&Code, (&Failure, Vec<_>)>::new();
    for (failure, task) in tasks
        .iter()
        .filter_map(|task| Some((task.failure.as_ref()?, task)))
    {
        groups
            .entry(&failure.code)
            .or_insert((failure, Vec::new()))
            .1
            .push(task);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|(_, tasks)| std::cmp::Reverse(tasks.len()));
    groups
}

pub(super) fn cause_line((Failure { code, .. }, tasks): &(&Failure, Vec<&TaskStatus>)) -> String {
    let gloss = if *code == Code::SSH_UNREACHABLE {
        " (down, in a site that is online)"
    } else {
        ""
    };
    printable(&format!(
        "{} {code}{gloss}: {}",
        tasks.len(),
        some(tasks.iter().map(|task| &*task.target), 3)
    ))
}

/// A line for each of several sites: first those at work, then those in trouble.
pub(super) fn sites(tasks: &[TaskStatus]) -> Vec<String> {
    let mut sites = HashMap::<&str, BTreeMap<TaskState, usize>>::new();
    tasks.iter().for_each(|task| {
        *sites
            .entry(&task.site)
            .or_default()
            .entry(task.state)
            .or_default() += 1
    });
    let mut sites: Vec<_> = sites.into_iter().collect();
    sites.sort_by_key(|(name, counts)| {
        (
            counts
                .keys()
                .map(|state| super::live::interest(*state))
                .min(),
            *name,
        )
    });
    let width = sites
        .iter()
        .map(|(name, _)| name.len())
        .max()
        .unwrap_or_default()
        .min(24);
    let line = |(name, counts): &(&str, BTreeMap<TaskState, usize>)| {
        let ended = counts
            .iter()
            .filter(|(state, _)| state.has_ended())
            .map(|(_, number)| *number as u64)
            .sum();
        format!(
            "  {name:width$}  {}  {}",
            bar(ended, counts.values().sum::<usize>() as u64, 10),
            tally(counts)
        )
    };
    sites.iter().filter(|_| sites.len() > 1).map(line).collect()
}
