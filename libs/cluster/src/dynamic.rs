//! Kinds that are known only by asking the cluster.

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::{GroupVersion, GroupVersionKind};
use kube::discovery::{self, Scope};
use kube::error::DiscoveryError;
use kube::{Api, Client};

use crate::Cluster;
use crate::error::{Error, request};

/// Which objects to list. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Their namespace.
    pub namespace: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector.
    pub fields: Option<String>,
}

/// A kind as the cluster serves it.
#[derive(Clone)]
pub(crate) struct Served {
    pub(crate) resource: ApiResource,
    pub(crate) is_namespaced: bool,
}

impl Served {
    pub(crate) fn api(&self, client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace.filter(|_| self.is_namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }
}

fn if_served<T>(found: Result<T, kube::Error>) -> Result<Option<T>, kube::Error> {
    match found {
        Err(kube::Error::Discovery(
            DiscoveryError::MissingApiGroup(_) | DiscoveryError::MissingKind(_),
        )) => Ok(None),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

impl Cluster {
    /// A client for any kind, such as `("apps/v1", "Deployment")`; with no namespace, for all of them.
    pub async fn dynamic(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Api<DynamicObject>, Error> {
        let served = self.retry(|| self.served(api_version, kind)).await?;
        let absent = || Error::Absent(format!("the cluster serves no {kind} in {api_version}"));
        Ok(served.ok_or_else(absent)?.api(&self.client, namespace))
    }

    pub(crate) async fn served(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Served>, Error> {
        let Ok(GroupVersion { group, version }) = api_version.parse() else {
            return Ok(None);
        };
        let wanted = GroupVersionKind {
            group,
            version,
            kind: kind.to_owned(),
        };
        let search = async { if_served(discovery::pinned_kind(&self.client, &wanted).await) };
        let found = request(format!("look up {api_version}"), search).await?;
        Ok(found.map(|(resource, details)| Served {
            resource,
            is_namespaced: details.scope == Scope::Namespaced,
        }))
    }

    /// The kind in the best version that has it.
    async fn preferred(&self, group: &str, kind: &str) -> Result<Option<Served>, Error> {
        let search = async { if_served(discovery::group(&self.client, group).await) };
        let group = request(format!("look up the kind {kind}"), search).await?;
        let mut kinds = group.iter().flat_map(|group| {
            group
                .recommended_resources()
                .into_iter()
                .chain(group.resources_by_stability())
        });
        let found = kinds.find(|(resource, _)| resource.kind == kind);
        Ok(found.map(|(resource, details)| Served {
            resource,
            is_namespaced: details.scope == Scope::Namespaced,
        }))
    }

    /// One object, if its kind is served and it exists.
    pub async fn find(
        &self,
        group: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        let Some(served) = self.preferred(group, kind).await? else {
            return Ok(None);
        };
        request(
            format!("read the {kind} {name}"),
            served.api(&self.client, namespace).get_opt(name),
        )
        .await
    }

    /// Objects in their kind's preferred version; `None` if the cluster does not serve it.
    pub async fn list(
        &self,
        group: &str,
        kind: &str,
        filter: &Filter,
    ) -> Result<Option<Vec<DynamicObject>>, Error> {
        let Some(served) = self.preferred(group, kind).await? else {
            return Ok(None);
        };
        let (api, mut all) = (
            served.api(&self.client, filter.namespace.as_deref()),
            Vec::new(),
        );
        let Filter {
            labels: label_selector,
            fields: field_selector,
            ..
        } = filter.clone();
        let mut asked = ListParams {
            label_selector,
            field_selector,
            limit: Some(500),
            ..ListParams::default()
        };
        loop {
            let page =
                request(format!("list {}", served.resource.plural), api.list(&asked)).await?;
            let types = Some(kube::core::TypeMeta {
                api_version: served.resource.api_version.clone(),
                kind: kind.to_owned(),
            });
            all.extend(page.items.into_iter().map(|item| DynamicObject {
                types: types.clone(),
                ..item
            }));
            asked.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if asked.continue_token.is_none() {
                return Ok(Some(all));
            }
        }
    }
}
