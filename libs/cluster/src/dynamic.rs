//! Reading objects of kinds that are known only through the API server's discovery.

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::{GroupVersion, TypeMeta};
use kube::discovery::{self, ApiCapabilities, Scope};
use kube::error::DiscoveryError;
use kube::{Api, Client};

use crate::request::request;
use crate::{Cluster, Error};

const PAGE_SIZE: u32 = 500;

/// Selects the objects to list. The default selects all.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The only namespace to look in.
    pub namespace: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// A field selector.
    pub fields: Option<String>,
}

/// A kind, in a version that the cluster serves.
#[derive(Clone)]
pub(crate) struct ServedKind {
    resource: ApiResource,
    pub(crate) is_namespaced: bool,
}

impl ServedKind {
    fn new((resource, capabilities): (ApiResource, ApiCapabilities)) -> Self {
        Self {
            resource,
            is_namespaced: capabilities.scope == Scope::Namespaced,
        }
    }

    /// Returns a client for this kind. The namespace is ignored if the kind has none.
    pub(crate) fn api(&self, client: Client, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) if self.is_namespaced => {
                Api::namespaced_with(client, namespace, &self.resource)
            }
            _ => Api::all_with(client, &self.resource),
        }
    }
}

impl Cluster {
    /// Returns a client for any kind, such as `("apps/v1", "Deployment")`.
    ///
    /// With no namespace, the client covers all of them.
    pub async fn dynamic(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Api<DynamicObject>, Error> {
        match self.retry(|| self.discover(api_version, kind)).await? {
            Some(served) => Ok(served.api(self.client(), namespace)),
            None => Err(Error::Absent(format!(
                "the cluster serves no {kind} in {api_version}"
            ))),
        }
    }

    /// Reads one object. Returns `None` if it does not exist, or if its kind is not served.
    pub async fn find(
        &self,
        group: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        let Some(served) = self.discover_preferred(group, kind).await? else {
            return Ok(None);
        };

        let api = served.api(self.client(), namespace);
        request(format!("read the {kind} {name}"), api.get_opt(name)).await
    }

    /// Lists objects in their kind's preferred version. Returns `None` if the kind is not served.
    pub async fn list(
        &self,
        group: &str,
        kind: &str,
        filter: &Filter,
    ) -> Result<Option<Vec<DynamicObject>>, Error> {
        let Some(served) = self.discover_preferred(group, kind).await? else {
            return Ok(None);
        };

        let api = served.api(self.client(), filter.namespace.as_deref());
        let operation = format!("list {}", served.resource.plural);
        let types = TypeMeta {
            api_version: served.resource.api_version,
            kind: kind.to_owned(),
        };
        let mut params = ListParams {
            label_selector: filter.labels.clone(),
            field_selector: filter.fields.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };

        let mut objects = Vec::new();
        loop {
            let page = request(&operation, api.list(&params)).await?;
            for mut object in page.items {
                // The items in a list of a built-in kind lack their `apiVersion` and `kind`.
                object.types = Some(types.clone());
                objects.push(object);
            }

            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Some(objects));
            }
        }
    }

    /// Looks up a kind in exactly this API version.
    pub(crate) async fn discover(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<ServedKind>, Error> {
        let Ok(group_version) = api_version.parse::<GroupVersion>() else {
            return Ok(None);
        };

        let wanted = group_version.with_kind(kind);
        let lookup = if_served(discovery::pinned_kind(&self.client, &wanted));
        let found = request(format!("look up {api_version}"), lookup).await?;
        Ok(found.map(ServedKind::new))
    }

    /// Looks up a kind in its group's preferred version, or else in the most stable that has it.
    async fn discover_preferred(
        &self,
        group: &str,
        kind: &str,
    ) -> Result<Option<ServedKind>, Error> {
        let lookup = if_served(discovery::group(&self.client, group));
        let Some(group) = request(format!("look up the kind {kind}"), lookup).await? else {
            return Ok(None);
        };

        let found = group
            .recommended_resources()
            .into_iter()
            .chain(group.resources_by_stability())
            .find(|(resource, _)| resource.kind == kind);
        Ok(found.map(ServedKind::new))
    }
}

/// Turns each of the errors for an unknown group, version or kind into `None`.
async fn if_served<T>(
    lookup: impl Future<Output = Result<T, kube::Error>>,
) -> Result<Option<T>, kube::Error> {
    match lookup.await {
        Ok(found) => Ok(Some(found)),
        Err(kube::Error::Discovery(
            DiscoveryError::MissingApiGroup(_) | DiscoveryError::MissingKind(_),
        )) => Ok(None),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(error),
    }
}
