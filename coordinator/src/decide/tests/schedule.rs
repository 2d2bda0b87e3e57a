//! Which tasks start, wait and expire.

use std::sync::Arc;

use muster_messages::call::Report;
use muster_messages::task::Role;

use super::fixtures::*;
use crate::decide::{Input, TaskRecord};

#[test]
fn an_offline_site_waits_and_takes_no_slot() {
    let job = join_job();
    let is_online = |role: &Role| *role != Role::Site("off".parse().unwrap());
    let due_at =
        |second, tasks: &[Arc<TaskRecord>]| format!("{:?}", due(&job, tasks, second, is_online));

    let mut tasks = pending_tasks(&job);
    assert_eq!(
        due_at(0, &tasks),
        r#"[(0, Wait("waiting for an agent of site off")), (1, Queue(None)), (2, Queue(None))]"#
    );

    tasks[0] = Arc::new(after(pending(), 0, &[Input::Cancel]));
    tasks[1] = Arc::new(joining());
    tasks[2] = Arc::new(joining());
    assert_eq!(due_at(1, &tasks), "[]");

    let verify_and_renew = [reports(Report::Verify), Input::Renew(holder(1, "a"))];
    tasks[1] = Arc::new(after(joining(), 20, &verify_and_renew));
    assert_eq!(due_at(30, &tasks), "[(2, ClaimExpired), (3, Queue(None))]");
    assert_eq!(
        due_at(615, &tasks),
        "[(1, Expire), (2, Expire), (3, Expire)]"
    );
}
