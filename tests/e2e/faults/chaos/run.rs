//! Runs one operation under random faults, and judges it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::checks::{self, Baseline};
use super::fault::Fault;
use super::operation::Operation;
use super::testbed::{RECOVERY_LIMIT, Testbed};
use crate::faults::witness::Witness;
use crate::support::Process;

/// How often a job is retried after the faults have ended.
const MOST_RETRIES: usize = 2;

/// How often each fault was injected, and how the tasks first ended.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) faults: BTreeMap<String, usize>,
    pub(super) outcomes: BTreeMap<String, usize>,
}

/// One seed's operations on a testbed.
pub(super) struct Run<'a> {
    pub(super) testbed: &'a mut Testbed,
    pub(super) tally: &'a mut Tally,
    pub(super) seed: u64,
    /// The most faults in one operation. Fewer are injected if it ends first.
    pub(super) most_faults: usize,
    pub(super) may_fill_store: bool,
    /// The URL from which upgrades download.
    pub(super) mirror: &'a str,
}

impl Run<'_> {
    /// Runs an operation under faults, and then finishes it as a user would.
    pub(super) fn perform(&mut self, operation: Operation) {
        let command = operation.prepare(self.testbed, self.seed, self.mirror);
        self.clear_logs();
        let baseline = Baseline::take(self.testbed, self.seed);

        if operation.is_one_job() {
            let job = self.submit(&command);
            self.inject_faults(operation, &format!("watch {job}"));
            let status = self.wait_for_end(&job);
            self.count_outcomes(operation, &status);
            self.retry_until_done(operation, &baseline, &status);
        } else {
            let earlier_jobs = self.job_ids();
            self.inject_faults(operation, &command);
            for job in &self.job_ids() - &earlier_jobs {
                let status = self.wait_for_end(&job);
                self.count_outcomes(operation, &status);
            }
            self.repeat_until_done(operation, &baseline, &command);
        }
        self.expect_none("leftovers", checks::leftovers);
    }

    fn clear_logs(&self) {
        for witness in &self.testbed.witnesses {
            witness.clear_log();
        }
    }

    fn job_ids(&mut self) -> BTreeSet<String> {
        let jobs = self.testbed.poll("jobs", Value::is_array);
        let id = |job: &Value| job["job"].as_str().unwrap().to_owned();
        jobs.as_array().unwrap().iter().map(id).collect()
    }

    fn submit(&mut self, command: &str) -> String {
        let has_id = |reply: &Value| reply["job"].is_string();
        let reply = self.testbed.poll(&format!("{command} --detach"), has_id);
        reply["job"].as_str().unwrap().to_owned()
    }

    /// Starts and ends random faults while `watched` runs.
    ///
    /// The command is given again if it is killed or can't reach the service.
    fn inject_faults(&mut self, operation: Operation, watched: &str) {
        const UNREACHABLE: Option<i32> = Some(3);

        let mut rng = Rng::with_seed(self.seed * 100 + operation as u64);
        let parts = self.testbed.parts(self.may_fill_store);
        let mut all = Vec::new();
        let mut active = Vec::<(Fault, Instant)>::new();
        let mut has_ended = false;

        while !active.is_empty() || (!has_ended && all.len() < self.most_faults) {
            let (fault, duration) = Fault::draw(&mut rng, &parts);
            if let Some(exited) = self.testbed.cli.take_if(Process::has_exited) {
                has_ended = exited.wait().status != UNREACHABLE;
            }

            let may_start = active.iter().all(|(other, _)| fault.may_overlap(*other));
            if may_start && !has_ended && all.len() < self.most_faults {
                self.testbed.set_fault(fault, true);
                active.push((fault, Instant::now() + duration));
                all.push(fault);
            }
            if self.testbed.cli.is_none() && !has_ended {
                self.testbed.cli = Some(self.testbed.admin().start(watched));
            }

            std::thread::sleep(Duration::from_millis(rng.u64(operation.pace())));
            let is_over = |(_, until): &mut (Fault, Instant)| *until <= Instant::now();
            for (over, _) in Vec::from_iter(active.extract_if(.., is_over)) {
                self.testbed.set_fault(over, false);
            }
            let faults = Vec::from_iter(active.iter().map(|(fault, _)| *fault));
            self.testbed.services.supervise(&faults);
        }

        for fault in &all {
            *self.tally.faults.entry(fault.name()).or_default() += 1;
        }
        self.testbed.cli = None;
        let now = jiff::Timestamp::now();
        eprintln!(
            "{now:.0} {} seed {} {operation:?}: {all:?}",
            self.testbed.name, self.seed
        );
    }

    /// Waits for a job's end, and checks its events. It resumes the job when failures pause it.
    fn wait_for_end(&mut self, job: &str) -> Value {
        let mut status = Value::Null;
        self.testbed
            .wait_until(&format!("the end of {job}"), |testbed| {
                status = testbed.ask(&format!("jobs {job}"));
                if status["paused"].is_string() {
                    testbed.ask(&format!("resume {job} --detach"));
                }
                status["ended"].is_string()
            });
        self.expect_none("events", |testbed| {
            checks::disordered_events(&status, &checks::events_of(testbed, &status))
        });
        status
    }

    fn count_outcomes(&mut self, operation: Operation, job: &Value) {
        for task in job["tasks"].as_array().unwrap() {
            let code = task["failure"]["code"].as_str();
            let outcome = code.or(task["state"].as_str()).unwrap();
            let key = format!("{operation:?} {outcome}");
            *self.tally.outcomes.entry(key).or_default() += 1;
        }
    }

    fn judge(&mut self, baseline: &Baseline, job: &Value) {
        self.wait_for_hosts();
        self.expect_none("repetitions", checks::repetitions);
        self.expect_none("false outcomes", |testbed| {
            checks::false_outcomes(testbed, baseline, job)
        });
    }

    /// Judges a job, and retries it until it has succeeded.
    fn retry_until_done(&mut self, operation: Operation, baseline: &Baseline, first: &Value) {
        let mut job = first.clone();
        for retries in 0.. {
            self.judge(baseline, &job);
            if job["state"] == "succeeded" {
                return;
            }
            assert!(retries < MOST_RETRIES, "the job still fails: {job:#}");

            // A retry is a user's request to run a command or an upgrade again, but never to join twice.
            if operation != Operation::Join {
                self.expect_none("leftovers", |testbed| {
                    let mut found = checks::leftovers(testbed);
                    // A leave that has failed keeps its cordon, and may have reset its host.
                    found.retain(|it| {
                        operation != Operation::Leave || !it.starts_with(&testbed.name)
                    });
                    found
                });
                self.clear_logs();
            }
            let retry = self.submit(&format!("retry {}", job["job"]));
            job = self.wait_for_end(&retry);
        }
    }

    /// Gives a command of several jobs again, and checks that it has then done its work once.
    fn repeat_until_done(&mut self, operation: Operation, baseline: &Baseline, command: &str) {
        self.wait_for_hosts();
        self.testbed.wait_until(command, |testbed| {
            let run = testbed.admin().run(command);
            eprintln!("{command}: {}", run.text());
            // A sync leaves out a site that is offline, and says so.
            if run.text().contains("no agent is online") {
                return false;
            }
            // A replacement that has finished is refused, because its Node is Ready.
            run.status == Some(0) || run.text().contains("node.alive")
        });

        let kind = if operation == Operation::Sync {
            "Sync"
        } else {
            "Join"
        };
        let succeeded =
            |witness: &Witness| json!({"target": witness.host.name, "state": "succeeded"});
        let tasks = Vec::from_iter(self.testbed.witnesses.iter().map(succeeded));
        self.judge(baseline, &json!({"kind": kind, "tasks": tasks}));
    }

    fn wait_for_hosts(&mut self) {
        self.testbed.wait_until("the hosts have booted", |testbed| {
            testbed.witnesses.iter().all(|witness| witness.host.is_up())
        });
    }

    /// Waits until `check` finds nothing. Some things, such as a rollback, take a while.
    #[track_caller]
    fn expect_none(&mut self, what: &str, check: impl Fn(&Testbed) -> Vec<String>) {
        let started = Instant::now();
        let mut last_found = Vec::new();
        let context = format!("seed {}, {what}", self.seed);
        self.testbed.wait_until(what, |testbed| {
            let found = check(testbed);
            let is_late = started.elapsed() > RECOVERY_LIMIT / 2;
            assert!(found.is_empty() || !is_late, "{context}: {found:#?}");
            if !found.is_empty() && last_found != found {
                eprintln!(
                    "{} {context} after {:.0?}: {found:?}",
                    testbed.name,
                    started.elapsed()
                );
            }
            last_found = found;
            last_found.is_empty()
        });
    }
}
