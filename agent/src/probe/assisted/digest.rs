//! What is new in a reading of the assisted service. Nothing here does I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use muster_messages::failure::{Code, Failure};
use muster_messages::stage::{Milestone, Stage};
use muster_messages::wire::sha256_hex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reading;

/// A cluster that stays `ready` for longer was never told to install.
const READY_LIMIT: SignedDuration = SignedDuration::from_mins(1);
/// Further events wait for the next reading, so that a report fits one message.
const EVENTS_AT_ONCE: usize = 50;
const MOST_VALIDATIONS: usize = 50;

#[derive(Default)]
pub(in crate::probe) struct Digest {
    pub(in crate::probe) notes: Vec<Milestone>,
    /// The machine's names.
    pub(in crate::probe) names: Vec<String>,
    /// Set if waiting is of no use.
    pub(in crate::probe) failure: Option<Failure>,
    /// For the next digest.
    pub(in crate::probe) memory: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// By topic, a hash of what was last said of it.
    said: BTreeMap<String, String>,
    /// How many events have been passed on.
    events: usize,
    ready_since: Option<Timestamp>,
}

struct Reader {
    memory: Memory,
    notes: Vec<Milestone>,
}

impl Reading {
    pub(in crate::probe) fn digest(&self, address: IpAddr, memory: &str, now: Timestamp) -> Digest {
        let mut reader = Reader {
            memory: serde_json::from_str(memory).unwrap_or_default(),
            notes: Vec::new(),
        };
        let (cluster, host) = (&self.cluster, own_host(&self.cluster, address));
        for (what, object) in [("cluster", cluster), ("host", host)] {
            reader.status(what, object);
            reader.validations(what, object);
        }
        reader.progress(&host["progress"]);
        reader.events(&self.events);
        let memory = &mut reader.memory;
        memory.ready_since =
            (text(&cluster["status"]) == "ready").then(|| memory.ready_since.unwrap_or(now));
        let is_stuck = memory
            .ready_since
            .is_some_and(|since| since.duration_until(now) > READY_LIMIT);

        let names = [
            &host["requested_hostname"],
            &nested(&host["inventory"])["hostname"],
        ]
        .map(|name| text(name).to_lowercase());
        Digest {
            names: names
                .into_iter()
                .filter(|name| !name.is_empty() && !name.starts_with("localhost"))
                .collect(),
            failure: fatal(cluster, host, is_stuck).map(|cause| {
                Failure::new(
                    Code::ASSISTED_FAILED,
                    format!("the assisted service says that {cause}"),
                    "mend that, and boot the machine from its image again",
                )
            }),
            memory: serde_json::to_string(memory).unwrap_or_default(),
            notes: reader.notes,
        }
    }
}

impl Reader {
    fn status(&mut self, what: &str, object: &Value) {
        let status = text(&object["status"]);
        let is_trouble = [
            "error",
            "cancelled",
            "disconnected",
            "preparing-failed",
            "installing-pending-user-action",
        ]
        .contains(&status);
        if !status.is_empty() {
            self.say_once(
                what,
                is_trouble,
                format!("the {what} is {status}: {}", text(&object["status_info"])),
            );
        }
    }

    fn validations(&mut self, what: &str, object: &Value) {
        let categories = nested(&object["validations_info"]);
        for check in categories
            .as_object()
            .into_iter()
            .flat_map(|all| all.values())
            .flat_map(items)
        {
            let id: String = text(&check["id"]).chars().take(100).collect();
            let (topic, message) = (format!("{what} {id}"), text(&check["message"]));
            let has_room =
                self.memory.said.len() < MOST_VALIDATIONS || self.memory.said.contains_key(&topic);
            match text(&check["status"]) {
                "failure" | "error" if has_room => self.say_once(
                    &topic,
                    true,
                    format!("the {what}'s validation {id} fails: {message}"),
                ),
                "success" if self.memory.said.remove(&topic).is_some() => self.say(
                    false,
                    format!("the {what}'s validation {id} now passes: {message}"),
                ),
                _ => {}
            }
        }
    }

    fn progress(&mut self, progress: &Value) {
        let stage = text(&progress["current_stage"]);
        if !stage.is_empty() {
            let (percent, detail) = (
                progress["installation_percentage"]
                    .as_u64()
                    .unwrap_or_default(),
                text(&progress["progress_info"]),
            );
            self.say_once(
                "progress",
                stage == "Failed",
                format!("the installation is at {percent}%: {stage} {detail}")
                    .trim_end()
                    .to_owned(),
            );
        }
    }

