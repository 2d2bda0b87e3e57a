//! Jobs and nodes as rows of a table, which several pages have.

use bytesize::ByteSize;
use muster_messages::api::JobInfo;
use muster_messages::nodes::Figure;
use serde::Serialize;
use serde_json::{Value, json};

use crate::data::{Node, Usage};
use crate::view::{Badge, Bar, Tone, count};

/// The taint of a cordoned Node.
const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// From this share in percent, a resource is marked as nearly used up.
const HIGH_USAGE: f64 = 90.0;

/// Returns what a job does, such as `Upgrade of 600 targets`.
pub(super) fn job_title(job: &JobInfo) -> String {
    let dry_run = if job.dry_run { " (dry run)" } else { "" };
    format!("{} of {}{dry_run}", job.kind, count(job.targets, "target"))
}

pub(super) fn job_row(job: &JobInfo) -> Value {
    json!({
        "id": job.job,
        "title": job_title(job),
        "badge": Badge::from(job.state),
        "bar": Bar::from(&job.counts),
        "cluster": job.cluster,
        "by": job.by,
        "verified": job.verified,
        "created": job.created,
        "ended": job.ended,
        "deadline": job.deadline,
        "paused": job.paused,
    })
}

pub(super) fn node_badge(node: &Node) -> Badge {
    let has_joined = node.details.host.as_ref().is_some_and(|host| host.joined);
    match &node.details.node {
        _ if !node.is_current => Tone::Idle.badge("Unknown"),
        None if has_joined => Tone::Bad.badge("Missing"),
        None => Tone::Idle.badge("Not joined"),
        Some(object) if !object.ready => Tone::Bad.badge("Not Ready"),
        Some(object)
            if object
                .taints
                .iter()
                .any(|taint| *taint.key == *UNSCHEDULABLE) =>
        {
            Tone::Warn.badge("Cordoned")
        }
        Some(_) => Tone::Ok.badge("Ready"),
    }
}

/// Returns a node with its usage. `usage` is `None` while that is being read.
pub(super) fn node_row(node: &Node, usage: Option<&Usage>) -> Value {
    let name = &node.details.name;
    let figures = usage.and_then(|usage| usage.get(&(node.cluster.clone(), name.to_string())));
    let unknown = if usage.is_none() {
        "Measuring"
    } else {
        "No data"
    };
    let bytes = |amount: f64| ByteSize(amount as u64).to_string();

    json!({
        "name": name,
        "link": format!("/nodes/{}/{name}", node.cluster),
        "cluster": node.cluster,
        "site": node.site,
        "badge": node_badge(node),
        "version": node.version(),
        "address": node.address(),
        "meters": [
            Meter::new("CPU", figures.map(|it| &it.cpu), unknown, |cores| format!("{cores:.2} cores")),
            Meter::new("Memory", figures.map(|it| &it.memory), unknown, bytes),
            Meter::new("Disk", figures.map(|it| &it.disk), unknown, bytes),
        ],
    })
}

/// How much of one resource is in use.
#[derive(Serialize)]
struct Meter {
    name: &'static str,
    percent: Option<u8>,
    is_high: bool,
    /// The amounts, or why they are not known.
    detail: String,
    /// What stands in place of a percentage that is not known.
    placeholder: &'static str,
}

impl Meter {
    fn new(
        name: &'static str,
        figure: Option<&Figure>,
        placeholder: &'static str,
        write: impl Fn(f64) -> String,
    ) -> Self {
        let amounts = figure
            .and_then(|it| it.used.zip(it.capacity))
            .filter(|(_, capacity)| *capacity > 0.0);
        let share = amounts.map(|(used, capacity)| (used * 100.0 / capacity).min(100.0));
        let detail = match (amounts, figure.and_then(|it| it.unknown.as_ref())) {
            (Some((used, capacity)), _) => format!("{} of {}", write(used), write(capacity)),
            (None, Some(trouble)) => trouble.message.clone(),
            (None, None) => String::new(),
        };

        Self {
            name,
            percent: share.map(|share| share.round() as u8),
            is_high: share.is_some_and(|share| share >= HIGH_USAGE),
            detail,
            placeholder,
        }
    }
}
