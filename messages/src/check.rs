//! Preflight checks of a host, a cluster or the service, and the waivers that let one fail.

use serde::{Deserialize, Serialize};

use crate::failure::{Code, Failure};
use crate::value::{checked_text, display_as_serialized};

/// The checks that a job may waive. Add new ones at the end.
///
/// Every other check either prevents harm, or finds a fault that no join could get past.
pub const WAIVABLE: &[Code] = &[
    Code::CLUSTER_FORBIDDEN,
    Code::CLOUDCORE_ABSENT,
    Code::CLOUDCORE_CERTIFICATE,
    Code::CLOUDCORE_NODE_LIMIT,
    Code::VERSION_SKEW,
    Code::HOST_TOOL_MISSING,
    Code::HOST_USERLAND,
    Code::HOST_RUNTIME,
    Code::HOST_CRI,
    Code::HOST_CNI,
    Code::HOST_CGROUPS,
    Code::HOST_CGROUP_DRIVER,
    Code::HOST_KUBELET_RUNNING,
    Code::HOST_CLOCK,
    Code::HOST_DISK,
    Code::HOST_SWAP,
    Code::HOST_IP_FORWARD,
    Code::HOST_MACHINE_ID_TAKEN,
    Code::HOST_CLOUD_UNREACHABLE,
    Code::NODE_ALIVE,
    Code::DRAIN_DATA_LOSS,
    Code::HOST_PROXY,
    Code::HOST_NODE_IP,
    Code::HOST_RESOLV_CONF,
    Code::HOST_KERNEL,
    Code::HOST_RUNTIME_VERSION,
    Code::HOST_SANDBOX_IMAGE,
    Code::HOST_REBOOT,
    Code::HOST_PACKAGES,
    Code::HOST_DATA_LOSS,
    Code::NODE_UNHEALTHY,
];

/// The number of codes in [`WAIVABLE`] that agents of the first release can read.
const WAIVABLE_IN_FIRST_RELEASE: usize = 21;

/// Returns the waivable codes that an agent of the first release cannot read.
pub(crate) fn newer_waivable() -> &'static [Code] {
    &WAIVABLE[WAIVABLE_IN_FIRST_RELEASE..]
}

checked_text!(
    /// The code of a check whose failure is to be let through.
    Waiver, "a check that can be waived", check_waiver
);

fn check_waiver(text: &str) -> Result<String, &'static str> {
    let is_named = |code: &Code| code.to_string() == text;
    if WAIVABLE.iter().any(is_named) {
        Ok(text.to_owned())
    } else if Code::ALL.iter().any(|(code, _)| is_named(code)) {
        Err("the job is not safe without this check; fix the problem that it reports")
    } else {
        Err("use the code that the check reported, such as host.cni")
    }
}

/// The result of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The check found nothing wrong.
    Passed,
    /// The check found a possible problem. The task goes on.
    Warning,
    /// The check found a problem that the job waives. The task goes on.
    Waived,
    /// The check found a problem. The task stops before it changes anything.
    Failed,
}

display_as_serialized!(Outcome);

/// One check, with what it found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The code that a failure of this check has.
    pub code: Code,
    /// Whether it passed.
    pub outcome: Outcome,
    /// What was found.
    pub message: String,
    /// What to do about it; empty if it passed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fix: String,
}

impl Check {
    /// Returns a check that found nothing wrong.
    pub fn passed(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            outcome: Outcome::Passed,
            message: message.into(),
            fix: String::new(),
        }
    }

    /// Returns a check that found a possible problem.
    pub fn warning(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            outcome: Outcome::Warning,
            ..Self::failed(code, message, fix)
        }
    }

    /// Returns a check that found a problem.
    pub fn failed(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Failure::new(code, message, fix).into()
    }

    /// Marks the problem as waived, if one of `waivers` has its code.
    pub fn waive(&mut self, waivers: &[Waiver]) {
        if self.outcome != Outcome::Passed
            && waivers
                .iter()
                .any(|waiver| **waiver == self.code.to_string())
        {
            self.outcome = Outcome::Waived;
        }
    }

    /// Returns the failure that stops the task, if the check failed.
    pub fn failure(&self) -> Option<Failure> {
        if self.outcome != Outcome::Failed {
            return None;
        }
        Some(Failure::new(self.code.clone(), &self.message, &self.fix))
    }
}

impl From<Failure> for Check {
    fn from(
        Failure {
            code, message, fix, ..
        }: Failure,
    ) -> Self {
        Self {
            code,
            outcome: Outcome::Failed,
            message,
            fix,
        }
    }
}
