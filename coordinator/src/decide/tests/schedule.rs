//! Which tasks start, wait and expire.

use std::sync::Arc;

use muster_messages::call::Report;
use muster_messages::event::TaskState;
use muster_messages::task::Role;

use super::fixtures::*;
use crate::decide::permit::Permits;
use crate::decide::site::StoredSites;
use crate::decide::{Availability, Input, JobRecord, OutdatedAgent, ScheduleContext, TaskRecord};

#[test]
fn an_offline_site_waits_and_takes_no_slot() {
    let job = join_job();
    let is_online = |role: &Role| *role != Role::Site("off".parse().unwrap());
    let due_at =
        |second, tasks: &[Arc<TaskRecord>]| format!("{:?}", due(&job, tasks, second, is_online));

    let at_index = |index, mut task: TaskRecord| {
        task.status.index = index;
        Arc::new(task)
    };

    let mut tasks = pending_tasks(&job);
    assert_eq!(
        due_at(0, &tasks),
        r#"[(0, Wait("waiting for an agent of site off")), (1, Queue(None)), (2, Queue(None))]"#
    );

    tasks[0] = at_index(0, after(pending(), 0, &[Input::Cancel]));
    tasks[1] = at_index(1, joining());
    tasks[2] = at_index(2, joining());
    assert_eq!(due_at(1, &tasks), "[]");

    let verify_and_renew = [reports(Report::Verify), Input::Renew(holder(1, "a"))];
    tasks[1] = at_index(1, after(joining(), 20, &verify_and_renew));
    assert_eq!(due_at(30, &tasks), "[(2, ClaimExpired), (3, Queue(None))]");
    assert_eq!(
        due_at(615, &tasks),
        "[(1, Expire), (2, Expire), (3, Expire)]"
    );
}

/// Returns the inputs that are due while every role is online, and `role` has an outdated agent.
fn due_with_outdated(role: Role, job: &JobRecord, tasks: &[Arc<TaskRecord>]) -> Vec<Input> {
    let agent = OutdatedAgent {
        name: "old-1".to_owned(),
        role: role.clone(),
        version: "0.0.9".to_owned(),
        lacks: job.job.required_features().into_iter().collect(),
    };
    let context = ScheduleContext {
        now: at(0),
        claim_time: at(0),
        agents: Availability {
            is_online: &|_| true,
            outdated: &|asked| (*asked == role).then(|| agent.clone()),
            impairments: &|_| Default::default(),
        },
        sites: &StoredSites::new(),
        is_settled: true,
    };
    let due = schedule(job, tasks, &context, &Permits::default()).into_iter();
    due.map(|(_, input)| input).collect()
}

#[test]
fn a_task_of_any_kind_waits_for_the_upgrade_of_an_agent_that_it_needs() {
    for job in jobs_of_all_kinds() {
        let task = first_task(&job);
        let kind = job.job.job_kind();
        let cluster = job.placement(0).unwrap().cluster.map(Role::Cluster);

        for role in cluster
            .into_iter()
            .chain([job.pulling_role(0, &task.status.site)])
        {
            let inputs = due_with_outdated(role.clone(), &job, &[Arc::new(task.clone())]);
            let waiting = after_in(&job, task.clone(), 0, &inputs);
            assert_eq!(waiting.status.state, TaskState::Waiting, "{kind}");
            for part in ["old-1", "0.0.9", &kind.to_string()] {
                assert!(waiting.status.message.contains(part), "{waiting:?}");
            }

            let expired = after_in(&job, waiting.clone(), 1, &[Input::Expire]);
            let fix = expired.status.failure.unwrap().fix;
            assert!(fix.starts_with("upgrade the agent old-1"), "{kind}: {fix}");

            let waiting = [Arc::new(waiting)];
            assert!(due_with_outdated(role, &job, &waiting).is_empty());
            let after_upgrade = due(&job, &waiting, 1, |_| true);
            assert!(matches!(after_upgrade[..], [(0, Input::Queue(_))]));
        }
    }
}

#[test]
fn an_outdated_agent_holds_back_only_its_own_site_but_also_what_is_queued() {
    let job = join_job();
    let mut tasks = pending_tasks(&job);
    tasks[0] = Arc::new(after(first_task(&job), 0, &[Input::Queue(None)]));

    let inputs = due_with_outdated(Role::Site("off".parse().unwrap()), &job, &tasks);
    assert!(matches!(
        inputs[..],
        [Input::WaitForUpgrade { .. }, Input::Queue(_)]
    ));
}
