//! Validates the figures in a kubelet's summary. Nothing here does I/O.

use jiff::{SignedDuration, Timestamp};
use muster_cluster::kubelet::Summary;
use muster_messages::sample::{Reason, Resources, Trouble, Usage};

/// The age at which a figure is stale.
///
/// A kubelet takes its figures every 10 to 15 s, and as rarely as once a minute on a quiet node.
const MAX_AGE: SignedDuration = SignedDuration::from_mins(3);

// An unsigned counter that has gone below zero is far above these limits.
const MAX_NANO_CORES: f64 = 1e14;
const MAX_BYTES: f64 = 1e18;

/// Returns the usage in a summary, with the reason for each figure that can't be used.
///
/// Fails if the summary is of another node than `node`.
pub(super) fn from_summary(node: &str, summary: &Summary) -> Result<Usage, Trouble> {
    if summary.node_name != node {
        let other: String = summary.node_name.escape_debug().take(80).collect();
        return Err(Trouble {
            reason: Reason::WrongNode,
            message: format!("the kubelet at that address belongs to {other}, not to {node}"),
        });
    }

    let fs = summary.fs.as_ref();
    let disk_capacity = fs
        .and_then(|fs| plausible_size(fs.capacity_bytes, MAX_BYTES))
        .filter(|bytes| *bytes > 0.0);
    let max_disk = disk_capacity.unwrap_or(MAX_BYTES);

    let used = Resources {
        cpu: cores_used(summary),
        memory: memory_used(summary),
        pods: summary.pods.map(|pods| pods as f64).ok_or(Reason::Missing),
        disk: disk_used(summary, max_disk),
    };
    let memory = summary.memory.as_ref();
    Ok(Usage {
        used,
        memory_free: memory.and_then(|memory| plausible_size(memory.available_bytes, MAX_BYTES)),
        disk_capacity,
        disk_free: fs.and_then(|fs| plausible_size(fs.available_bytes, max_disk)),
    })
}

fn cores_used(summary: &Summary) -> Result<f64, Reason> {
    let cpu = summary.cpu.as_ref().ok_or(Reason::Missing)?;
    let nano_cores = validate(summary, cpu.time, cpu.usage_nano_cores, MAX_NANO_CORES)?;
    Ok(nano_cores / 1e9)
}

fn memory_used(summary: &Summary) -> Result<f64, Reason> {
    let memory = summary.memory.as_ref().ok_or(Reason::Missing)?;
    validate(summary, memory.time, memory.working_set_bytes, MAX_BYTES)
}

fn disk_used(summary: &Summary, max: f64) -> Result<f64, Reason> {
    let fs = summary.fs.as_ref().ok_or(Reason::Missing)?;
    validate(summary, fs.time, fs.used_bytes, max)
}

/// Returns a figure if it is present, at most `max`, and recent.
fn validate(
    summary: &Summary,
    taken: Option<Timestamp>,
    figure: Option<f64>,
    max: f64,
) -> Result<f64, Reason> {
    // A kubelet that has no figure yet writes zero.
    let value = figure.unwrap_or_default();
    if value == 0.0 {
        return Err(Reason::Missing);
    }
    if !(0.0..=max).contains(&value) {
        return Err(Reason::Impossible);
    }
    if taken.is_some_and(|taken| summary.answered.duration_since(taken) > MAX_AGE) {
        return Err(Reason::Stale);
    }
    Ok(value)
}

fn plausible_size(bytes: Option<f64>, max: f64) -> Option<f64> {
    bytes.filter(|bytes| (0.0..=max).contains(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the usage in a summary that continues with `rest` after the node's name.
    fn used(rest: &str) -> Resources<Result<f64, Reason>> {
        let json = format!(r#"{{"node": {{"nodeName": "n", {rest}}}"#);
        let answered = "2026-01-01T00:10:00Z".parse().unwrap();
        let summary = Summary::parse(json.as_bytes(), answered).unwrap();

        from_summary("n", &summary).unwrap().used
    }

    #[test]
    fn each_figure_is_validated_by_itself() {
        let used = used(
            r#""cpu": {"time": "2026-01-01T00:09:50Z", "usageNanoCores": 250000000},
               "memory": {"time": "2026-01-01T00:01:00Z", "workingSetBytes": 7},
               "fs": {"time": null, "usedBytes": 11, "capacityBytes": 10}}, "pods": null"#,
        );

        let expected = Resources {
            cpu: Ok(0.25),
            memory: Err(Reason::Stale),
            pods: Ok(0.0),
            disk: Err(Reason::Impossible),
        };
        assert_eq!(used, expected);
    }

    #[test]
    fn zero_is_missing_and_a_wrapped_counter_is_impossible() {
        let used = used(
            r#""cpu": {"usageNanoCores": 0},
               "memory": {"workingSetBytes": 18446744073709551615},
               "fs": null}"#,
        );

        let expected = Resources {
            cpu: Err(Reason::Missing),
            memory: Err(Reason::Impossible),
            pods: Err(Reason::Missing),
            disk: Err(Reason::Missing),
        };
        assert_eq!(used, expected);
    }
}
