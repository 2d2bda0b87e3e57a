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

impl Preflight<'_> {
    pub(super) fn system_checks(&self) -> Vec<Check> {
        let mut checks = vec![self.tools(), self.cgroups(), self.other_kubelet()];
        checks.extend(self.clock());
        checks.extend(self.disk());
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
        let message = format!("the host lacks {absent}");
        Check::failed(Code::HOST_TOOL_MISSING, message, fix)
    }

    fn cgroups(&self) -> Check {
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
                format!("these cgroup {version} controllers are off: {off}"),
                "turn them on and reboot; on a Raspberry Pi, add `cgroup_enable=memory \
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
                    format!("the host runs {conflict}, beside which {service} can't start"),
                    "stop and disable it; it may belong to another Kubernetes, such as k3s or \
                     MicroK8s",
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
            "set the one that is wrong, with `timedatectl set-ntp true`",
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
            }
        }

        if shortages.is_empty() {
            let message = free_space.first()?.to_string();
            return Some(Check::passed(Code::HOST_DISK, message));
        }
        let message = shortages.join("; ");
        Some(Check::failed(Code::HOST_DISK, message, "free some space"))
    }
}
