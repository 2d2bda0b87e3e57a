//! When a job counts as making no progress.

use std::sync::Arc;

use muster_messages::event::Step;
use muster_metrics::Page;

use super::fixtures::{at, join_job, joining, pending_tasks};
use crate::metrics::gauges::JobGauges;

/// Returns the idle time of a job whose only running task has been in `step` for 90 seconds.
fn idle_seconds(step: Step) -> Option<f64> {
    let job = join_job();
    let mut running = joining();
    running.status.step = Some(step);
    let mut tasks = pending_tasks(&job);
    tasks[1] = Arc::new(running);

    let mut gauges = JobGauges::default();
    gauges.add(&job, &tasks, at(90));
    let mut page = Page::default();
    gauges.write(&mut page);

    let page = String::from(page);
    let mut lines = page.lines();
    let series = lines.find(|line| line.starts_with("muster_job_idle_seconds{"))?;
    Some(series.rsplit_once(' ').unwrap().1.parse().unwrap())
}

#[test]
fn a_job_is_not_idle_while_a_node_is_in_its_soak() {
    assert_eq!(idle_seconds(Step::Join), Some(90.0));
    assert_eq!(idle_seconds(Step::Soak), None);
}
