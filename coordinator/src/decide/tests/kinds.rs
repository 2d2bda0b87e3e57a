//! What must hold for every kind of job. A new kind is covered with no edit here.

use muster_messages::call::{Intent, Report};
use muster_messages::event::TaskState;
use muster_messages::failure::Code;
use muster_messages::job::{Completion, Job, JobKind};
use muster_messages::task::{Attempt, Task};
use muster_messages::value::TransferId;
use muster_messages::wire;

use super::fixtures::*;
use crate::decide::transition::Transition;
use crate::decide::{Input, JobRecord, TaskRecord};

const UNSUPPORTED: (TaskState, Option<Code>) = (TaskState::Failed, Some(Code::TASK_UNSUPPORTED));

/// Returns a job's first task once the scheduler has started it and an agent has asked for it.
fn started(job: &JobRecord) -> TaskRecord {
    let (index, start) = due(job, &pending_tasks(job), 0, |_| true).remove(0);
    assert_eq!(index, 0);
    after_in(job, first_task(job), 0, &[start, claim(1)])
}

fn after_report(job: &JobRecord, report: Report) -> TaskRecord {
    after_in(job, started(job), 1, &[reports(report)])
}

fn as_dry_run(mut job: JobRecord) -> JobRecord {
    std::sync::Arc::make_mut(&mut job.job).common_mut().dry_run = true;
    job
}

#[test]
fn every_target_has_work_that_survives_the_wire() {
    for job in jobs_of_all_kinds() {
        for task in pending_tasks(&job) {
            let work = job.work(&task).unwrap();
            assert_eq!(wire::decode::<Task>(&wire::encode(&work)).unwrap(), work);
        }
    }
}

#[test]
fn a_task_succeeds_in_the_way_that_its_policy_names() {
    for job in jobs_of_all_kinds() {
        let inputs = match job.policy().completion {
            Completion::Observed => vec![sees(MACHINE_ID, None)],
            Completion::Verified => vec![
                reports(reserve(Intent::Join)),
                reports(Report::Verify),
                sees(MACHINE_ID, None),
            ],
            completion => vec![reports(final_report(completion).unwrap())],
        };
        let task = after_in(&job, started(&job), 1, &inputs);
        let kind = job.job.job_kind();
        assert_eq!(outcome(&task), (TaskState::Succeeded, None), "{kind}");
    }
}

#[test]
fn the_final_report_of_another_kind_fails_the_task() {
    for job in jobs_of_all_kinds() {
        let mut others = final_reports();
        others.retain(|report| report.completion() != Some(job.policy().completion));
        others.push(Report::Planned(Vec::new()));

        for report in others {
            let task = after_report(&job, report.clone());
            let kind = job.job.job_kind();
            assert_eq!(outcome(&task), UNSUPPORTED, "{kind}: {report:?}");
        }
    }
}

#[test]
fn a_dry_run_ends_with_its_plan_and_fails_if_it_reports_a_change() {
    for job in jobs_of_all_kinds().map(as_dry_run) {
        let kind = job.job.job_kind();
        if job.only_observes() {
            continue;
        }
        let planned = after_report(&job, Report::Planned(Vec::new()));
        assert_eq!(outcome(&planned), (TaskState::Planned, None), "{kind}");

        for change in [Completion::Verified, Completion::Left, Completion::Done] {
            let task = after_report(&job, final_report(change).unwrap());
            assert_eq!(outcome(&task), UNSUPPORTED, "{kind}: {change:?}");
        }
    }
}

#[test]
fn a_join_that_has_reserved_no_name_cannot_verify() {
    let task = after_report(
        &accepted(Job::example(&JobKind::Join).unwrap()),
        Report::Verify,
    );
    assert_eq!(outcome(&task), UNSUPPORTED);
}

#[test]
fn a_tasks_output_is_always_that_of_its_own_attempt() {
    let job = accepted(Job::example(&JobKind::Logs).unwrap());
    let own = TransferId::of(Attempt {
        task: job.task_id(0),
        number: 1,
    });

    // The job's policy is bypassed, so that this covers `Done` whether or not a kind uses it.
    for completion in [Completion::Delivered, Completion::Done] {
        let mut transition = Transition {
            task: started(&job),
            job: &job,
            now: at(1),
        };
        transition.handle_report(&final_report(completion).unwrap());

        let status = transition.task.status;
        assert_eq!(status.state, TaskState::Succeeded);
        assert_eq!(status.output.unwrap().transfer, own);
    }
}

#[test]
fn a_task_with_no_work_fails_instead_of_staying_queued() {
    let mut apply = Job::example(&JobKind::Apply).unwrap();
    if let Job::Apply(apply) = &mut apply {
        apply.uploads.clear();
    }
    let job = accepted(apply);

    let task = after_in(&job, first_task(&job), 0, &[Input::Queue(None)]);
    assert_eq!(outcome(&task), UNSUPPORTED);
}
