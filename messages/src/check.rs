//! What is found out about a host, a cluster or the service before anything is changed.

use serde::{Deserialize, Serialize};

use crate::event::display_as_serialized;
use crate::failure::{Code, Failure};
use crate::value::checked_text;

/// The checks that a job may waive. The others guard the promise, or no join could pass without them.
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
];

checked_text!(
    /// The code of a check whose failure is to be let through.
    Waiver, "a check that can be waived",
    |text| {
        let named = |code: &Code| code.to_string() == text;
        match (WAIVABLE.iter().any(named), Code::ALL.iter().any(|(code, _)| named(code))) {
            (true, _) => Ok(text.to_owned()),
            (false, true) => Err("the job can't be done safely without it; mend what it reports"),
            (false, false) => Err("give the code that the check reported, such as host.cni"),
        }
    }
);

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// All is well.
    Passed,
    /// It may be a problem, and stops nothing.
    Warning,
    /// It is a problem that the job lets through.
    Waived,
    /// It is a problem, and nothing is changed.
    Failed,
}

display_as_serialized!(Outcome);

/// One finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The code that a failure of this check has.
    pub code: Code,
    /// How it came out.
    pub outcome: Outcome,
    /// What was found.
    pub message: String,
    /// What to do about it; empty if it passed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fix: String,
}

impl Check {
    /// A check that found nothing wrong.
    pub fn passed(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            outcome: Outcome::Passed,
            message: message.into(),
            fix: String::new(),
        }
    }

    /// A check that found what may be a problem.
    pub fn warning(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            outcome: Outcome::Warning,
            ..Self::failed(code, message, fix)
        }
    }

    /// A check that found a problem.
    pub fn failed(code: Code, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Failure::new(code, message, fix).into()
    }

    /// Lets the problem through, if one of `waivers` names it.
    pub fn waive(&mut self, waivers: &[Waiver]) {
        if self.outcome != Outcome::Passed
            && waivers
                .iter()
                .any(|waiver| **waiver == self.code.to_string())
        {
            self.outcome = Outcome::Waived;
        }
    }

    /// The problem, if it stops the task.
    pub fn failure(&self) -> Option<Failure> {
        (self.outcome == Outcome::Failed)
            .then(|| Failure::new(self.code.clone(), &self.message, &self.fix))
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
