//! What a cluster is, and what it lets this client do.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::PodSpec;
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};

use crate::Cluster;
use crate::error::{Error, if_permitted, request};

/// Something that RBAC may allow.
#[derive(Clone, Debug)]
pub struct Permission(ResourceAttributes);

impl Permission {
    /// A verb on a resource everywhere. The resource is written as for `kubectl auth can-i`: `pods/eviction`, or
    /// `leases.coordination.k8s.io`.
    pub fn new(verb: &str, resource: &str) -> Self {
        let (resource, subresource) = resource
            .split_once('/')
            .map_or((resource, None), |(main, sub)| (main, Some(sub.into())));
        let (resource, group) = resource
            .split_once('.')
            .map_or((resource, None), |(name, group)| (name, Some(group.into())));
        Self(ResourceAttributes {
            verb: Some(verb.into()),
            resource: Some(resource.into()),
            subresource,
            group,
            ..Default::default()
        })
    }

    /// The same in one namespace only.
    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self(ResourceAttributes {
            namespace: Some(namespace.into()),
            ..self.0
        })
    }

    /// The same on one object only.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self(ResourceAttributes {
            name: Some(name.into()),
            ..self.0
        })
    }
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ResourceAttributes {
            verb,
            resource,
            subresource,
            name,
            namespace,
            ..
        } = &self.0;
        let parts = [
            ("", verb),
            (" ", resource),
            ("/", subresource),
            (" ", name),
            (" in ", namespace),
        ];
        parts
            .iter()
            .try_for_each(|(lead, part)| part.iter().try_for_each(|part| write!(f, "{lead}{part}")))
    }
}

impl Cluster {
    /// Those of `needed` that this client lacks. The reviews that it asks for are not stored.
    pub async fn lacking(&self, needed: Vec<Permission>) -> Result<Vec<Permission>, Error> {
        let api = &Api::<SelfSubjectAccessReview>::all(self.client.clone());
        let reviews = needed.into_iter().map(|permission| async move {
            let spec = SelfSubjectAccessReviewSpec {
                resource_attributes: Some(permission.0.clone()),
                ..Default::default()
            };
            let question = SelfSubjectAccessReview {
                spec,
                ..Default::default()
            };
            let answer = request(
                "review a permission",
                api.create(&PostParams::default(), &question),
            )
            .await?;
            Ok((!answer.status.is_some_and(|status| status.allowed)).then_some(permission))
        });
        Ok(futures::future::try_join_all(reviews)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// The API server's version, such as `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        Ok(request(
            "read the API server's version",
            self.client.apiserver_version(),
        )
        .await?
        .git_version)
    }

    /// Succeeds if the API server calls itself ready.
    pub async fn readiness(&self) -> Result<(), Error> {
        let asking = http::Request::get("/readyz")
            .body(Vec::new())
            .unwrap_or_default();
        match request(
            "ask whether the API server is ready",
            self.client.request_text(asking),
        )
        .await
        {
            Err(Error::Rejected { reason, .. }) => {
                let failed: Vec<_> = reason
                    .split("\\n")
                    .flat_map(str::lines)
                    .filter_map(|line| line.split_once("[-]"))
                    .map(|(_, check)| check)
                    .collect();
                Err(Error::NotReady(format!(
                    "the API server is not ready: {}",
                    failed.join("; ")
                )))
            }
            answered => answered.map(drop),
        }
    }

    /// The DaemonSets that give every Linux node a CNI configuration; `None` if that can't be told.
    pub async fn cni_installers(&self) -> Result<Option<Vec<String>>, Error> {
        let api = Api::<DaemonSet>::all(self.client.clone());
        let listed = async {
            request("list DaemonSets", api.list(&ListParams::default()))
                .await
                .map(Some)
        };
        let Some(all) = if_permitted(listed).await? else {
            return Ok(None);
        };
        let (sure, selective): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(|set| installs_cni(set))
            .partition(|set| !is_selective(set));
        Ok((!sure.is_empty() || selective.is_empty())
            .then(|| sure.into_iter().map(ResourceExt::name_any).collect()))
    }
}

fn pod(set: &DaemonSet) -> Option<&PodSpec> {
    set.spec.as_ref()?.template.spec.as_ref()
}

fn selectors(set: &DaemonSet) -> impl Iterator<Item = (&String, &String)> {
    pod(set)
        .into_iter()
        .filter_map(|pod| pod.node_selector.as_ref())
        .flatten()
}

fn installs_cni(set: &DaemonSet) -> bool {
    /// These only add to another plugin's configuration.
    const ADD_ONS: [&str; 4] = ["multus", "istio", "linkerd", "whereabouts"];
    let volumes = pod(set)
        .into_iter()
        .filter_map(|pod| pod.volumes.as_ref())
        .flatten();
    volumes
        .filter_map(|volume| volume.host_path.as_ref())
        .any(|mounted| mounted.path.contains("/etc/cni"))
        && !ADD_ONS.iter().any(|name| set.name_any().contains(name))
        && !selectors(set).any(|(key, value)| key.ends_with("kubernetes.io/os") && value != "linux")
}

fn is_selective(set: &DaemonSet) -> bool {
    selectors(set).any(|(key, _)| !key.ends_with("kubernetes.io/os"))
}
