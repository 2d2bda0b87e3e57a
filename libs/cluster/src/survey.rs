//! Preflight questions about a cluster: its version, its health, its CNI, and what this client may
//! do in it.

use std::fmt;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::{Node, PodSpec};
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};

use crate::nodes::NodeSummary;
use crate::request::{if_permitted, request};
use crate::{Cluster, Error};

/// DaemonSets with one of these in their name only add to another CNI plugin's configuration.
const CNI_ADD_ONS: [&str; 4] = ["multus", "istio", "linkerd", "whereabouts"];

/// How many Nodes are read to see whether any is Ready.
const SAMPLED_NODES: u32 = 50;

/// An action that RBAC may allow.
#[derive(Clone, Debug)]
pub struct Permission(ResourceAttributes);

impl Permission {
    /// Describes a verb on a resource in all namespaces.
    ///
    /// The resource is written as for `kubectl auth can-i`, such as `pods/eviction` or
    /// `leases.coordination.k8s.io`.
    pub fn new(verb: &str, resource: &str) -> Self {
        let (resource, subresource) = split_suffix(resource, '/');
        let (resource, group) = split_suffix(resource, '.');

        Self(ResourceAttributes {
            verb: Some(verb.to_owned()),
            resource: Some(resource.to_owned()),
            subresource: subresource.map(str::to_owned),
            group: group.map(str::to_owned),
            ..ResourceAttributes::default()
        })
    }

    /// Narrows the permission to one namespace.
    #[must_use]
    pub fn within(mut self, namespace: &str) -> Self {
        self.0.namespace = Some(namespace.to_owned());
        self
    }

    /// Narrows the permission to one object.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.0.name = Some(name.to_owned());
        self
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(attributes) = self;
        for (separator, part) in [
            ("", &attributes.verb),
            (" ", &attributes.resource),
            ("/", &attributes.subresource),
            (" ", &attributes.name),
            (" in ", &attributes.namespace),
        ] {
            if let Some(part) = part {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}

impl Cluster {
    /// Returns those of `needed` that this client lacks.
    ///
    /// This creates SelfSubjectAccessReviews, which the API server does not store.
    pub async fn lacking(&self, needed: Vec<Permission>) -> Result<Vec<Permission>, Error> {
        let mut reviews = Vec::new();
        for permission in &needed {
            reviews.push(self.is_allowed(permission));
        }
        let answers = try_join_all(reviews).await?;

        let mut lacking = Vec::new();
        for (permission, is_allowed) in needed.into_iter().zip(answers) {
            if !is_allowed {
                lacking.push(permission);
            }
        }
        Ok(lacking)
    }

    async fn is_allowed(&self, permission: &Permission) -> Result<bool, Error> {
        let api = Api::<SelfSubjectAccessReview>::all(self.client());
        let params = PostParams::default();
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(permission.0.clone()),
                ..Default::default()
            },
            ..Default::default()
        };

        let review = request("check an RBAC permission", api.create(&params, &review)).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// Returns the API server's version, such as `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        let operation = "read the API server's version";
        let info = request(operation, self.client.apiserver_version()).await?;
        Ok(info.git_version)
    }

    /// Succeeds if the API server's `/readyz` does. Otherwise the error names the failed checks.
    pub async fn readiness(&self) -> Result<(), Error> {
        let operation = "check whether the API server is ready";
        let readyz = http::Request::get("/readyz")
            .body(Vec::new())
            .unwrap_or_default();

        match request(operation, self.client.request_text(readyz)).await {
            Ok(_) => Ok(()),
            Err(Error::Rejected { reason, .. }) => Err(Error::NotReady(format!(
                "the API server is not ready: {}",
                failed_checks(&reason).join("; ")
            ))),
            Err(error) => Err(error),
        }
    }

    /// Returns the names of the DaemonSets that give every Linux node a CNI configuration.
    ///
    /// Returns `None` if that can't be told: this client may not list DaemonSets, each
    /// installer runs only on some nodes, or none is recognized though a DaemonSet could be one and
    /// some Node is Ready.
    pub async fn cni_installers(&self) -> Result<Option<Vec<String>>, Error> {
        let api = Api::<DaemonSet>::all(self.client());
        let daemon_sets = match request("list DaemonSets", api.list(&ListParams::default())).await {
            Ok(daemon_sets) => daemon_sets,
            Err(Error::Forbidden { .. }) => return Ok(None),
            Err(error) => return Err(error),
        };

        let (everywhere, on_some_nodes): (Vec<_>, Vec<_>) = daemon_sets
            .iter()
            .filter(|daemon_set| installs_cni(daemon_set))
            .partition(|daemon_set| selects_only_by_os(daemon_set));
        if everywhere.is_empty() && !on_some_nodes.is_empty() {
            return Ok(None);
        }
        if everywhere.is_empty()
            && daemon_sets.iter().any(may_install_cni)
            && self.may_have_ready_node().await?
        {
            return Ok(None);
        }
        Ok(Some(
            everywhere.into_iter().map(ResourceExt::name_any).collect(),
        ))
    }

