//! What the hosts, the cluster and the event stream say has happened. None of it is read from
//! Muster's store.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::support::{Cluster, Fleet, Host};

const LOG: &str = "/run/lock/joins";

/// Logs each `kubeadm join` on a host, in a file that a power cut and a full disk leave alone.
pub(super) struct Witness {
    pub(super) host: Host,
}

impl Witness {
    /// Boots a host whose joins are logged. `pause`, in seconds, makes each join long enough for a
    /// fault to land in it.
    pub(super) fn new(name: &str, pause: u32) -> Self {
        let host = Host::new(name);
        host.before_kubeadm_join(&format!(
            "exec 5>>/run/join.lock; /usr/bin/flock -n 5 || echo overlap >>{LOG}; \
             echo start $(date +%s) >>{LOG}
            sleep {pause}; /usr/bin/kubeadm \"$@\" 5>&-; status=$?; echo end $status >>{LOG}; \
              exit $status"
        ));
        Self { host }
    }

    /// Cuts the power and boots the host again. It carries the log over, since `/run` is lost.
    pub(super) fn reboot(&self) {
        let log = self.log();
        self.host.reboot();
        self.host.sh(&format!(
            "printf '%s\\n' '{log}' | cat - {LOG} >{LOG}.new 2>/dev/null || true; \
                 mv {LOG}.new {LOG}"
        ));
    }

    pub(super) fn log(&self) -> String {
        self.host.sh(&format!("cat {LOG} 2>/dev/null || true"))
    }

    pub(super) fn clear_log(&self) {
        self.host.sh(&format!("rm -f {LOG}"));
    }

    /// Returns how the host was joined twice, if it was.
    pub(super) fn double_join(&self, cluster: &Cluster) -> Option<&'static str> {
        let registered = cluster.node(&self.host.name).map(|node| {
            node["metadata"]["creationTimestamp"]
                .as_str()
                .unwrap()
                .parse::<jiff::Timestamp>()
                .unwrap()
        });
        let log = self.log();
        let mut starts = log
            .lines()
            .filter_map(|line| line.strip_prefix("start ")?.parse::<i64>().ok());
        if log.contains("overlap") {
            return Some("two joins ran at once");
        }
        let registered = registered?.as_second();
        if starts.any(|start| start > registered) {
            return Some("a join started after the Node had registered");
        }
        None
    }

    /// Lists what Muster has left on the host: partial uploads, files with a token, and a held
    /// lock.
    pub(super) fn leftovers(&self) -> String {
        self.host.sh(
            "find /var/lib/muster/upload /run/muster -type f 2>/dev/null || true; \
             [ ! -e /var/lib/muster/lock ] || flock -n /var/lib/muster/lock true || echo lock",
        )
    }
}

/// Asserts that each target's events count up, and that each attempt ends with its one final event.
/// Events that were published twice are dropped first.
#[track_caller]
pub(super) fn assert_events_in_order(url: &str, status: &Value) {
    let replay = Fleet::python_client(
        url,
        &[
            "replay",
            &format!("muster.v1.events.*.{}.*", status["job"].as_str().unwrap()),
        ],
    );
    let mut seen = HashSet::new();
    let mut targets = BTreeMap::<u64, Vec<&Value>>::new();
    let events: Vec<_> = replay
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| seen.insert(event["id"].to_string()))
        .collect();
    assert_eq!(events[0]["type"], "muster.v1.job.accepted");
    assert_eq!(events[events.len() - 1]["type"], "muster.v1.job.ended");
    for data in events
        .iter()
        .map(|event| &event["data"])
        .filter(|data| data["index"].is_u64())
    {
        targets
            .entry(data["index"].as_u64().unwrap())
            .or_default()
            .push(data);
    }
    assert_eq!(targets.len(), status["targets"]);
    for (index, all) in targets {
        assert!(
            all.iter()
                .zip(1..)
                .all(|(event, sequence)| event["sequence"] == sequence),
            "{all:#?}"
        );
        for (attempt, number) in all.chunk_by(|a, b| a["attempt"] == b["attempt"]).zip(1..) {
            let first_final = attempt.iter().position(|event| event["final"] == true);
            assert_eq!(attempt[0]["attempt"], number, "{all:#?}");
            assert_eq!(first_final, Some(attempt.len() - 1), "{all:#?}");
        }
        assert_eq!(
            all[all.len() - 1]["state"],
            status["tasks"][index as usize]["state"]
        );
    }
}
