//! Kubelets' certificate signing requests.

mod content;

use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest, CertificateSigningRequestCondition,
};
use kube::api::PostParams;
use kube::{Api, ResourceExt};

pub use content::Content;

use crate::Cluster;
use crate::error::{Error, request};

/// The signer of kubelets' client certificates.
pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
/// The signer of kubelets' serving certificates.
pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

/// Where a request stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Nobody has decided.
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

/// What Muster keeps of a CSR. The API server vouches for the requester and its groups; the requester wrote the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// The object's name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// When it was made.
    pub created: Timestamp,
    /// Whether it is for [`SERVING_SIGNER`]; else it is for [`CLIENT_SIGNER`].
    pub is_serving: bool,
    /// The user who made it.
    pub requester: String,
    /// That user's groups.
    pub groups: Vec<String>,
    /// The key usages that it asks for.
    pub usages: Vec<String>,
    /// The lifetime that it asks for, in seconds.
    pub lifetime: Option<i32>,
    /// The request itself; `None` if it is malformed.
    pub content: Option<Content>,
    /// Where it stands.
    pub state: State,
}

impl Request {
    /// `None` for one that is not for a kubelet's signer.
    pub fn of(object: CertificateSigningRequest) -> Option<Self> {
        let (
            name,
            CertificateSigningRequest {
                metadata,
                spec,
                status,
            },
        ) = (object.name_any(), object);
        if ![CLIENT_SIGNER, SERVING_SIGNER].contains(&spec.signer_name.as_str()) {
            return None;
        }
        let status = status.unwrap_or_default();
        let holds = |kind: &str| {
            status
                .conditions
                .iter()
                .flatten()
                .find(|condition| condition.type_ == kind && condition.status == "True")
        };
        let why = |kind| {
            holds(kind).map(|found| {
                found
                    .message
                    .iter()
                    .chain(&found.reason)
                    .take(1)
                    .flat_map(|text| text.chars())
                    .take(300)
                    .collect()
            })
        };
        let state = match (why("Denied"), why("Failed")) {
            (Some(reason), _) => State::Denied(reason),
            (_, Some(reason)) => State::Failed(reason),
            _ if status
                .certificate
                .as_ref()
                .is_some_and(|issued| !issued.0.is_empty()) =>
            {
                State::Issued
            }
            _ if holds("Approved").is_some() => State::Approved,
            _ => State::Pending,
        };
        Some(Self {
            name,
            uid: metadata.uid.unwrap_or_default(),
            created: metadata
                .creation_timestamp
                .map(|time| time.0)
                .unwrap_or_default(),
            is_serving: spec.signer_name == SERVING_SIGNER,
            requester: spec.username.unwrap_or_default(),
            groups: spec.groups.unwrap_or_default(),
            usages: spec.usages.unwrap_or_default(),
            lifetime: spec.expiration_seconds,
            content: Content::parse(&spec.request.0),
            state,
        })
    }

    /// The Node that made it, if one did.
    pub fn requesting_node(&self) -> Option<&str> {
        self.requester.strip_prefix("system:node:")
    }

    /// The Node that it claims to be for.
    pub fn node(&self) -> Option<&str> {
        let in_subject = || {
            self.content
                .as_ref()?
                .common_name()?
                .strip_prefix("system:node:")
        };
        self.requesting_node()
            .or_else(in_subject)
            .filter(|name| (1..=253).contains(&name.len()))
    }
}

impl Cluster {
    /// Approves this very request, unless it is gone or somebody has decided. Returns whether it did.
    pub async fn approve(&self, judged: &Request) -> Result<bool, Error> {
        let (api, name) = (
            Api::<CertificateSigningRequest>::all(self.client.clone()),
            &judged.name,
        );
        request(format!("approve the CSR {name}"), async {
            // A CSR's spec never changes, but its name can be used again.
            let is_same = |object: &CertificateSigningRequest| {
                Request::of(object.clone()).as_ref() == Some(judged)
            };
            let Some(mut object) = api.get_opt(name).await?.filter(is_same) else {
                return Ok(false);
            };
            object
                .status
                .get_or_insert_default()
                .conditions
                .get_or_insert_default()
                .push(CertificateSigningRequestCondition {
                    type_: "Approved".to_owned(),
                    status: "True".to_owned(),
                    reason: Some("MusterApprove".to_owned()),
                    message: Some("It passed all of Muster's rules for this node.".to_owned()),
                    ..Default::default()
                });
            match api
                .replace_subresource("approval", name, &PostParams::default(), &object)
                .await
            {
                Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(false),
                other => other.map(|_| true),
            }
        })
        .await
    }
}
