//! Canaries, waves, failure budgets and start times.
//!
//! The tests show a job as the first letter of each task's state: `p`ending, `w`aiting, `q`ueued,
//! `v`erifying, `s`ucceeded or `f`ailed.

use std::sync::Arc;

use muster_messages::call::{Intent, Report};
use muster_messages::event::{Action, Step};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::Role;

use super::fixtures::*;
use crate::decide::{Input, JobRecord, TaskRecord, reason_to_pause};

/// A join with a rollout, which a test moves on by hand.
struct Rollout {
    job: JobRecord,
    tasks: Vec<Arc<TaskRecord>>,
    /// The letters of the sites that have no agent.
    offline: &'static str,
    second: i64,
}

impl Rollout {
    /// Creates a join with one host for each letter of `sites`, in the site of that name.
    fn new(rollout: &str, sites: &str) -> Self {
        let hosts: Vec<_> = sites
            .chars()
            .enumerate()
            .map(|(index, site)| format!("{{address: h{index}, site: {site}}}"))
            .collect();
        let hosts = hosts.join(",");
        let job = job_with(&format!(
            "kind: Join, rollout: {{{rollout}}}, hosts: [{hosts}]"
        ));
        Self {
            tasks: pending_tasks(&job),
            job,
            offline: "",
            second: 0,
        }
    }

    fn apply(&mut self, index: usize, input: &Input) {
        self.second += 1;
        if let Some(next) = self.tasks[index].apply(&self.job, input, at(self.second)) {
            self.tasks[index] = Arc::new(next);
        }
    }

    fn steer(&mut self, action: Action) {
        self.second += 1;
        steer(&mut self.job, action, self.second);
    }

    /// Runs the scheduler until nothing more is due, and returns the tasks' states.
    fn settle(&mut self) -> String {
        let offline = self.offline;
        let is_online =
            |role: &Role| !matches!(role, Role::Site(site) if offline.contains(&**site));

        for _ in 0..3 {
            if reason_to_pause(&self.job, &self.tasks).is_some() {
                self.steer(Action::Pause);
            }
            for (index, input) in due(&self.job, &self.tasks, self.second, is_online) {
                self.apply(index, &input);
            }
        }
        let initial = |task: &Arc<TaskRecord>| task.status.state.to_string().remove(0);
        self.tasks.iter().map(initial).collect()
    }

    /// Has an agent claim each task and send `reports`, and the watch see its Node Ready.
    fn run(&mut self, indices: &[usize], reports: &[Report]) -> String {
        for &index in indices {
            let attempt = self.tasks[index].status.attempt;
            self.apply(index, &claim(attempt));
            for report in reports {
                let report = Input::Report(holder(attempt, "a"), Box::new(report.clone()));
                self.apply(index, &report);
            }
            let ready = Input::Observe(watch(attempt), node(MACHINE_ID, None));
            self.apply(index, &ready);
        }
        self.settle()
    }

    fn join(&mut self, indices: &[usize]) -> String {
        let reports = [reserve(Intent::Join), step(Step::Join), Report::Verify];
        self.run(indices, &reports)
    }

    fn find_already_joined(&mut self, indices: &[usize]) -> String {
        self.run(indices, &[reserve(Intent::Keep), Report::Verify])
    }

    fn fail(&mut self, indices: &[usize]) -> String {
        let failure = Failure::new(Code::JOIN_FAILED, "", "");
        self.run(indices, &[Report::Failed(failure)])
    }
}

#[test]
fn a_canary_is_a_host_that_is_really_joined() {
    let mut job = Rollout::new("canary: 1, wave: 25%", "abccccc");
    job.offline = "a";
    assert_eq!(job.settle(), "wqppppp");
    job.offline = "ab";
    assert_eq!(job.settle(), "wwqpppp");

    assert_eq!(job.find_already_joined(&[2]), "wwsqppp");
    assert_eq!(job.join(&[3]), "wwssqqp");
    assert_eq!(job.join(&[4]), "wwsssqp");

    job.offline = "";
    assert_eq!(job.settle(), "pqsssqp");
    assert_eq!(job.join(&[1, 5]), "qsssssq");
}

#[test]
fn waves_of_whole_sites_keep_to_each_sites_limit() {
    let mut job = Rollout::new("wave: 2 sites, siteConcurrency: 1", "abcabc");
    assert_eq!(job.settle(), "qqpppp");
    assert_eq!(job.join(&[0, 1]), "sspqqp");
    assert_eq!(job.join(&[3, 4]), "ssqssp");
}

#[test]
fn a_spent_budget_pauses_the_job_and_only_retries_run_meanwhile() {
    let mut job = Rollout::new("maxFailures: 1, siteConcurrency: 2", "aaaaaazz");
    job.offline = "z";
    assert_eq!(job.settle(), "qqppppww");
    assert_eq!(job.fail(&[0]), "fqqpppww");
    assert_eq!(job.fail(&[1]), "ffppppww");

    job.steer(Action::Retry);
    assert_eq!(job.settle(), "qqppppww");
    job.join(&[0]);
    assert_eq!(job.fail(&[1]), "sfppppww");

    job.steer(Action::Resume);
    assert_eq!(job.settle(), "sfqqppww");
    assert_eq!(job.fail(&[2]), "sffqqpww");
}

#[test]
fn nothing_starts_early_and_the_timeout_counts_from_the_start() {
    const DAY: i64 = 86_400;
    let mut job = Rollout::new("startAt: 1970-01-03T00:00Z", "a");
    assert_eq!(job.job.deadline, at(3 * DAY));

    job.second = 2 * DAY - 1;
    assert_eq!(job.settle(), "p");
    job.second += 1;
    assert_eq!(job.settle(), "q");
}

#[test]
fn a_canary_whose_site_goes_offline_after_the_join_began_is_waited_for() {
    let mut job = Rollout::new("canary: 1", "ab");
    job.settle();
    job.run(&[0], &[reserve(Intent::Join), step(Step::Join)]);

    job.offline = "a";
    job.second = 100;
    assert_eq!(job.settle(), "wp");
}

#[test]
fn a_canary_is_not_passed_by_giving_up_or_by_a_retry_that_changes_nothing() {
    let mut job = Rollout::new("canary: 1", "aaa");
    job.settle();
    for _ in 0..10 {
        job.run(&[0], &[Report::Release("stopped".into())]);
    }
    assert_eq!(job.settle(), "fpp");

    job.steer(Action::Retry);
    job.settle();
    job.find_already_joined(&[0]);
    job.steer(Action::Resume);
    assert_eq!(job.settle(), "sqp");
}

#[test]
fn under_a_budget_a_host_keeps_its_slot_until_its_node_is_ready() {
    let mut job = Rollout::new("maxFailures: 0, siteConcurrency: 1", "aa");
    for input in inputs_until_joining() {
        job.apply(0, &input);
    }
    job.apply(0, &reports(Report::Verify));
    assert_eq!(job.settle(), "vp");
}
