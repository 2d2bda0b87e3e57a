//! Every NATS subject that Muster uses.

use crate::event::Event;
use crate::sample::{About, Sample};
use crate::task::{Attempt, Lane, Queue, Role};
use crate::transfer::PartId;
use crate::value::{ClusterName, JobId};

/// The stream of tasks.
pub const TASK_STREAM: &str = "MUSTER_TASKS";
/// The stream of events.
pub const EVENT_STREAM: &str = "MUSTER_EVENTS";
/// The stream of transfers.
pub const TRANSFER_STREAM: &str = "MUSTER_TRANSFERS";
/// The bucket that holds all state.
pub const STATE_BUCKET: &str = "MUSTER_STATE";
/// The stream under that bucket.
pub const STATE_STREAM: &str = "KV_MUSTER_STATE";
/// Users' requests go to this prefix, a dot and the request's name.
pub const API: &str = "muster.v1.api";
/// All events.
pub const EVENTS: &str = "muster.v1.events.>";
/// All tasks.
pub const TASKS: &str = "muster.v1.tasks.>";
/// All parts of transfers.
pub const TRANSFERS: &str = "muster.v1.transfers.*.*";
/// All calls from agents.
pub const CALLS: &str = "muster.v1.calls.*.*";
/// All heartbeats.
pub const HEARTBEATS: &str = "muster.v1.heartbeats.*.*";
/// All calls about CSRs that belong to no job.
pub const RENEWALS: &str = "muster.v1.renewals.*";
/// All samples.
pub const SAMPLES: &str = "muster.v1.metrics.*.*";
pub(crate) const UNDER_METRICS: &str = "muster.v1.metrics.>";
pub(crate) const UNDER_PROGRESS: &str = "muster.v1.progress.>";
/// All progress of uploads.
pub const PROGRESS: &str = "muster.v1.progress.*.*";
/// All questions from coordinators.
pub const EXAMINATIONS: &str = "muster.v1.examinations.*.*";
/// A coordinator that has just started asks here for heartbeats.
pub const ROLL_CALL: &str = "muster.v1.rollcall";

/// Where an event is published: `muster.v1.events.CLUSTER.JOB.TARGET`, with `_job` for the job's own.
pub fn event(event: &Event) -> String {
    let (cluster, job) = event.body.origin();
    let target = event
        .subject
        .as_deref()
        .map_or_else(|| "_job".to_owned(), token);
    format!("muster.v1.events.{cluster}.{job}.{target}")
}

/// All events of one job.
pub fn job_events(cluster: &ClusterName, job: &JobId) -> String {
    format!("muster.v1.events.{cluster}.{job}.*")
}

/// Where the progress of a job's uploads is published.
pub fn progress(cluster: &ClusterName, job: &JobId) -> String {
    format!("muster.v1.progress.{cluster}.{job}")
}

/// Where a sample is published: `muster.v1.metrics.CLUSTER.NODE`, with `_cluster` for the cluster's own.
pub fn sample(Sample { cluster, about, .. }: &Sample) -> String {
    match about {
        About::Node(sample) => format!("muster.v1.metrics.{cluster}.{}", token(&sample.node)),
        About::Cluster(_) => format!("muster.v1.metrics.{cluster}._cluster"),
    }
}

/// All samples of one cluster.
pub fn samples(cluster: &ClusterName) -> String {
    format!("muster.v1.metrics.{cluster}.*")
}

/// Where an attempt waits in a queue. Having its own subject lets the stream refuse a second copy.
pub fn task(queue: &Queue, attempt: &Attempt) -> String {
    format!("{}.{attempt}", queue_prefix(queue))
}

/// All tasks of one job.
pub fn job_tasks(job: &JobId) -> String {
    format!("muster.v1.tasks.*.*.*.{job}.>")
}

/// Where a part of a transfer is stored.
pub fn part(PartId { transfer, part }: &PartId) -> String {
    format!("muster.v1.transfers.{transfer}.{part}")
}

/// All tasks of one queue.
pub fn queue(queue: &Queue) -> String {
    format!("{}.>", queue_prefix(queue))
}

/// The name of a queue's consumer.
pub fn consumer(queue: &Queue) -> String {
    format!(
        "{}_{}",
        queue.lane,
        role_tokens(&queue.role).replace('.', "_")
    )
}

/// Where agents in this role call the coordinator.
pub fn calls(role: &Role) -> String {
    format!("muster.v1.calls.{}", role_tokens(role))
}

/// Where agents in this role send heartbeats.
pub fn heartbeats(role: &Role) -> String {
    format!("muster.v1.heartbeats.{}", role_tokens(role))
}

/// Where a queue's agents ask a cluster's agents about the cluster, and for tickets. A `cluster` of `*` is any.
pub fn tickets(cluster: &str, asker: &Queue) -> String {
    format!(
        "muster.v1.tickets.{cluster}.{}.{}",
        asker.lane,
        role_tokens(&asker.role)
    )
}

/// All such questions for one cluster.
pub fn all_tickets(lane: &Lane, cluster: &ClusterName) -> String {
    format!("muster.v1.tickets.{cluster}.{lane}.*.*")
}

/// The prefix of the answers for agents in this role; for `None`, the coordinators.
pub fn inbox(role: Option<&Role>) -> String {
    format!(
        "{INBOXES}.{}",
        role.map_or_else(|| "coordinator".to_owned(), role_tokens)
    )
}

pub(crate) const INBOXES: &str = "_MUSTER";

/// Whether an answer may go there. NATS lets an asker name any subject, even one that only the answerer may use.
pub fn is_for_answers(subject: &str) -> bool {
    !subject.starts_with('$') && !subject.starts_with("muster.")
}

/// Where the coordinator asks a cluster's agents a question.
pub fn examinations(lane: &Lane, cluster: &ClusterName) -> String {
    format!("muster.v1.examinations.{cluster}.{lane}")
}

/// Where a cluster's agents call about CSRs that belong to no job.
pub fn renewals(cluster: &ClusterName) -> String {
    format!("muster.v1.renewals.{cluster}")
}

fn queue_prefix(queue: &Queue) -> String {
    format!(
        "muster.v1.tasks.{}.{}",
        role_tokens(&queue.role),
        queue.lane
    )
}

fn role_tokens(role: &Role) -> String {
    match role {
        Role::Cluster(name) => format!("cluster.{name}"),
        Role::Site(name) => format!("site.{name}"),
    }
}

/// Names and addresses hold dots and colons, which would split a subject or break other clients.
fn token(text: &str) -> String {
    text.chars()
        .take(128)
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_target_is_one_token() {
        assert_eq!(super::token("shop-1/[fd00::1]:22"), "shop-1__fd00__1__22");
        assert_eq!(super::token("10.0.0.1 *>"), "10_0_0_1___");
    }
}
