//! The checks of the machine and its operating system.

use jiff::SignedDuration;
use muster_messages::check::Check;
use muster_messages::failure::Code;

use super::{Preflight, missing};
use crate::methods;

/// The programs that run a detached command, so that even `--install` needs them.
const LAUNCH_TOOLS: &[&str] = &["flock", "setsid", "systemctl", "timeout"];
/// With a clock that is further off, a new certificate may not be valid yet, and a Node's Lease
/// looks stale.
const CLOCK_TOLERANCE_SECONDS: u64 = 30;
/// The space for uploads, images and their unpacked layers.
const DATA_MIB: u64 = 1024;
/// About as many files as the images of a network add-on and kube-proxy have.
const MIN_INODES: u64 = 20_000;
/// The kubelet's default threshold for the file system that holds images.
const EVICTION_PERCENT: u64 = 15;

impl Preflight<'_> {
    pub(super) fn system_checks(&self) -> Vec<Check> {
        let mut checks = vec![self.tools(), self.cgroups(), self.other_kubelet()];
        checks.extend(self.clock());
        checks.extend(self.disk());
        checks.extend(self.mounts());
        checks.extend(self.overwritten_files());
        checks
    }

    pub(super) fn can_launch_commands(&self) -> bool {
        missing(LAUNCH_TOOLS, &self.facts.system.tools).is_none()
    }

    fn tools(&self) -> Check {
        let own = self.requirements.tools;
        let Some(absent) = missing(&[LAUNCH_TOOLS, own].concat(), &self.facts.system.tools) else {
            let message = format!("the host has {}", own.join(", "));
            return Check::passed(Code::HOST_TOOL_MISSING, message);
        };

        let fix = if self.can_launch_commands() {
            "add --install, or install what is missing"
        } else {
            "install what is missing; --install itself needs util-linux, coreutils and systemd"
        };
        let message = format!("these programs are missing on the host: {absent}");
        Check::failed(Code::HOST_TOOL_MISSING, message, fix)
    }

    pub(super) fn cgroups(&self) -> Check {
        let system = &self.facts.system;
        let version = if system.has_cgroup_v2 { "v2" } else { "v1" };

        let mut needed = Vec::new();
        if !system.has_cgroup_v2 {
            needed.push("cpuacct");
        }
        needed.extend(["cpu", "cpuset", "memory"]);
        needed.extend(self.requirements.extra_cgroup_controllers);

        match missing(&needed, &system.cgroup_controllers) {
            Some(off) => Check::failed(
                Code::HOST_CGROUPS,
                format!("these cgroup {version} controllers are disabled: {off}"),
                "enable them and reboot; on a Raspberry Pi, add `cgroup_enable=memory \
                 cgroup_memory=1` to cmdline.txt",
            ),
            None => Check::passed(
                Code::HOST_CGROUPS,
                format!("cgroup {version} has {}", needed.join(", ")),
            ),
        }
    }

    fn other_kubelet(&self) -> Check {
        // Clearing Muster's own failed join stops the kubelet that it started.
        let earlier = self.facts.history.unfinished_join();
        let is_own_kubelet = earlier.is_some_and(|join| methods::of(join.method).runs_kubelet());

        let mut conflicts = self.requirements.conflicts.iter();
        match conflicts.find(|conflict| conflict.is_present(&self.facts.system)) {
            Some(conflict) if !is_own_kubelet => {
                let service = self.method.service();
                Check::failed(
                    Code::HOST_KUBELET_RUNNING,
                    format!("the host runs {conflict}, which prevents {service} from starting"),
                    "stop and disable it; it may belong to another Kubernetes distribution, such \
                     as k3s or MicroK8s",
                )
            }
            _ => Check::passed(Code::HOST_KUBELET_RUNNING, "no other kubelet is running"),
        }
    }

    fn clock(&self) -> Option<Check> {
        let ahead = self.facts.system.clock_ahead?;
        if ahead.unsigned_abs() <= CLOCK_TOLERANCE_SECONDS {
            return Some(Check::passed(
                Code::HOST_CLOCK,
                format!("the host's clock is within {CLOCK_TOLERANCE_SECONDS}s of the agent's"),
            ));
        }

        let gap = SignedDuration::from_secs(ahead.saturating_abs());
        let direction = if ahead > 0 { "ahead of" } else { "behind" };
        Some(Check::failed(
            Code::HOST_CLOCK,
            format!("the host's clock is {gap:#} {direction} the agent's"),
            "run `timedatectl set-ntp true` on the machine whose clock is wrong",
        ))
    }

    fn disk(&self) -> Option<Check> {
        let free_space = &self.facts.system.free_space;

        let mut shortages = Vec::new();
        for free in free_space {
            let needed = match free.directory.as_str() {
                "/usr/local" => self.requirements.programs_mib,
                _ => DATA_MIB,
            };
            if free.mib < needed {
                shortages.push(format!("{free} and needs {needed}"));
            } else if let Some(inodes @ ..MIN_INODES) = free.inodes {
                let directory = &free.directory;
                shortages.push(format!(
                    "{directory} has {inodes} free inodes and needs {MIN_INODES}"
                ));
            }
        }
        if !shortages.is_empty() {
            let message = shortages.join("; ");
            return Some(Check::failed(Code::HOST_DISK, message, "free some space"));
        }

        let mut data = free_space
            .iter()
            .filter(|free| free.directory != "/usr/local");
        if let Some(full) = data.find(|free| free.percent < EVICTION_PERCENT) {
            let message = format!(
                "{} is only {}% free; by default, the kubelet evicts pods below \
                 {EVICTION_PERCENT}%",
                full.directory, full.percent
            );
            return Some(Check::warning(Code::HOST_DISK, message, "free some space"));
        }
        Some(Check::passed(
            Code::HOST_DISK,
            free_space.first()?.to_string(),
        ))
    }

    /// Checks that the node's directories can be written, can run programs, and outlast a reboot.
    fn mounts(&self) -> Vec<Check> {
        let system = &self.facts.system;
        let mut checks = Vec::new();

        for (paths, problem, option) in [
            (&system.read_only, "is read-only", "rw"),
            (
                &system.no_exec,
                "is mounted noexec, so no pod could start",
                "exec",
            ),
        ] {
            if let Some(path) = paths.first() {
                let message = format!("the file system of {path} {problem}");
                let fix = format!("remount it with the option {option}, and update /etc/fstab");
                checks.push(Check::failed(Code::HOST_DISK, message, fix));
            }
        }

        if !system.next_boot.in_memory.is_empty() {
            let paths = system.next_boot.in_memory.join(", ");
            let message =
                format!("a reboot would lose {paths}, because the file system is in memory");
            checks.push(Check::warning(
                Code::HOST_REBOOT,
                message,
                "mount a disk there",
            ));
        }
        checks
    }

    /// Names the files that the join replaces, and where it keeps them.
    fn overwritten_files(&self) -> Vec<Check> {
        self.facts
            .files_to_keep(self.method)
            .map(|path| {
                Check::warning(
                    Code::HOST_DATA_LOSS,
                    format!(
                        "the join replaces {path}, and keeps the old file as {path}.before-muster"
                    ),
                    "pass any settings that you still need with --kubelet-arg",
                )
            })
            .collect()
    }
}