    fn events(&mut self, events: &Value) {
        let Some(events) = events.as_array() else {
            return;
        };
        // A list that has shrunk is that of a service which has started over.
        let seen = Some(self.memory.events)
            .filter(|seen| *seen <= events.len())
            .unwrap_or_default();
        self.memory.events = events.len().min(seen + EVENTS_AT_ONCE);
        for event in &events[seen..self.memory.events] {
            self.say(
                text(&event["severity"]) != "info",
                text(&event["message"]).to_owned(),
            );
        }
    }

    fn say_once(&mut self, topic: &str, is_warning: bool, message: String) {
        let hash = sha256_hex(message.as_bytes())[..12].to_owned();
        if self.memory.said.insert(topic.to_owned(), hash.clone()) != Some(hash) {
            self.say(is_warning, message);
        }
    }

    fn say(&mut self, is_warning: bool, message: String) {
        self.notes.push(Milestone::new(
            if is_warning {
                Stage::AssistedWarning
            } else {
                Stage::AssistedInfo
            },
            message,
        ));
    }
}

/// A cluster in `error`, or one that waits for its user, may still recover.
fn fatal(cluster: &Value, host: &Value, is_stuck: bool) -> Option<String> {
    let (status, progress) = (text(&host["status"]), &host["progress"]);
    match () {
        () if ["error", "cancelled"].contains(&status) => Some(format!(
            "the host is in the state {status}: {}",
            text(&host["status_info"])
        )),
        () if text(&progress["current_stage"]) == "Failed" => Some(format!(
            "the installation failed: {}",
            text(&progress["progress_info"])
        )),
        () if text(&cluster["status"]) == "cancelled" => Some(format!(
            "the installation was cancelled: {}",
            text(&cluster["status_info"])
        )),
        () => is_stuck.then(|| {
            "the cluster has been ready for over a minute, and no installation has started"
                .to_owned()
        }),
    }
}

/// The host with this address, or else the only one.
fn own_host(cluster: &Value, address: IpAddr) -> &Value {
    let has_address = |host: &&Value| {
        let inventory = nested(&host["inventory"]);
        let mut ranges = items(&inventory["interfaces"])
            .iter()
            .flat_map(|nic| [&nic["ipv4_addresses"], &nic["ipv6_addresses"]])
            .flat_map(items);
        ranges.any(|range| {
            text(range).split('/').next().and_then(|ip| ip.parse().ok()) == Some(address)
        })
    };
    match items(&cluster["hosts"]) {
        [only] => only,
        hosts => hosts.iter().find(has_address).unwrap_or(&Value::Null),
    }
}

/// Some fields hold JSON as a string, which may be empty.
fn nested(field: &Value) -> Value {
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

    fn digest(cluster: Value, events: Value, before: &Digest, second: i64) -> Digest {
        Reading { cluster, events }.digest(
            [10, 0, 0, 5].into(),
            &before.memory,
            Timestamp::from_second(second).unwrap(),
        )
    }

    #[test]
    fn only_a_cluster_that_stays_ready_or_is_cancelled_ends_the_wait() {
        let mut last = Digest::default();
        let states = [
            ("ready", 0),
            ("preparing-for-installation", 50),
            ("ready", 70),
            ("error", 200),
            ("ready", 210),
            ("ready", 270),
            ("ready", 271),
            ("cancelled", 272),
        ];
        let ends = states.map(|(status, second)| {
            last = digest(
                json!({"status": status, "validations_info": ""}),
                Value::Null,
                &last,
                second,
            );
            last.failure.is_some()
        });
        assert_eq!(ends, [false, false, false, false, false, false, true, true]);
    }

    #[test]
    fn every_event_is_passed_on_once_also_after_a_flood_or_a_restart() {
        let (mut last, mut said) = (Digest::default(), Vec::new());
        for length in [3, 3, 70, 70, 2] {
            let events = (0..length)
                .map(|number| json!({"severity": "info", "message": number.to_string()}))
                .collect();
            last = digest(json!({}), events, &last, 0);
            said.extend(
                last.notes
                    .iter()
                    .map(|note| note.message.parse::<u32>().unwrap()),
            );
        }
        assert_eq!(said, (0..70).chain(0..2).collect::<Vec<_>>());
    }
}
