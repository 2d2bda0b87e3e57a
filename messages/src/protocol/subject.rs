//! Every NATS subject that Muster uses.

use std::fmt::Display;

use crate::access::User;
use crate::api::event::Event;
use crate::api::sample::{About, Sample};
use crate::api::{RequestKind, TargetRequest};
use crate::transfer::PartId;
use crate::value::ids::{Attempt, Queue, QueueScope, Role};
use crate::value::session::{ListenerId, SessionAddress};
use crate::value::{ClusterName, JobId, SiteName, TransferId};

/// The stream of tasks.
pub const TASK_STREAM: &str = "MUSTER_TASKS";
/// The stream of events.
pub const EVENT_STREAM: &str = "MUSTER_EVENTS";
/// The stream of transfers.
pub const TRANSFER_STREAM: &str = "MUSTER_TRANSFERS";
/// The bucket that holds all state.
pub const STATE_BUCKET: &str = "MUSTER_STATE";
/// The stream that backs [`STATE_BUCKET`].
pub const STATE_STREAM: &str = "KV_MUSTER_STATE";
/// The stream of the audit log.
pub const AUDIT_STREAM: &str = "MUSTER_AUDIT";
/// The subject of the audit log's records.
pub const AUDIT: &str = "muster.v1.audit";
/// The prefix of the requests of users who are not verified. See [`request`].
pub const API: &str = "muster.v1.api";
/// The prefix of the requests of verified users. See [`user_request`].
pub const USERS: &str = crate::access::SUBJECT_ROOT;
/// All requests of verified users.
pub const USER_REQUESTS: &str = "muster.v1.users.*.*.*";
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
/// All queries from coordinators to cluster agents.
pub const EXAMINATIONS: &str = "muster.v1.examinations.*.*";
/// The prefix of the subjects of sessions. The site, the user and the session's ID come later.
pub const RELAY: &str = "muster.v1.relay";
pub(crate) const RELAY_TO_SITE: &str = "muster.v1.relay.to-site";
pub(crate) const RELAY_TO_USER: &str = "muster.v1.relay.to-user";
/// The subject on which a coordinator that has just started asks for heartbeats.
pub const ROLL_CALL: &str = "muster.v1.rollcall";
/// The prefix of the inboxes of coordinators and agents. See [`inbox`].
pub(crate) const INBOXES: &str = "_MUSTER";

/// Returns the subject of a request by a user who is not verified.
pub fn request(kind: RequestKind) -> String {
    format!("{API}.{kind}")
}

/// Returns the subject of a request by a verified user.
pub fn user_request(user: &User, kind: RequestKind) -> String {
    format!("{}.{kind}", user.subject_prefix())
}

/// Returns an event's subject: `muster.v1.events.CLUSTER.JOB.TARGET`.
///
/// The last token is `_job` for an event about the whole job.
pub fn event(event: &Event) -> String {
    let (cluster, job) = event.body.origin();
    let target = event
        .subject
        .as_deref()
        .unwrap_or(TargetRequest::JOB_ITSELF);
    target_events(cluster, job, target)
}

/// Returns the subject of a target's events. Targets with similar names may share one.
pub fn target_events(cluster: impl Display, job: impl Display, target: &str) -> String {
    format!("muster.v1.events.{cluster}.{job}.{}", token(target))
}

/// Returns the filter for all events of one job.
pub fn job_events(cluster: &ClusterName, job: &JobId) -> String {
    format!("muster.v1.events.{cluster}.{job}.*")
}

/// Returns the subject for the progress of a job's uploads.
pub fn progress(cluster: &ClusterName, job: &JobId) -> String {
    format!("muster.v1.progress.{cluster}.{job}")
}

/// Returns a sample's subject: `muster.v1.metrics.CLUSTER.NODE`.
///
/// The last token is `_cluster` for a sample of the whole cluster.
pub fn sample(Sample { cluster, about, .. }: &Sample) -> String {
    match about {
        About::Node(sample) => format!("muster.v1.metrics.{cluster}.{}", token(&sample.node)),
        About::Cluster(_) => format!("muster.v1.metrics.{cluster}._cluster"),
    }
}

/// Returns the filter for all samples of one cluster.
pub fn samples(cluster: &ClusterName) -> String {
    format!("muster.v1.metrics.{cluster}.*")
}

/// Returns the subject of an attempt in a queue.
///
/// Each attempt has its own, so that the stream can refuse a second copy.
pub fn task(queue: &Queue, attempt: &Attempt) -> String {
    format!("{}.{attempt}", queue_prefix(queue))
}

