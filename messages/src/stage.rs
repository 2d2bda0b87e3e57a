//! What a machine goes through on its way into a cluster, as users see it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::display_as_serialized;

/// Something that is seen to happen. Those up to `Ready` mark progress, in this order; any may be skipped.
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
    /// The Node is Ready, and a CSR of its is pending.
    ReadyCsrsPending,
    /// The Node is Ready.
    Ready,
    /// News from the assisted service.
    AssistedInfo,
    /// A complaint from the assisted service.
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
    /// Whether it says how far the machine has got.
    pub fn is_progress(self) -> bool {
        self <= Self::Ready
    }
}

/// A stage, as an event has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    /// The stage.
    pub stage: Stage,
    /// The same in words.
    pub message: String,
    /// The CSR that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csr: Option<Csr>,
}

impl Milestone {
    /// A stage that is about no CSR.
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
    /// What it asks for.
    pub purpose: Purpose,
    /// Its `signerName`.
    pub signer: String,
    /// The user who made it.
    pub requester: String,
    /// When it was made.
    pub created: Timestamp,
    /// Where it stands.
    pub state: CsrState,
    /// The rule for approval that it breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// Why it is pending, denied or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// What a CSR asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// A kubelet's first client certificate.
    Client,
    /// A later one, which the node itself asks for.
    Renewal,
    /// A certificate for the kubelet's own port.
    Serving,
}

display_as_serialized!(Purpose);

/// Where a CSR stands.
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
