//! Works out what is new in a snapshot of the assisted service. Nothing here does I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use muster_messages::failure::{Code, Failure};
use muster_messages::stage::{Milestone, Stage};
use muster_messages::wire::sha256_hex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::Snapshot;

/// How long a cluster may stay `ready`. One that stays longer was never told to install.
const READY_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// How many events one digest passes on, so that its report fits in one message.
const MAX_EVENTS: usize = 50;

/// How many topics are remembered. Further failing validations are not reported.
const MAX_TOPICS: usize = 50;

const MAX_VALIDATION_ID_CHARS: usize = 100;

/// The statuses of a cluster or a host that are reported as warnings.
const BAD_STATUSES: [&str; 5] = [
    "error",
    "cancelled",
    "disconnected",
    "preparing-failed",
    "installing-pending-user-action",
];

/// What a snapshot adds to the earlier ones.
#[derive(Default)]
pub(crate) struct Digest {
    /// What has changed, for the user.
    pub(crate) notes: Vec<Milestone>,
    /// The machine's host names.
    pub(crate) names: Vec<String>,
    /// Why the installation can't succeed, if it can't.
    pub(crate) failure: Option<Failure>,
    /// The input for the next digest. The coordinator stores it, so any agent can continue.
    pub(crate) memory: String,
}

impl Digest {
    /// Digests a snapshot of the machine at `address`, given the previous digest's `memory`.
    pub(crate) fn of(snapshot: &Snapshot, address: IpAddr, memory: &str, now: Timestamp) -> Self {
        let cluster = &snapshot.cluster;
        let host = find_host(cluster, address);

        let mut changes = Changes {
            memory: serde_json::from_str(memory).unwrap_or_default(),
            notes: Vec::new(),
        };
        for (subject, object) in [("cluster", cluster), ("host", host)] {
            changes.note_status(subject, object);
            changes.note_validations(subject, object);
        }
        changes.note_progress(&host["progress"]);
        changes.note_events(&snapshot.events);

        let is_stuck = changes.memory.time_ready(cluster, now) > READY_TIMEOUT;
        let failure = fatal_problem(cluster, host, is_stuck).map(|problem| {
            Failure::new(
                Code::ASSISTED_FAILED,
                format!("the assisted service says that {problem}"),
                "fix that error, then boot the machine from its image again",
            )
        });

        Self {
            notes: changes.notes,
            names: host_names(host),
            failure,
            memory: serde_json::to_string(&changes.memory).unwrap_or_default(),
        }
    }
}

/// What has been reported so far. It is stored, so its field names are fixed.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// A hash of the last note on each topic.
    said: BTreeMap<String, String>,
    /// How many events have been passed on.
    events: usize,
    /// Since when the cluster has had the status `ready`.
    ready_since: Option<Timestamp>,
}

impl Memory {
    /// Notes whether the cluster is `ready`, and returns for how long it has been.
    fn time_ready(&mut self, cluster: &Value, now: Timestamp) -> SignedDuration {
        if text(&cluster["status"]) != "ready" {
            self.ready_since = None;
            return SignedDuration::ZERO;
        }
        self.ready_since.get_or_insert(now).duration_until(now)
    }
}

/// Collects a note for each thing that differs from the memory.
struct Changes {
    memory: Memory,
    notes: Vec<Milestone>,
}

impl Changes {
    fn note_status(&mut self, subject: &str, object: &Value) {
        let status = text(&object["status"]);
        if status.is_empty() {
            return;
        }

        let message = format!(
            "the {subject} is {status}: {}",
            text(&object["status_info"])
        );
        self.note_if_new(subject, warning_if(BAD_STATUSES.contains(&status)), message);
    }

    fn note_validations(&mut self, subject: &str, object: &Value) {
        let Value::Object(categories) = nested_json(&object["validations_info"]) else {
            return;
        };
        for validation in categories.values().flat_map(items) {
            self.note_validation(subject, validation);
        }
    }

    /// Notes a validation that fails, or one that passes after it has failed.
    fn note_validation(&mut self, subject: &str, validation: &Value) {
        let id = text(&validation["id"]);
        let id: String = id.chars().take(MAX_VALIDATION_ID_CHARS).collect();
        let topic = format!("{subject} {id}");
        let detail = text(&validation["message"]);

        let was_failing = self.memory.said.contains_key(&topic);
        let has_room = self.memory.said.len() < MAX_TOPICS;
        match text(&validation["status"]) {
            "failure" | "error" if was_failing || has_room => {
                let message = format!("the {subject}'s validation {id} fails: {detail}");
                self.note_if_new(&topic, Stage::AssistedWarning, message);
            }
            "success" if was_failing => {
                self.memory.said.remove(&topic);
                let message = format!("the {subject}'s validation {id} now passes: {detail}");
                self.notes
                    .push(Milestone::new(Stage::AssistedInfo, message));
            }
            _ => {}
        }
    }

    fn note_progress(&mut self, progress: &Value) {
        let stage = text(&progress["current_stage"]);
        if stage.is_empty() {
            return;
        }

        let percent = progress["installation_percentage"].as_u64().unwrap_or(0);
        let detail = text(&progress["progress_info"]);
        let message = format!("the installation is at {percent}%: {stage} {detail}");
        let message = message.trim_end().to_owned();
        self.note_if_new("progress", warning_if(stage == "Failed"), message);
    }