/// Returns the filter for all tasks of one job.
pub fn job_tasks(job: &JobId) -> String {
    format!("muster.v1.tasks.*.*.*.{job}.>")
}

/// Returns the subject under which a part of a transfer is stored.
pub fn part(PartId { transfer, part }: &PartId) -> String {
    format!("muster.v1.transfers.{transfer}.{part}")
}

/// Returns the filter for all parts of one transfer.
pub fn parts(transfer: &TransferId) -> String {
    format!("muster.v1.transfers.{transfer}.*")
}

/// Returns the filter for all tasks of one queue.
pub fn queue(queue: &Queue) -> String {
    format!("{}.>", queue_prefix(queue))
}

/// Returns the name of a queue's JetStream consumer.
pub fn consumer(queue: &Queue) -> String {
    format!(
        "{}_{}",
        queue.lane,
        role_tokens(&queue.role).replace('.', "_")
    )
}

/// Returns the subject on which agents in this role call the coordinator.
pub fn calls(role: &Role) -> String {
    format!("muster.v1.calls.{}", role_tokens(role))
}

/// Returns the subject on which agents in this role send heartbeats.
pub fn heartbeats(role: &Role) -> String {
    format!("muster.v1.heartbeats.{}", role_tokens(role))
}

/// Returns the subject on which a queue's agents send requests to a cluster agent.
///
/// A `cluster` of `*` matches every cluster.
pub fn tickets(cluster: &str, asker: &Queue) -> String {
    format!(
        "muster.v1.tickets.{cluster}.{}.{}",
        asker.lane,
        role_tokens(&asker.role)
    )
}

/// Returns the filter for all agents' requests to one cluster's agents.
pub fn all_tickets(lane: &QueueScope, cluster: &ClusterName) -> String {
    format!("muster.v1.tickets.{cluster}.{lane}.*.*")
}

/// Returns the inbox prefix of agents in this role, or of coordinators for `None`.
pub fn inbox(role: Option<&Role>) -> String {
    format!(
        "{INBOXES}.{}",
        role.map_or_else(|| "coordinator".to_owned(), role_tokens)
    )
}

/// Returns whether it is safe to send an answer to this reply subject.
///
/// NATS lets a request name any subject, even one that only the responder may publish on.
pub fn is_for_answers(subject: &str) -> bool {
    !subject.starts_with('$') && !subject.starts_with("muster.")
}

/// Returns the subject on which the coordinator sends queries to a cluster's agents.
pub fn examinations(lane: &QueueScope, cluster: &ClusterName) -> String {
    format!("muster.v1.examinations.{cluster}.{lane}")
}

/// Returns the subject on which a cluster's agents call about CSRs that belong to no job.
pub fn renewals(cluster: &ClusterName) -> String {
    format!("muster.v1.renewals.{cluster}")
}

/// Returns the two tokens that stand for a user in a session's subjects.
///
/// All users who are not verified share theirs, which no name can give.
pub fn session_user(verified: Option<&User>) -> String {
    verified.map_or_else(|| "_.unverified".to_owned(), User::tokens)
}

/// Returns the subject of a session's frames from the user.
pub fn session_to_site(SessionAddress { site, user, id }: &SessionAddress) -> String {
    format!("{RELAY_TO_SITE}.{site}.{user}.{id}")
}

/// Returns the subject of a session's frames from the site.
pub fn session_to_user(SessionAddress { site, user, id }: &SessionAddress) -> String {
    format!("{RELAY_TO_USER}.{site}.{user}.{id}")
}

/// Returns the subject on which a user presents a session's grant to one agent.
pub fn session_open(session: &SessionAddress, listener: &ListenerId) -> String {
    format!("{}.{listener}", session_to_site(session))
}

/// Returns the filter for all grants that are presented to one agent.
pub fn session_opens(site: &SiteName, listener: &ListenerId) -> String {
    format!("{RELAY_TO_SITE}.{site}.*.*.*.{listener}")
}

/// Returns the session that a subject from [`session_open`] names.
pub fn session_of(open_subject: &str) -> Option<SessionAddress> {
    let tokens: Vec<_> = open_subject
        .strip_prefix(RELAY_TO_SITE)?
        .split('.')
        .collect();
    let ["", site, name, rights, id, _listener] = tokens[..] else {
        return None;
    };
    let user = format!("{name}.{rights}");
    Some(SessionAddress::new(
        site.parse().ok()?,
        user,
        id.parse().ok()?,
    ))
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

/// Turns a name or an address into one token of a subject.
///
/// A dot would split the token, and a colon would break some clients.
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
