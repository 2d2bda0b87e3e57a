//! A cluster's settings and RBAC rules for a new worker, and whether it can reach that worker.

use std::time::Duration;

use http::Request;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;

use crate::bootstrap::TOKEN_GROUP;
use crate::request::{if_permitted, request};
use crate::{Cluster, Error};

/// How long the API server has to reach a kubelet. By itself it would try for 30 s.
const DIAL_TIMEOUT: Duration = Duration::from_secs(8);
/// How often, and at what interval, to ask for a Node that is about to register.
const REGISTRATION_TRIES: usize = 20;
const REGISTRATION_PAUSE: Duration = Duration::from_millis(250);

/// The groups of a bootstrap token's user.
const TOKEN_GROUPS: [&str; 3] = ["system:authenticated", "system:bootstrappers", TOKEN_GROUP];

/// A step of `kubeadm join` that the cluster's RBAC rules must allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinRight {
    /// Anyone may read the ConfigMap `cluster-info`.
    ReadClusterInfo,
    /// A bootstrap token may read the ConfigMap `kubeadm-config`.
    ReadKubeadmConfig,
    /// A bootstrap token may read the ConfigMap `kubelet-config`.
    ReadKubeletConfig,
    /// A bootstrap token may request a certificate.
    CreateCsr,
    /// The controller manager approves that request by itself.
    AutoApproval,
}

impl JoinRight {
    fn review(self) -> SubjectAccessReview {
        let text = |text: &str| Some(text.to_owned());
        let config_map = |namespace, name| ResourceAttributes {
            verb: text("get"),
            resource: text("configmaps"),
            namespace: text(namespace),
            name: text(name),
            ..ResourceAttributes::default()
        };
        let csr = |subresource| ResourceAttributes {
            verb: text("create"),
            group: text("certificates.k8s.io"),
            resource: text("certificatesigningrequests"),
            subresource,
            ..ResourceAttributes::default()
        };

        let attributes = match self {
            Self::ReadClusterInfo => config_map("kube-public", "cluster-info"),
            Self::ReadKubeadmConfig => config_map("kube-system", "kubeadm-config"),
            Self::ReadKubeletConfig => config_map("kube-system", "kubelet-config"),
            Self::CreateCsr => csr(None),
            Self::AutoApproval => csr(text("nodeclient")),
        };
        let (user, groups) = if self == Self::ReadClusterInfo {
            ("system:anonymous", &["system:unauthenticated"][..])
        } else {
            ("system:bootstrap:abcdef", &TOKEN_GROUPS[..])
        };

        SubjectAccessReview {
            spec: SubjectAccessReviewSpec {
                user: text(user),
                groups: Some(groups.iter().map(ToString::to_string).collect()),
                resource_attributes: Some(attributes),
                ..SubjectAccessReviewSpec::default()
            },
            ..SubjectAccessReview::default()
        }
    }
}

impl Cluster {
    /// Returns the KubeletConfiguration that kubeadm gives to each node, in YAML.
    ///
    /// Returns `None` if the cluster has none, or if this client may not read it.
    pub async fn kubelet_config(&self) -> Result<Option<String>, Error> {
        let config_map =
            if_permitted(self.get::<ConfigMap>("kube-system", "kubelet-config")).await?;
        Ok(config_map.and_then(|config_map| config_map.data?.remove("kubelet")))
    }

    /// Returns whether the cluster is known to refuse a step of every join.
    ///
    /// It is not known if this client may not create SubjectAccessReviews.
    pub async fn refuses(&self, right: JoinRight) -> Result<bool, Error> {
        let reviews = Api::<SubjectAccessReview>::all(self.client.clone());
        let review = async {
            let options = PostParams::default();
            let review = right.review();
            let answer = request(
                "check the RBAC permissions that a join needs",
                reviews.create(&options, &review),
            );
            Ok(answer.await?.status)
        };
        Ok(if_permitted(review)
            .await?
            .is_some_and(|status| !status.allowed))
    }

    /// Has the API server connect to a Node's kubelet, and returns why it could not, if that is
    /// certain. This needs `get` on `nodes/proxy`.
    pub async fn kubelet_dial_error(&self, node: &str) -> Option<String> {
        for _ in 0..REGISTRATION_TRIES {
            let path = format!("/api/v1/nodes/{node}/proxy/healthz");
            let health = self
                .client
                .request_text(Request::get(path).body(Vec::new()).ok()?);

            match tokio::time::timeout(DIAL_TIMEOUT, health).await {
                Ok(Err(kube::Error::Api(status))) if status.code == 404 => {
                    tokio::time::sleep(REGISTRATION_PAUSE).await;
                }
                Ok(Err(kube::Error::Api(status))) => return dial_error(&status.message),
                Ok(_) => return None,
                Err(_) => {
                    // An API server that is itself silent says nothing about the node.
                    self.version().await.ok()?;
                    return Some(format!("timed out after {DIAL_TIMEOUT:?}"));
                }
            }
        }
        None
    }
}

/// Returns the part of the API server's message that says that it has no way to the kubelet.
///
/// A refused connection is not such an error, since a new kubelet may not be listening yet.
fn dial_error(message: &str) -> Option<String> {
    let error = &message[message.find("dial tcp")?..];
    if error.contains("connection refused") {
        return None;
    }
    Some(error.to_owned())
}

#[cfg(test)]
mod tests {
    use super::dial_error;

    #[test]
    fn only_a_missing_route_is_a_dial_error() {
        let error = |cause| dial_error(&format!("error trying to reach service: {cause}"));
        let no_route = "dial tcp 10.0.2.15:10250: connect: no route to host";

        assert_eq!(error(no_route).as_deref(), Some(no_route));
        assert_eq!(
            error("dial tcp 10.0.2.15:10250: connect: connection refused"),
            None
        );
        assert_eq!(error("remote error: tls: internal error"), None);
    }
}
