//! What must hold after the faults. The hosts, the cluster and the processes say what has happened.
//!
//! Each check returns the violations that it finds.

use std::collections::{BTreeMap, HashSet};

use futures::TryStreamExt;
use muster_messages::subject::STATE_BUCKET;
use serde_json::{Value, json};

use super::operation::LABEL;
use super::testbed::Testbed;
use crate::faults::witness::Witness;
use crate::maintenance::fixtures::{OLD_PATCH, TARGET};
use crate::support::block_on;

/// What was so when an operation began.
pub(super) struct Baseline {
    seed: u64,
    boot_ids: BTreeMap<String, String>,
}

impl Baseline {
    pub(super) fn take(testbed: &Testbed, seed: u64) -> Self {
        let hosts = testbed.witnesses.iter().map(|witness| &witness.host);
        let boot_ids = hosts
            .map(|host| (host.name.clone(), host.boot_id()))
            .collect();
        Self { seed, boot_ids }
    }
}

/// How far the work on a target has really come.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Untouched,
    Partial,
    Done,
}

impl Progress {
    fn of(has_begun: bool, is_done: bool) -> Self {
        match (has_begun, is_done) {
            (_, true) => Self::Done,
            (true, false) => Self::Partial,
            (false, false) => Self::Untouched,
        }
    }
}

