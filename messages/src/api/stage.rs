//! The stages that a machine goes through as it joins, and its certificate signing requests.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::failure::name_in_command;
use crate::value::display_as_serialized;

/// Something that Muster has observed while a machine joins.
///
/// The stages up to `Ready` mark progress, in this order. A machine may skip any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The machine runs OpenShift's assisted service.
    AssistedAvailable,
    /// Something speaks TLS on the kubelet's port.
    KubeletRunning,
    /// The kubelet has asked for its first client certificate.
    ClientCsrPending,
    /// The Node exists.
    Joined,
    /// The kubelet has asked for a serving certificate.
    ServingCsrPending,
    /// The Node is Ready, and one of its CSRs is pending.
    ReadyCsrsPending,
    /// The Node is Ready.
    Ready,
    /// The assisted service has reported progress.
    AssistedInfo,
    /// The assisted service has reported a problem.
    AssistedWarning,
    /// The kubelet has asked to renew its client certificate.
    RenewalCsrPending,
    /// A CSR breaks one of the rules for approval, and stays pending.
    CsrHeld,
    /// A CSR is approved.
    CsrApproved,
    /// A CSR has its certificate.
    CsrIssued,
    /// Somebody denied a CSR.
    CsrDenied,
    /// The signer refused an approved CSR.
    CsrFailed,
    /// A stage that a newer coordinator knows.
    #[serde(other)]
    Other,
}

display_as_serialized!(Stage);

impl Stage {
    /// Returns whether the stage marks the machine's progress.
    pub fn is_progress(self) -> bool {
        self <= Self::Ready
    }
}

/// A stage that a machine has reached, with its details.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    /// The stage that was reached.
    pub stage: Stage,
    /// What happened, for people.
    pub message: String,
    /// The CSR that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csr: Option<Csr>,
}

impl Milestone {
    /// Returns a milestone that is not about a CSR.
    pub fn new(stage: Stage, message: impl Into<String>) -> Self {
        Self {
            stage,
            message: message.into(),
            csr: None,
        }
    }
}

/// A kubelet's certificate signing request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Csr {
    /// The object's name.
    pub name: String,
    /// The Node that it claims to be for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The certificate that it asks for.
    pub purpose: Purpose,
    /// Its `signerName`.
    pub signer: String,
    /// The user who made it.
    pub requester: String,
    /// When it was made.
    pub created: Timestamp,
    /// Its state.
    pub state: CsrState,
    /// The rule for approval that it breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Why it is pending, denied or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Csr {
    /// Returns the command that approves it.
    pub fn approve_command(&self) -> String {
        format!(
            "kubectl certificate approve {}",
            name_in_command(&self.name)
        )
    }
}

/// The certificate that a CSR asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// A kubelet's first client certificate.
    Client,
    /// A later client certificate, which the node itself asks for.
    Renewal,
    /// A certificate for the kubelet's own port.
    Serving,
}

display_as_serialized!(Purpose);

/// The state of a CSR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CsrState {
    /// Nobody has decided.
    Pending,
    /// It is approved, and has no certificate yet.
    Approved,
    /// It has its certificate.
    Issued,
    /// Somebody denied it.
    Denied,
    /// The signer refused it.
    Failed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_goes_into_the_command_that_approves_a_csr() {
        for (name, argument) in [
            ("system:node:a_b-1.c", "system:node:a_b-1.c"),
            ("a;$(reboot)", "NAME"),
            ("--all", "NAME"),
        ] {
            let csr = Csr {
                name: name.to_owned(),
                node: None,
                purpose: Purpose::Serving,
                signer: String::new(),
                requester: String::new(),
                created: Timestamp::UNIX_EPOCH,
                state: CsrState::Pending,
                rule: None,
                reason: None,
            };
            let expected = format!("kubectl certificate approve {argument}");
            assert_eq!(csr.approve_command(), expected);
        }
    }
}
