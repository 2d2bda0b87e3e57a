//! A bar that shows how many tasks are in each state.

use std::collections::BTreeMap;

use muster_messages::event::TaskState;
use serde::Serialize;

use super::badge::{Badge, Tone};

/// The number of tasks in each state.
pub(crate) type Counts = BTreeMap<TaskState, usize>;

/// The tones from left to right.
const ORDER: [Tone; 5] = [Tone::Ok, Tone::Bad, Tone::Busy, Tone::Warn, Tone::Idle];
/// The least width of a segment in percent, so that one failure among thousands can be seen.
const LEAST_WIDTH: f64 = 1.0;

#[derive(Serialize)]
pub(crate) struct Bar {
    pub(crate) total: usize,
    pub(crate) ended: usize,
    /// How many have failed, expired, or have an unknown outcome.
    pub(crate) failed: usize,
    /// The share that has ended, rounded down.
    pub(crate) percent: usize,
    segments: Vec<Segment>,
}

#[derive(Serialize)]
struct Segment {
    state: TaskState,
    badge: Badge,
    count: usize,
    /// Its start and its width, in percent.
    x: String,
    width: String,
}

impl From<&Counts> for Bar {
    fn from(counts: &Counts) -> Self {
        let sum = |is_counted: &dyn Fn(TaskState) -> bool| {
            let counted = counts.iter().filter(|(state, _)| is_counted(**state));
            counted.map(|(_, count)| count).sum::<usize>()
        };
        let total = sum(&|_| true);
        let ended = sum(&TaskState::has_ended);

        let mut states = Vec::from_iter(counts.iter().filter(|(_, count)| **count > 0));
        states.sort_by_key(|(state, _)| {
            ORDER
                .iter()
                .position(|tone| *tone == Badge::from(**state).tone)
        });
        let share = |count: usize| (count as f64 * 100.0 / total as f64).max(LEAST_WIDTH);
        let scale = 100.0 / states.iter().map(|(_, count)| share(**count)).sum::<f64>();

        let mut segments = Vec::new();
        let mut x = 0.0;
        for (&state, &count) in states {
            let width = share(count) * scale;
            segments.push(Segment {
                state,
                badge: state.into(),
                count,
                x: format!("{x:.1}"),
                width: format!("{width:.1}"),
            });
            x += width;
        }

        Self {
            total,
            ended,
            failed: sum(&|state| Badge::from(state).tone == Tone::Bad),
            percent: ended * 100 / total.max(1),
            segments,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_among_thousands_is_visible_and_the_bar_is_not_yet_full() {
        let counts = [
            (TaskState::Succeeded, 19_998),
            (TaskState::Failed, 1),
            (TaskState::Running, 1),
        ];
        let bar = Bar::from(&Counts::from(counts));

        let places = Vec::from_iter(bar.segments.iter().map(|it| (&*it.x, &*it.width)));
        assert_eq!(places, [("0.0", "98.0"), ("98.0", "1.0"), ("99.0", "1.0")]);
        assert_eq!((bar.percent, bar.failed), (99, 1));
    }
}
