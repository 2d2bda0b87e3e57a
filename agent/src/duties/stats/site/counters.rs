//! Calculates a node's usage from its host's counters, by the same formulas as the kubelet.
//!
//! The counters are readable by every user, so a site needs no Kubernetes credential.

use muster_messages::sample::{Reason, Resources, Usage};

use crate::host::{Reply, Script};

/// Returns the script whose reply [`Counters::parse`] reads.
pub(super) fn script() -> String {
    script_under("")
}

fn script_under(root: &str) -> String {
    let script = Script::new("read the host's counters", include_str!("counters.sh"));
    script.with("root", root).text()
}

/// A host's counters at one moment.
pub(super) struct Counters {
    pub(super) machine_id: String,
    cpu: Option<CpuTime>,
    working_set: Option<f64>,
    pods: Option<f64>,
    disk: Option<Disk>,
}

/// The seconds of CPU time that all processes had used, at some second of the host's uptime.
#[derive(Clone, Copy)]
struct CpuTime {
    used: f64,
    uptime: f64,
}

/// The sizes of a file system, in bytes.
#[derive(Clone, Copy)]
struct Disk {
    capacity: f64,
    used: f64,
    available: f64,
}

impl Counters {
    /// Reads the script's reply. A counter that is not a number counts as missing.
    pub(super) fn parse(reply: &Reply) -> Self {
        Self {
            machine_id: reply.text("machine_id"),
            cpu: cpu_time(reply),
            working_set: working_set(reply),
            pods: reply.all("pods").filter_map(count).reduce(f64::max),
            disk: disk(reply),
        }
    }

    /// Returns the usage now, with the mean CPU usage since the `earlier` counters of this boot.
    pub(super) fn usage_since(&self, earlier: &Self) -> Usage {
        Usage {
            used: Resources {
                cpu: cores(earlier.cpu, self.cpu),
                memory: self.working_set.ok_or(Reason::Missing),
                pods: self.pods.ok_or(Reason::Missing),
                disk: self.disk.map(|disk| disk.used).ok_or(Reason::Missing),
            },
            memory_free: None,
            disk_capacity: self.disk.map(|disk| disk.capacity),
            disk_free: self.disk.map(|disk| disk.available),
        }
    }
}

fn count(text: &str) -> Option<f64> {
    text.parse::<u64>().ok().map(|count| count as f64)
}

fn counter(reply: &Reply, key: &str) -> Option<f64> {
    count(reply.get(key)?)
}

fn cpu_time(reply: &Reply) -> Option<CpuTime> {
    let v2 = counter(reply, "cpu_usage_usec").map(|micros| micros / 1e6);
    let v1 = counter(reply, "cpu_usage_nsec").map(|nanos| nanos / 1e9);
    let uptime = reply.get("uptime")?.split(' ').next()?;
    Some(CpuTime {
        used: v2.or(v1)?,
        uptime: uptime.parse().ok()?,
    })
}

fn cores(earlier: Option<CpuTime>, later: Option<CpuTime>) -> Result<f64, Reason> {
    let (earlier, later) = earlier.zip(later).ok_or(Reason::Missing)?;
    let elapsed = later.uptime - earlier.uptime;
    let used = later.used - earlier.used;
    if elapsed > 0.0 && used >= 0.0 {
        Ok(used / elapsed)
    } else {
        Err(Reason::Impossible)
    }
}

/// Returns the memory in use, less the file cache that the kernel would reclaim first.
fn working_set(reply: &Reply) -> Option<f64> {
    // With cgroup v2, the root cgroup has no total.
    let usage = counter(reply, "memory_usage")
        .or_else(|| Some(counter(reply, "memory_anon")? + counter(reply, "memory_file")?))?;
    let inactive = counter(reply, "memory_inactive_file")
        .or_else(|| counter(reply, "memory_total_inactive_file"))?;
    Some((usage - inactive).max(0.0))
}