    /// Passes on the next events. Those beyond [`MAX_EVENTS`] wait for the next snapshot.
    fn note_events(&mut self, events: &Value) {
        let Some(events) = events.as_array() else {
            return;
        };
        if self.memory.events > events.len() {
            // The list has shrunk, so the service has started over.
            self.memory.events = 0;
        }

        for event in events.iter().skip(self.memory.events).take(MAX_EVENTS) {
            let stage = warning_if(text(&event["severity"]) != "info");
            let message = text(&event["message"]).to_owned();
            self.notes.push(Milestone::new(stage, message));
            self.memory.events += 1;
        }
    }

    /// Adds a note, unless it repeats the last one on its topic.
    fn note_if_new(&mut self, topic: &str, stage: Stage, message: String) {
        let hash = sha256_hex(message.as_bytes())[..12].to_owned();
        if self.memory.said.get(topic) != Some(&hash) {
            self.memory.said.insert(topic.to_owned(), hash);
            self.notes.push(Milestone::new(stage, message));
        }
    }
}

fn warning_if(is_bad: bool) -> Stage {
    if is_bad {
        Stage::AssistedWarning
    } else {
        Stage::AssistedInfo
    }
}

/// Returns why the installation can't succeed, if it can't.
///
/// A cluster in `error`, or one that waits for its user, may still recover.
fn fatal_problem(cluster: &Value, host: &Value, is_stuck: bool) -> Option<String> {
    let host_status = text(&host["status"]);
    if matches!(host_status, "error" | "cancelled") {
        let detail = text(&host["status_info"]);
        return Some(format!("the host is in the state {host_status}: {detail}"));
    }

    let progress = &host["progress"];
    if text(&progress["current_stage"]) == "Failed" {
        let detail = text(&progress["progress_info"]);
        return Some(format!("the installation failed: {detail}"));
    }

    if text(&cluster["status"]) == "cancelled" {
        let detail = text(&cluster["status_info"]);
        return Some(format!("the installation was cancelled: {detail}"));
    }

    if is_stuck {
        let problem =
            "the cluster has been ready for over a minute, and no installation has started";
        return Some(problem.to_owned());
    }
    None
}

/// Returns the cluster's only host, or else the one with this address, or else null.
fn find_host(cluster: &Value, address: IpAddr) -> &Value {
    match items(&cluster["hosts"]) {
        [only] => only,
        hosts => hosts
            .iter()
            .find(|host| has_address(host, address))
            .unwrap_or(&Value::Null),
    }
}

fn has_address(host: &Value, address: IpAddr) -> bool {
    let inventory = nested_json(&host["inventory"]);
    items(&inventory["interfaces"])
        .iter()
        .flat_map(|interface| [&interface["ipv4_addresses"], &interface["ipv6_addresses"]])
        .flat_map(items)
        .filter_map(|cidr| text(cidr).split('/').next())
        .any(|ip| ip.parse() == Ok(address))
}

/// Returns the name that was requested for a host and the one it has, unless they are placeholders.
fn host_names(host: &Value) -> Vec<String> {
    let inventory = nested_json(&host["inventory"]);
    [&host["requested_hostname"], &inventory["hostname"]]
        .into_iter()
        .map(|name| text(name).to_lowercase())
        .filter(|name| !name.is_empty() && !name.starts_with("localhost"))
        .collect()
}

/// Parses a field that holds JSON as a string, which may be empty.
fn nested_json(field: &Value) -> Value {
    serde_json::from_str(text(field)).unwrap_or_default()
}

fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

fn items(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest(cluster: Value, events: Value, previous: &Digest, second: i64) -> Digest {
        let snapshot = Snapshot { cluster, events };
        let now = Timestamp::from_second(second).unwrap();
        Digest::of(&snapshot, [10, 0, 0, 5].into(), &previous.memory, now)
    }

    #[test]
    fn only_a_cluster_that_stays_ready_or_is_cancelled_ends_the_wait() {
        let history = [
            (0, "ready"),
            (50, "preparing-for-installation"),
            (70, "ready"),
            (200, "error"),
            (210, "ready"),
            (270, "ready"),
            (271, "ready"),
            (272, "cancelled"),
        ];

        let mut last = Digest::default();
        let mut failed_at = Vec::new();
        for (second, status) in history {
            let cluster = json!({"status": status, "validations_info": ""});
            last = digest(cluster, Value::Null, &last, second);
            if last.failure.is_some() {
                failed_at.push(second);
            }
        }
        assert_eq!(failed_at, [271, 272]);
    }

    #[test]
    fn every_event_is_passed_on_once_also_after_a_flood_or_a_restart() {
        let mut last = Digest::default();
        let mut passed_on = Vec::new();
        for length in [3, 3, 70, 70, 2] {
            let events = (0..length)
                .map(|number| json!({"severity": "info", "message": number.to_string()}))
                .collect();
            last = digest(json!({}), events, &last, 0);
            for note in &last.notes {
                passed_on.push(note.message.parse::<u32>().unwrap());
            }
        }

        let expected: Vec<_> = (0..70).chain(0..2).collect();
        assert_eq!(passed_on, expected);
    }
}
