//! The part of a task's state machine that handles reports from the holder of its claim.

use muster_messages::call::Report;
use muster_messages::event::{Step, TaskState};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Completion;
use muster_messages::nodes::NodeList;
use muster_messages::task::Attempt;
use muster_messages::transfer::Transfer;
use muster_messages::value::{HostKey, TransferId};

use super::failure::{self, Ending};
use super::job::JobRecord;
use super::task::NodeWatch;
use super::transition::Transition;

impl JobRecord {
    /// Returns whether an agent of this job may send `report`.
    ///
    /// A final report must be the one that ends the job's kind. A dry run must not report a change,
    /// and a real run must not end with a plan.
    pub(crate) fn expects(&self, report: &Report) -> bool {
        let completion = match report {
            Report::Planned(_) => return self.is_dry_run(),
            Report::Reserve { .. } => Some(Completion::Verified),
            other => other.completion(),
        };
        let Some(completion) = completion else {
            return true;
        };

        // These reports carry a result that a dry run has too.
        let fits_dry_run = matches!(
            completion,
            Completion::Rendered | Completion::Scanned | Completion::Listed | Completion::Delivered
        );
        completion == self.policy().completion && (fits_dry_run || !self.is_dry_run())
    }
}

impl Transition<'_> {
    /// Handles a report that the job [expects](JobRecord::expects).
    pub(super) fn handle_report(&mut self, report: &Report) {
        match report {
            Report::Failed(failure) => self.fail_as_reported(failure),
            Report::TimedOut { evidence } => self.time_out(evidence),
            Report::Release(reason) => self.start_next_attempt(reason),
            progress => self.handle_progress(progress),
        }
    }

    /// Handles a report of work done. Once the task is verifying, the agent has none left to do.
    fn handle_progress(&mut self, report: &Report) {
        if self.task.status.state != TaskState::Running {
            return;
        }
        let has_reserved = self.task.current_watch().is_some();

        match report {
            Report::Step { step, message } => self.begin_step(*step, message),
            Report::Checked { node, checks } => {
                let status = &mut self.task.status;
                status.node = node.clone().or(status.node.take());
                // That one check is the coordinator's own.
                status
                    .checks
                    .retain(|check| check.code == Code::NODE_DIFFERS);
                status.checks.splice(..0, checks.iter().cloned());
            }
            Report::Reserve {
                machine,
                intent,
                awaits_serving,
            } if !has_reserved => self.start_watch(NodeWatch {
                attempt: self.task.status.attempt,
                machine: machine.clone(),
                intent: *intent,
                awaits_serving: *awaits_serving,
            }),
            Report::Verify if has_reserved => self.start_verifying(),
            Report::Verify => self.fail(failure::unexpected_report(self.job)),
            Report::Planned(plan) => self.finish_dry_run(plan),
            Report::Done { message, output } => {
                if let Some(output) = output {
                    self.set_output(output);
                }
                self.finish(TaskState::Succeeded, message.clone());
            }
            Report::Left(message) => self.finish(TaskState::Succeeded, message.clone()),
            Report::Rendered { message, sealed } => {
                self.task.user_data.clone_from(sealed);
                self.finish(TaskState::Succeeded, message.clone());
            }
            Report::Scanned(key) => self.finish_scan(key),
            Report::Listed(list) => self.finish_listing(list),
            Report::Delivered {
                message,
                output,
                failure,
            } => {
                self.set_output(output);
                match failure {
                    Some(failure) => self.fail(Ending::failed(failure.clone())),
                    None => self.succeed_or_plan(message.clone()),
                }
            }
            _ => {}
        }
    }

    fn begin_step(&mut self, step: Step, message: &str) {
        if !self.may_begin(step) {
            self.fail(failure::canceled(&self.task, self.job));
            return;
        }
        self.task.status.changed |= step.changes_target();
        self.task.has_uploaded |= matches!(step, Step::Upload | Step::Download);
        self.enter(TaskState::Running, Some(step), message);
    }

    fn start_watch(&mut self, watch: NodeWatch) {
        self.task.status.node = Some(watch.machine.name.clone());
        self.task.watch = Some(Box::new(watch));
        self.task.observed_mut().latest = None;
    }

    fn finish_dry_run(&mut self, plan: &[String]) {
        self.task.status.plan = plan.to_vec();
        let message = "the checks passed; nothing was changed".to_owned();
        self.finish(TaskState::Planned, message);
    }

    fn finish_scan(&mut self, key: &HostKey) {
        let verb = if self.job.is_dry_run() {
            "has"
        } else {
            "pinned"
        };
        self.task.status.host_key = Some(key.clone());
        self.succeed_or_plan(format!("{verb} {}", key.fingerprint()));
    }

    fn finish_listing(&mut self, list: &NodeList) {
        let ready = list.nodes.iter().filter(|node| node.ready).count();
        let mut message = format!("{ready} of {} nodes are Ready", list.nodes.len());
        if list.next.is_some() {
            message.push_str("; use the `nodes` API request to list the rest");
        }
        self.task.status.list = Some(Box::new(list.clone()));
        self.finish(TaskState::Succeeded, message);
    }

    /// Ends the task as succeeded, or as planned in a dry run.
    fn succeed_or_plan(&mut self, message: String) {
        let state = if self.job.is_dry_run() {
            TaskState::Planned
        } else {
            TaskState::Succeeded
        };
        self.finish(state, message);
    }

    /// Records the task's output under the attempt's own transfer id, whatever id the agent gave.
    /// An agent must not be able to point at another attempt's transfer.
    fn set_output(&mut self, output: &Transfer) {
        let status = &mut self.task.status;
        let attempt = Attempt {
            task: self.job.task_id(status.index),
            number: status.attempt,
        };
        status.output = Some(Transfer {
            transfer: TransferId::of(attempt),
            ..output.clone()
        });
    }

    fn fail_as_reported(&mut self, failure: &Failure) {
        let is_outage = failure.code == Code::CLUSTER_UNREACHABLE && self.job.waits_out_outages();
        if is_outage && self.has_attempts_left() {
            return self.start_next_attempt(&format!(
                "could not reach the cluster ({})",
                failure.message
            ));
        }

        // If the connection is lost after a command has started, nobody knows how it ended.
        let has_lost_host = self.task.status.changed && failure.code.area() == "ssh";
        if has_lost_host || failure.code == Code::EXEC_UNKNOWN {
            self.fail(Ending::unknown(failure.clone()));
        } else {
            self.fail(Ending::failed(failure.clone()));
        }
    }

    fn time_out(&mut self, evidence: &[String]) {
        let mut ending = failure::expired(&self.task, self.job, self.now);
        ending.failure = ending.failure.with_evidence(evidence.to_vec());
        self.fail(ending);
    }
}
