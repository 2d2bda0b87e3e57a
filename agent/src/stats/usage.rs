//! Judges a summary's figures. Nothing here does I/O.

use jiff::{SignedDuration, Timestamp};
use muster_cluster::kubelet::Summary;
use muster_messages::sample::{Reason, Resources, Trouble, Usage};

/// A kubelet takes its figures every 10 to 15 s, and up to every minute on a quiet node.
const OLDEST: SignedDuration = SignedDuration::from_mins(3);
/// An unsigned counter that has gone below zero is far above these.
const MOST_NANO_CORES: f64 = 1e14;
const MOST_BYTES: f64 = 1e18;

pub(super) fn of(node: &str, summary: &Summary) -> Result<Usage, Trouble> {
    if summary.node_name != node {
        let other: String = summary.node_name.escape_debug().take(80).collect();
        return Err(Trouble {
            reason: Reason::WrongNode,
            message: format!("the kubelet there is that of {other}, not of {node}"),
        });
    }
    let figure = |time: Option<Timestamp>, value: Option<f64>, most: f64| match value {
        // A kubelet that has no figure yet writes zero.
        None | Some(0.0) => Err(Reason::Missing),
        Some(value) if !(0.0..=most).contains(&value) => Err(Reason::Impossible),
        Some(_) if time.is_some_and(|time| summary.answered.duration_since(time) > OLDEST) => {
            Err(Reason::Stale)
        }
        Some(value) => Ok(value),
    };
    let size = |bytes: Option<f64>| bytes.filter(|bytes| (0.0..=MOST_BYTES).contains(bytes));
    let (cpu, memory, fs) = (
        summary.cpu.as_ref(),
        summary.memory.as_ref(),
        summary.fs.as_ref(),
    );
    let disk_capacity = fs
        .and_then(|fs| size(fs.capacity_bytes))
        .filter(|bytes| *bytes > 0.0);
    let most_disk = disk_capacity.unwrap_or(MOST_BYTES);
    let used = Resources {
        cpu: cpu.map_or(Err(Reason::Missing), |cpu| {
            Ok(figure(cpu.time, cpu.usage_nano_cores, MOST_NANO_CORES)? / 1e9)
        }),
        memory: memory.map_or(Err(Reason::Missing), |memory| {
            figure(memory.time, memory.working_set_bytes, MOST_BYTES)
        }),
        pods: summary
            .pods
            .map(|count| count as f64)
            .ok_or(Reason::Missing),
        disk: fs.map_or(Err(Reason::Missing), |fs| {
            figure(fs.time, fs.used_bytes, most_disk)
        }),
    };
    Ok(Usage {
        used,
        memory_free: memory.and_then(|memory| size(memory.available_bytes)),
        disk_capacity,
        disk_free: fs
            .and_then(|fs| size(fs.available_bytes))
            .filter(|bytes| *bytes <= most_disk),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(rest: &str) -> Resources<Result<f64, Reason>> {
        let json = format!(r#"{{"node": {{"nodeName": "n", {rest}}}"#);
        of(
            "n",
            &Summary::parse(json.as_bytes(), "2026-01-01T00:10:00Z".parse().unwrap()).unwrap(),
        )
        .unwrap()
        .used
    }

    #[test]
    fn each_figure_is_judged_by_itself() {
        let used = judge(
            r#""cpu": {"time": "2026-01-01T00:09:50Z", "usageNanoCores": 250000000},
               "memory": {"time": "2026-01-01T00:01:00Z", "workingSetBytes": 7},
               "fs": {"time": null, "usedBytes": 11, "capacityBytes": 10}}, "pods": null"#,
        );
        assert_eq!(
            used,
            Resources {
                cpu: Ok(0.25),
                memory: Err(Reason::Stale),
                pods: Ok(0.0),
                disk: Err(Reason::Impossible)
            }
        );
        let used = judge(
            r#""cpu": {"usageNanoCores": 0}, "memory": {"workingSetBytes": 18446744073709551615}, "fs": null}"#,
        );
        let missing = Err(Reason::Missing);
        assert_eq!(
            used,
            Resources {
                cpu: missing,
                memory: Err(Reason::Impossible),
                pods: missing,
                disk: missing
            }
        );
    }
}