fn disk(reply: &Reply) -> Option<Disk> {
    let counts: Option<Vec<f64>> = reply.get("disk")?.split(' ').map(count).collect();
    let [block_size, blocks, free, available] = counts?[..] else {
        return None;
    };
    let is_possible = blocks > 0.0 && free <= blocks && available <= blocks;
    is_possible.then_some(Disk {
        capacity: blocks * block_size,
        used: (blocks - free) * block_size,
        available: available * block_size,
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Runs the script, followed by `suffix`, on a host that has only these files.
    fn run_on(files: &[(&str, &str)], suffix: &str) -> String {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{content}\n")).unwrap();
        }

        let script = script_under(root.path().to_str().unwrap()) + suffix;
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn counters_of(files: &[(&str, &str)]) -> Counters {
        parse(&run_on(files, ""))
    }

    fn parse(reply: &str) -> Counters {
        Counters::parse(&Reply(reply.to_owned()))
    }

    fn at_boot() -> Counters {
        parse("uptime=0.00 0.00\ncpu_usage_usec=0")
    }

    #[test]
    fn a_host_with_cgroup_v2_and_the_systemd_driver_is_measured() {
        let counters = counters_of(&[
            ("etc/machine-id", "abc"),
            ("proc/uptime", "8.00 3.25"),
            ("sys/fs/cgroup/cgroup.controllers", "cpu memory"),
            ("sys/fs/cgroup/cpu.stat", "usage_usec 2000000\nuser_usec 7"),
            (
                "sys/fs/cgroup/memory.stat",
                "anon 500\nfile 300\nfile_mapped 9\ninactive_anon 9\ninactive_file 100",
            ),
            ("sys/fs/cgroup/kubepods.slice/kubepods-pod1.slice/x", ""),
            (
                "sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod2.slice/x",
                "",
            ),
            (
                "sys/fs/cgroup/kubepods.slice/kubepods-besteffort.slice/x",
                "",
            ),
            ("var/lib/kubelet/config.yaml", ""),
        ]);
        let usage = counters.usage_since(&at_boot());

        assert_eq!(counters.machine_id, "abc");
        assert_eq!(usage.used.cpu, Ok(0.25));
        assert_eq!(usage.used.memory, Ok(700.0));
        assert_eq!(usage.used.pods, Ok(2.0));
        assert!(usage.used.disk.unwrap() <= usage.disk_capacity.unwrap());
    }

    #[test]
    fn a_host_with_cgroup_v1_and_the_cgroupfs_driver_is_measured() {
        let counters = counters_of(&[
            ("proc/uptime", "8.00 3.25"),
            ("sys/fs/cgroup/cpuacct/cpuacct.usage", "4000000000"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "900"),
            (
                "sys/fs/cgroup/memory/memory.stat",
                "inactive_file 1\ntotal_inactive_file 100",
            ),
            (
                "sys/fs/cgroup/memory/kubepods/besteffort/pod1/container/x",
                "",
            ),
        ]);

        let expected = Resources {
            cpu: Ok(0.5),
            memory: Ok(800.0),
            pods: Ok(1.0),
            disk: Err(Reason::Missing),
        };
        assert_eq!(counters.usage_since(&at_boot()).used, expected);
    }

    #[test]
    fn the_disk_is_that_of_a_configured_root_directory() {
        for setting in [
            (
                "var/lib/kubelet/kubeadm-flags.env",
                r#"KUBELET_KUBEADM_ARGS="--v=2 --root-dir=/data/kubelet""#,
            ),
            (
                "etc/kubeedge/config/edgecore.yaml",
                "modules:\n  edged:\n    rootDirectory: /data/kubelet",
            ),
        ] {
            let files = [setting, ("data/kubelet/x", ""), ("var/lib/kubelet/x", "")];
            let reply = Reply(run_on(&files, r#"say directory "$directory""#));
            assert_eq!(reply.get("directory"), Some("/data/kubelet"));
        }
    }

    #[test]
    fn nonsense_from_a_host_makes_figures_unknown() {
        let reply = "uptime=NaN\ncpu_usage_usec=5\nmemory_usage=-1\nmemory_inactive_file=0\n\
                     pods=1e999\ndisk=4096 10 11 0";

        let expected = Resources {
            cpu: Err(Reason::Impossible),
            memory: Err(Reason::Missing),
            pods: Err(Reason::Missing),
            disk: Err(Reason::Missing),
        };
        assert_eq!(parse(reply).usage_since(&at_boot()).used, expected);
    }
}