/// Finds the tasks of a job whose outcome is not what has happened.
pub(super) fn false_outcomes(testbed: &Testbed, baseline: &Baseline, job: &Value) -> Vec<String> {
    let kind = job["kind"].as_str().unwrap();
    let judge = |task: &Value| {
        let target = task["target"].as_str().unwrap();
        let progress = progress(testbed, baseline, kind, target);
        let code = task["failure"]["code"].as_str().unwrap_or_default();

        let is_true = match (task["state"].as_str().unwrap(), code) {
            ("succeeded", _) => progress == Progress::Done,
            (_, "upgrade.rolled_back" | "upgrade.failed" | "agent.reverted" | "join.failed") => {
                progress != Progress::Done
            }
            _ => task["changed"] == true || progress == Progress::Untouched,
        };
        (!is_true)
            .then(|| format!("the {kind} of {target} is {progress:?}, but its task is {task}"))
    };
    job["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(judge)
        .collect()
}

fn progress(testbed: &Testbed, baseline: &Baseline, kind: &str, target: &str) -> Progress {
    let seed = baseline.seed.to_string();
    if kind == "AgentUpgrade" {
        return Progress::of(false, testbed.services.running_releases().contains(&seed));
    }

    let is_target = |witness: &&Witness| witness.host.name == target;
    let witness = testbed.witnesses.iter().find(is_target).unwrap();
    let host = &witness.host;
    let node = testbed.cluster.node(target).unwrap_or_default();
    let info = &node["status"]["nodeInfo"];
    let is_ready =
        testbed.cluster.is_ready(target) && info["machineID"] == host.sh("cat /etc/machine-id");

    match kind {
        "Join" => Progress::of(witness.count("start") > 0, is_ready),
        "Exec" => Progress::of(witness.count("command") > 0, witness.count("finished") > 0),
        "Sync" => Progress::of(false, node["metadata"]["labels"][LABEL] == seed),
        "Reboot" => {
            let has_booted = info["bootID"] != baseline.boot_ids[target];
            // A power cut is a boot too, but one that Muster has not caused.
            match (witness.count("reboot") > 0, has_booted && is_ready) {
                (false, true) if !host.has("/var/lib/muster/reboots") => Progress::Untouched,
                (has_begun, is_done) => Progress::of(has_begun, is_done),
            }
        }
        "Upgrade" => Progress::of(
            witness.count("upgrade") > 0,
            is_ready && info["kubeletVersion"] == TARGET,
        ),
        "Leave" => {
            let is_reset = !host.has("/etc/kubernetes/kubelet.conf");
            Progress::of(node.is_null(), node.is_null() && is_reset)
        }
        _ => panic!("no check knows the kind {kind}"),
    }
}

/// Finds what has run twice.
pub(super) fn repetitions(testbed: &Testbed) -> Vec<String> {
    let find = |witness: &Witness| {
        let what = witness.repetition(&testbed.cluster)?;
        Some(format!(
            "{what} on {}:\n{}",
            witness.host.name,
            witness.log()
        ))
    };
    testbed.witnesses.iter().filter_map(find).collect()
}

/// Finds what no job may leave behind, however it ends.
pub(super) fn leftovers(testbed: &Testbed) -> Vec<String> {
    let mut found = Vec::new();
    let mut note = |is_violated: bool, what: String| found.extend(is_violated.then_some(what));

    note(!testbed.are_agents_online(), "an agent is offline".into());
    note(testbed.cluster.tokens_of("j") > 0, "a token is left".into());
    for key in stored_leases(testbed) {
        note(true, format!("a lease is left: {key}"));
    }

    for witness in &testbed.witnesses {
        let name = &witness.host.name;
        let files = witness.leftovers();
        note(!files.is_empty(), format!("{name} still has {files}"));

        let Some(node) = testbed.cluster.node(name) else {
            continue;
        };
        note(
            node["spec"]["unschedulable"] == true,
            format!("{name} is cordoned"),
        );
        note(
            !is_on_a_working_version(testbed, witness, &node),
            format!("{name} is on a broken version"),
        );
    }
    found
}

/// Returns whether a Node is Ready, and its host has one known version installed and running.
fn is_on_a_working_version(testbed: &Testbed, witness: &Witness, node: &Value) -> bool {
    let version = node["status"]["nodeInfo"]["kubeletVersion"]
        .as_str()
        .unwrap();
    let installed = witness.host.sh("/usr/bin/kubeadm version -o short || true
         /usr/bin/kubelet --version || true
         /proc/$(/usr/bin/systemctl show kubelet -p MainPID --value)/exe --version || true");
    [OLD_PATCH, TARGET].contains(&version)
        && installed.matches(version).count() == 3
        && testbed.cluster.is_ready(&witness.host.name)
}

fn stored_leases(testbed: &Testbed) -> Vec<String> {
    let bus = testbed.connect();
    let mut keys: Vec<String> = block_on(async {
        let bucket = bus.jetstream().get_key_value(STATE_BUCKET).await.unwrap();
        bucket.keys().await.unwrap().try_collect().await.unwrap()
    });
    keys.retain(|key| key.starts_with("lease."));
    keys
}

/// Returns the events of a job that has ended, without those that were published twice.
pub(super) fn events_of(testbed: &Testbed, job: &Value) -> Vec<Value> {
    let bus = testbed.connect();
    let subject = format!("muster.v1.events.*.{}.*", job["job"].as_str().unwrap());

    let mut seen = HashSet::new();
    let mut events = Vec::new();
    let mut from = 0;
    while let Some((position, event)) = block_on(bus.next_event_on(&subject, from)).unwrap() {
        from = position + 1;
        if seen.insert(event.id.clone()) {
            events.push(json!(event));
        }
    }
    events
}

/// Finds the targets whose events do not count up, or have an attempt that does not end with its
/// one final event.
pub(super) fn disordered_events(job: &Value, events: &[Value]) -> Vec<String> {
    let mut found = Vec::new();
    let types = Vec::from_iter(events.iter().map(|event| event["type"].as_str().unwrap()));
    if !matches!(
        types[..],
        ["muster.v1.job.accepted", .., "muster.v1.job.ended"]
    ) {
        found.push(format!("the job's events are {types:?}"));
    }

    for task in job["tasks"].as_array().unwrap() {
        let all = events.iter().map(|event| &event["data"]);
        let own = Vec::from_iter(all.filter(|data| data["index"] == task["index"]));

        let counts_up = own
            .iter()
            .zip(1..)
            .all(|(event, number)| event["sequence"] == number);
        let attempts = own.chunk_by(|a, b| a["attempt"] == b["attempt"]);
        let each_attempt_ends = attempts.zip(1..).all(|(attempt, number)| {
            let first_final = attempt.iter().position(|event| event["final"] == true);
            attempt[0]["attempt"] == number && first_final == Some(attempt.len() - 1)
        });
        let ends_as_the_task = own
            .last()
            .is_some_and(|last| last["state"] == task["state"]);

        if !(counts_up && each_attempt_ends && ends_as_the_task) {
            found.push(format!("the events of {} are {own:#?}", task["target"]));
        }
    }
    found
}
