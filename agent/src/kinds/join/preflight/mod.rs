//! Judges from a host's facts whether its join can work. Nothing here does I/O.

mod network;
mod runtime;
mod system;
mod versions;

use muster_messages::check::{Check, Outcome};
use muster_messages::failure::Code;
use muster_messages::job::Method;
use muster_messages::task::JoinOrder;
use muster_messages::ticket::{Entrance, KeadmEntrance, Survey};

pub(super) use network::places;

use crate::host::{Facts, Serving};

/// The installation itself needs these.
const LAUNCHERS: [&str; 4] = ["flock", "setsid", "systemctl", "timeout"];

/// A host that is to be joined.
pub(super) struct Candidate<'a> {
    pub(super) method: Method,
    pub(super) survey: &'a Survey,
    pub(super) facts: &'a Facts,
    pub(super) order: &'a JoinOrder,
}

impl Candidate<'_> {
    /// A check that does not apply to this host or method gives nothing.
    pub(super) fn checks(&self) -> Vec<Check> {
        let checks = [
            self.tools(),
            self.cpu(),
            self.userland(),
            self.kubernetes_skew(),
            self.container_runtime(),
            self.cri(),
            self.cgroup_driver(),
            self.cni(),
            self.cgroups(),
            self.other_kubelet(),
            self.clock(),
            self.disk(),
            self.swap(),
            self.ip_forward(),
        ];
        self.settings()
            .into_iter()
            .chain(checks.into_iter().flatten())
            .chain(self.connection())
            .collect()
    }

    /// The same, but for what the installation mends. They all run again after it.
    pub(super) fn checks_before_install(&self) -> Vec<Check> {
        let settings = &self.order.settings;
        let mut mended = vec![
            Code::VERSION_SKEW,
            Code::HOST_CRI,
            Code::HOST_CGROUP_DRIVER,
            Code::HOST_IP_FORWARD,
            Code::HOST_SWAP,
        ];
        mended.extend(
            missing(&LAUNCHERS, &self.facts.system.tools)
                .is_none()
                .then_some(Code::HOST_TOOL_MISSING),
        );
        mended.extend(
            settings
                .runtime_endpoint
                .is_none()
                .then_some(Code::HOST_RUNTIME),
        );
        mended.extend(
            (self.method == Method::Keadm || self.facts.system.cni.file.is_some())
                .then_some(Code::HOST_CNI),
        );
        mended.extend(settings.preparation.reboot.then_some(Code::HOST_CGROUPS));
        let judge = |check: Check| match check.outcome {
            Outcome::Passed => check,
            _ if mended.contains(&check.code) => Check::passed(
                check.code,
                format!("left to the installation: {}", check.message),
            ),
            _ if check.code == Code::HOST_CGROUPS => Check::failed(
                check.code,
                check.message,
                "add --reboot, to let Muster turn on a Raspberry Pi's memory cgroup",
            ),
            _ => check,
        };
        self.checks().into_iter().map(judge).collect()
    }

    /// A job that leaves the method or the version open could not be checked against them when it was accepted.
    fn settings(&self) -> Vec<Check> {
        let mut problems = self.order.host.settings.problems_with(self.method);
        problems.extend(
            self.edge()
                .into_iter()
                .flat_map(|edge| self.order.settings.keadm.problems_with(&edge.version)),
        );
        problems
            .iter()
            .map(|problem| {
                Check::failed(
                    Code::TASK_UNSUPPORTED,
                    problem.to_string(),
                    "change the job",
                )
            })
            .collect()
    }

    /// For a member, whose kubelet Muster does not configure again.
    pub(super) fn self_signed(&self) -> Option<Check> {
        self.only_for(Method::Kubeadm).filter(|()| {
            self.order.settings.approve_csrs && self.facts.serving == Serving::SelfSigned
        })?;
        let fix = "set serverTLSBootstrap: true in /var/lib/kubelet/config.yaml, restart the kubelet, and join again";
        Some(Check::warning(
            Code::CSR_NOT_ISSUED,
            "the kubelet signs its own serving certificate, and asks for none",
            fix,
        ))
    }

    fn edge(&self) -> Option<&KeadmEntrance> {
        if let Some(Entrance::Keadm(entrance)) = &self.survey.entrance {
            Some(entrance)
        } else {
            None
        }
    }

    /// `Some` for the checks of one method.
    fn only_for(&self, method: Method) -> Option<()> {
        (self.method == method).then_some(())
    }
}

/// Those of `needed` that are not in `present`, as a list; `None` if all are.
fn missing(needed: &[&str], present: &[String]) -> Option<String> {
    let absent: Vec<&str> = needed
        .iter()
        .copied()
        .filter(|name| !present.iter().any(|found| found == name))
        .collect();
    (!absent.is_empty()).then(|| absent.join(", "))
}
