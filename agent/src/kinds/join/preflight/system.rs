//! The machine and its operating system.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::Method;

use super::{Candidate, LAUNCHERS, missing};
use crate::kinds::join::keadm;

/// Beyond this, a fresh certificate may not be valid yet, and a Node's lease looks stale.
const CLOCK_TOLERANCE: u64 = 30;
/// For the staged uploads, the images and their unpacked layers.
const DATA_MIB: u64 = 1024;
/// For keadm and edgecore.
const PROGRAMS_MIB: u64 = 400;

impl Candidate<'_> {
    pub(super) fn tools(&self) -> Option<Check> {
        let own: &[&str] = match self.method {
            // keadm itself calls bash and pidof.
            Method::Keadm => &["bash", "gzip", "pidof", "sha256sum", "tar"],
            Method::Kubeadm => &["kubeadm", "kubelet"],
        };
        let present = &self.facts.system.tools;
        let fix = match missing(&LAUNCHERS, present) {
            Some(_) => {
                "install what is missing; --install itself needs util-linux, coreutils and systemd"
            }
            None => "add --install, or install what is missing",
        };
        Some(match missing(&[&LAUNCHERS, own].concat(), present) {
            Some(tools) => Check::failed(
                Code::HOST_TOOL_MISSING,
                format!("the host lacks {tools}"),
                fix,
            ),
            None => Check::passed(
                Code::HOST_TOOL_MISSING,
                format!("the host has {}", own.join(", ")),
            ),
        })
    }

    pub(super) fn cpu(&self) -> Option<Check> {
        self.only_for(Method::Keadm)?;
        let passed = |arch| {
            Check::passed(
                Code::HOST_CPU,
                format!("{} runs KubeEdge's build for {arch}", self.facts.system.cpu),
            )
        };
        Some(keadm::architecture(&self.facts.system).map_or_else(Check::from, passed))
    }

    pub(super) fn userland(&self) -> Option<Check> {
        self.only_for(Method::Keadm)?;
        Some(match self.facts.system.libc.as_str() {
            "" => Check::failed(
                Code::HOST_USERLAND,
                "the host's C library is not glibc",
                "use a system with glibc, such as Debian",
            ),
            libc => Check::passed(Code::HOST_USERLAND, format!("the host has {libc}")),
        })
    }

    pub(super) fn cgroups(&self) -> Option<Check> {
        let system = &self.facts.system;
        let (version, mut needed) = if system.has_cgroup_v2 {
            ("v2", vec![])
        } else {
            ("v1", vec!["cpuacct"])
        };
        needed.extend(
            ["cpu", "cpuset", "memory"]
                .into_iter()
                .chain(self.only_for(Method::Kubeadm).map(|()| "pids")),
        );
        Some(match missing(&needed, &system.controllers) {
            Some(off) => Check::failed(
                Code::HOST_CGROUPS,
                format!("these cgroup {version} controllers are off: {off}"),
                "turn them on and reboot; on a Raspberry Pi, add `cgroup_enable=memory cgroup_memory=1` to cmdline.txt",
            ),
            None => Check::passed(
                Code::HOST_CGROUPS,
                format!("cgroup {version} has {}", needed.join(", ")),
            ),
        })
    }

    pub(super) fn other_kubelet(&self) -> Option<Check> {
        // The join stops the kubelet of Muster's own failed attempt.
        let is_ours = self
            .facts
            .unfinished_attempt()
            .is_some_and(|own| own.method == Method::Kubeadm);
        let rivals: &[&str] = match self.method {
            _ if is_ours => &[],
            // Before a join, kubeadm's own kubelet is expected to be in a crash loop.
            Method::Kubeadm => &["a listener on port 10250"],
            Method::Keadm if self.edge().is_some_and(|edge| edge.version.minor() <= 18) => {
                &["kubelet", "kube-proxy"]
            }
            Method::Keadm => &["kubelet"],
        };
        Some(
            match rivals.iter().find(|rival| self.facts.system.runs(rival)) {
                Some(rival) => Check::failed(
                    Code::HOST_KUBELET_RUNNING,
                    format!(
                        "the host runs {rival}, beside which {} can't start",
                        self.method.service()
                    ),
                    "stop and disable it; it may belong to another Kubernetes, such as k3s or MicroK8s",
                ),
                None => Check::passed(Code::HOST_KUBELET_RUNNING, "no other kubelet is running"),
            },
        )
    }

    pub(super) fn clock(&self) -> Option<Check> {
        let ahead = self.facts.system.clock_ahead?;
        if ahead.unsigned_abs() <= CLOCK_TOLERANCE {
            return Some(Check::passed(
                Code::HOST_CLOCK,
                format!("the host's clock is within {CLOCK_TOLERANCE}s of the agent's"),
            ));
        }
        let gap = jiff::SignedDuration::from_secs(ahead.saturating_abs());
        let message = format!(
            "the host's clock is {gap:#} {} the agent's",
            if ahead > 0 { "ahead of" } else { "behind" }
        );
        Some(Check::failed(
            Code::HOST_CLOCK,
            message,
            "set the one that is wrong, with `timedatectl set-ntp true`",
        ))
    }

    pub(super) fn disk(&self) -> Option<Check> {
        let needed = |folder: &str| match (folder, self.method) {
            ("/usr/local", Method::Kubeadm) => 0,
            ("/usr/local", Method::Keadm) => PROGRAMS_MIB,
            _ => DATA_MIB,
        };
        let free = self
            .facts
            .system
            .free
            .iter()
            .map(|(folder, kib)| (folder, kib / 1024));
        let short = free.clone().filter(|(folder, mib)| *mib < needed(folder));
        let short: Vec<_> = short
            .map(|(folder, mib)| {
                format!("{folder} has {mib} MiB free and needs {}", needed(folder))
            })
            .collect();
        let (folder, mib) = free.clone().next()?;
        Some(match &short[..] {
            [] => Check::passed(Code::HOST_DISK, format!("{folder} has {mib} MiB free")),
            _ => Check::failed(Code::HOST_DISK, short.join("; "), "free some space"),
        })
    }

    /// Only a warning, since the cluster's kubelet configuration may allow it.
    pub(super) fn swap(&self) -> Option<Check> {
        self.only_for(Method::Kubeadm)?;
        Some(match &self.facts.system.swap {
            Some(device) => Check::warning(
                Code::HOST_SWAP,
                format!(
                    "swap is on at {device}, and a kubelet refuses that unless failSwapOn is false"
                ),
                "run `swapoff -a`, and take swap out of /etc/fstab",
            ),
            None => Check::passed(Code::HOST_SWAP, "swap is off"),
        })
    }
}