    /// Returns `false` only if Nodes can be listed, and none of the first few is Ready.
    async fn may_have_ready_node(&self) -> Result<bool, Error> {
        let api = Api::<Node>::all(self.client());
        let some = ListParams::default().limit(SAMPLED_NODES);

        let list = async { request("list Nodes", api.list(&some)).await.map(Some) };
        Ok(if_permitted(list).await?.is_none_or(|nodes| {
            let mut summaries = nodes.into_iter().map(NodeSummary::from);
            summaries.any(|node| node.not_ready.is_none())
        }))
    }
}

/// Splits text at the first `separator`, if it has one.
fn split_suffix(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((head, suffix)) => (head, Some(suffix)),
        None => (text, None),
    }
}

/// Returns the checks that the body of `/readyz` marks with `[-]`. Its line breaks are escaped if
/// the body is quoted in another error.
fn failed_checks(body: &str) -> Vec<&str> {
    body.split("\\n")
        .flat_map(str::lines)
        .filter_map(|line| line.split_once("[-]"))
        .map(|(_, check)| check)
        .collect()
}

/// Recognizes an installer by its mount of the CNI configuration. Weave Net mounts the parents of
/// the configuration and of the plugins instead.
fn installs_cni(daemon_set: &DaemonSet) -> bool {
    let mounts = |directory| host_paths(daemon_set).any(|path| path == directory);
    let mounts_configuration = host_paths(daemon_set).any(|path| path.contains("/etc/cni"));

    is_candidate(daemon_set) && (mounts_configuration || (mounts("/etc") && mounts("/opt")))
}

/// Returns whether a DaemonSet mounts something through which it could install CNI.
fn may_install_cni(daemon_set: &DaemonSet) -> bool {
    let is_suitable = |path: &str| matches!(path, "" | "/etc") || path.contains("cni");
    is_candidate(daemon_set) && host_paths(daemon_set).any(is_suitable)
}

fn is_candidate(daemon_set: &DaemonSet) -> bool {
    let name = daemon_set.name_any();
    let is_add_on = CNI_ADD_ONS.iter().any(|add_on| name.contains(add_on));
    let is_for_other_os =
        node_selector(daemon_set).any(|(label, value)| is_os_label(label) && value != "linux");

    !is_add_on && !is_for_other_os
}

/// Returns the host's directories that a DaemonSet mounts, with no slash at the end.
fn host_paths(daemon_set: &DaemonSet) -> impl Iterator<Item = &str> {
    let volumes = pod_spec(daemon_set).and_then(|pod| pod.volumes.as_deref());
    volumes
        .unwrap_or_default()
        .iter()
        .filter_map(|volume| volume.host_path.as_ref())
        .map(|host_path| host_path.path.trim_end_matches('/'))
}

fn selects_only_by_os(daemon_set: &DaemonSet) -> bool {
    node_selector(daemon_set).all(|(label, _)| is_os_label(label))
}

/// Recognizes `kubernetes.io/os`, and its older form with `beta.` in front.
fn is_os_label(label: &str) -> bool {
    label.ends_with("kubernetes.io/os")
}

fn node_selector(daemon_set: &DaemonSet) -> impl Iterator<Item = (&String, &String)> {
    let selector = pod_spec(daemon_set).and_then(|pod| pod.node_selector.as_ref());
    selector.into_iter().flatten()
}

fn pod_spec(daemon_set: &DaemonSet) -> Option<&PodSpec> {
    daemon_set.spec.as_ref()?.template.spec.as_ref()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_failed_checks_of_readyz_are_found() {
        let body = "[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\n\
                    [-]informer-sync failed: reason withheld\nreadyz check failed";
        let expected = [
            "etcd failed: reason withheld",
            "informer-sync failed: reason withheld",
        ];

        assert_eq!(failed_checks(body), expected);
        assert_eq!(failed_checks(&format!("{body:?}")), expected);
    }
}
