//! Reading and approving kubelets' certificate signing requests (CSRs).

mod content;

use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition, CertificateSigningRequestStatus,
};
use kube::api::PostParams;
use kube::{Api, ResourceExt};

pub use self::content::Content;
use crate::request::{is_gone_or_changed, request};
use crate::text::truncate;
use crate::{Cluster, Error};

/// The signer of kubelets' client certificates.
pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// The signer of kubelets' serving certificates.
pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// What comes before a Node's name in its user name.
const NODE_USER_PREFIX: &str = "system:node:";
const MAX_NODE_NAME_BYTES: usize = 253;
const MAX_REASON_CHARS: usize = 300;

/// The state of a CSR.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Nobody has approved or denied it.
    #[default]
    Pending,
    /// It is approved, and has no certificate yet.
    Approved,
    /// It has its certificate.
    Issued,
    /// It was denied, for this reason.
    Denied(String),
    /// The signer refused it, for this reason.
    Failed(String),
}

impl State {
    fn from_status(status: &CertificateSigningRequestStatus) -> Self {
        let has_certificate = status
            .certificate
            .as_ref()
            .is_some_and(|pem| !pem.0.is_empty());

        if let Some(denied) = true_condition(status, "Denied") {
            Self::Denied(reason(denied))
        } else if let Some(failed) = true_condition(status, "Failed") {
            Self::Failed(reason(failed))
        } else if has_certificate {
            Self::Issued
        } else if true_condition(status, "Approved").is_some() {
            Self::Approved
        } else {
            Self::Pending
        }
    }
}

/// What Muster keeps of a CSR.
///
/// The API server sets the requester and its groups. The requester chose the rest of the spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// The object's name.
    pub name: String,
    /// The object's UID.
    pub uid: String,
    /// When the object was created.
    pub created: Timestamp,
    /// Whether it is for [`SERVING_SIGNER`]; otherwise it is for [`CLIENT_SIGNER`].
    pub is_serving: bool,
    /// The user who created it.
    pub requester: String,
    /// That user's groups.
    pub groups: Vec<String>,
    /// The key usages that it asks for.
    pub usages: Vec<String>,
    /// The lifetime that it asks for, in seconds.
    pub lifetime: Option<i32>,
    /// The PKCS #10 request; `None` if that is malformed.
    pub content: Option<Content>,
    /// How far it has come.
    pub state: State,
}

impl Request {
    /// Summarizes a CSR. Returns `None` for one that is not for a kubelet's signer.
    pub fn of(object: CertificateSigningRequest) -> Option<Self> {
        let name = object.name_any();
        let CertificateSigningRequest {
            metadata,
            spec,
            status,
        } = object;
        let is_serving = match spec.signer_name.as_str() {
            SERVING_SIGNER => true,
            CLIENT_SIGNER => false,
            _ => return None,
        };

        Some(Self {
            name,
            uid: metadata.uid.unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .map(|time| time.0)
                .unwrap_or_default(),
            is_serving,
            requester: spec.username.unwrap_or_default(),
            groups: spec.groups.unwrap_or_default(),
            usages: spec.usages.unwrap_or_default(),
            lifetime: spec.expiration_seconds,
            content: Content::parse(&spec.request.0),
            state: State::from_status(&status.unwrap_or_default()),
        })
    }

    /// Returns the Node that made the request, if a Node did.
    pub fn requesting_node(&self) -> Option<&str> {
        self.requester.strip_prefix(NODE_USER_PREFIX)
    }

    /// Returns the Node that made the request, or else the one that its subject names.
    pub fn node(&self) -> Option<&str> {
        self.requesting_node()
            .or_else(|| self.node_in_subject())
            .filter(|name| (1..=MAX_NODE_NAME_BYTES).contains(&name.len()))
    }

    fn node_in_subject(&self) -> Option<&str> {
        self.content
            .as_ref()?
            .common_name()?
            .strip_prefix(NODE_USER_PREFIX)
    }
}

impl Cluster {
    /// Approves exactly the request that was checked, unless it is gone or has changed since.
    /// Returns whether it did.
    pub async fn approve(&self, checked: &Request) -> Result<bool, Error> {
        let api = Api::<CertificateSigningRequest>::all(self.client());
        let name = &checked.name;

        request(format!("approve the CSR {name}"), async {
            let Some(mut object) = api.get_opt(name).await? else {
                return Ok(false);
            };
            // A CSR's spec never changes, but its name can be used again.
            if Request::of(object.clone()).as_ref() != Some(checked) {
                return Ok(false);
            }

            let status = object.status.get_or_insert_default();
            status.conditions.get_or_insert_default().push(approval());
            let params = PostParams::default();
            match api
                .replace_subresource("approval", name, &params, &object)
                .await
            {
                Ok(_) => Ok(true),
                Err(error) if is_gone_or_changed(&error) => Ok(false),
                Err(error) => Err(error),
            }
        })
        .await
    }
}

fn approval() -> CertificateSigningRequestCondition {
    CertificateSigningRequestCondition {
        type_: "Approved".to_owned(),
        status: "True".to_owned(),
        reason: Some("MusterApprove".to_owned()),
        message: Some("It passed all of Muster's rules for this node.".to_owned()),
        ..Default::default()
    }
}

fn true_condition<'a>(
    status: &'a CertificateSigningRequestStatus,
    condition_type: &str,
) -> Option<&'a CertificateSigningRequestCondition> {
    let mut conditions = status.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == condition_type && condition.status == "True")
}

fn reason(condition: &CertificateSigningRequestCondition) -> String {
    let text = condition.message.as_deref().or(condition.reason.as_deref());
    truncate(text.unwrap_or_default(), MAX_REASON_CHARS)
}
