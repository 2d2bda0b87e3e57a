//! KubeEdge's cloud side, as the cluster's objects describe it.

mod address;
mod probe;
mod token;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use serde::Deserialize;

pub use address::Ports;
pub use probe::probe;
pub use token::{Token, TokenError};

use crate::error::if_permitted;
use crate::{Cluster, Error};

/// All that the cluster says of cloudcore. Any part may be absent: it can run outside the cluster.
#[derive(Clone, Default)]
pub struct Cloudcore {
    token: Option<Secret>,
    modules: Modules,
    /// `cloudcore-elb`, then `cloudcore`.
    services: Vec<Service>,
    deployment: Option<Deployment>,
}

#[derive(Clone, Default, Deserialize)]
struct Config {
    #[serde(default)]
    modules: Modules,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Modules {
    cloud_hub: CloudHub,
    cloud_stream: CloudStream,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CloudHub {
    advertise_address: Option<Vec<Option<String>>>,
    dns_names: Option<Vec<Option<String>>>,
    node_limit: Option<usize>,
    websocket: Listener,
    https: Listener,
}

#[derive(Clone, Default, Deserialize)]
struct Listener {
    port: Option<u16>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CloudStream {
    enable: bool,
    tunnel_port: Option<u16>,
}

impl Cluster {
    /// Whether cloudcore has left its token in this namespace.
    pub async fn has_cloudcore(&self, namespace: &str) -> Result<bool, Error> {
        Ok(self
            .get::<Secret>(namespace, "tokensecret")
            .await?
            .is_some())
    }

    /// Reads cloudcore's objects. Only the token's Secret must be readable.
    pub async fn cloudcore(&self, namespace: &str) -> Result<Cloudcore, Error> {
        let (token, config, balancer, service, deployment) = futures::try_join!(
            self.get::<Secret>(namespace, "tokensecret"),
            if_permitted(self.get::<ConfigMap>(namespace, "cloudcore")),
            if_permitted(self.get::<Service>(namespace, "cloudcore-elb")),
            if_permitted(self.get::<Service>(namespace, "cloudcore")),
            if_permitted(self.get::<Deployment>(namespace, "cloudcore")),
        )?;
        let config = config.and_then(|config| config.data?.remove("cloudcore.yaml"));
        let modules = config.as_deref().map(modules).unwrap_or_default();
        Ok(Cloudcore {
            token,
            modules,
            services: balancer.into_iter().chain(service).collect(),
            deployment,
        })
    }
}

fn modules(config: &str) -> Modules {
    let parsed = serde_saphyr::from_str::<Config>(config);
    parsed
        .inspect_err(|_| tracing::warn!("ignoring cloudcore.yaml, which can't be parsed"))
        .unwrap_or_default()
        .modules
}

impl Cloudcore {
    /// The token that edge nodes join with.
    pub fn token(&self) -> Result<Token, TokenError> {
        let secret = self.token.as_ref().ok_or(TokenError::Absent)?;
        let data = secret
            .data
            .as_ref()
            .and_then(|data| data.get("tokendata"))
            .ok_or(TokenError::Malformed)?;
        String::from_utf8_lossy(&data.0).parse()
    }

    /// How many of its Deployment's pods are ready; `None` if there is no Deployment to read.
    pub fn ready_replicas(&self) -> Option<i32> {
        Some(
            self.deployment
                .as_ref()?
                .status
                .as_ref()
                .and_then(|status| status.ready_replicas)
                .unwrap_or_default(),
        )
    }

    /// How many edge nodes all its replicas take, if its configuration says.
    pub fn capacity(&self) -> Option<usize> {
        let replicas = self
            .deployment
            .as_ref()
            .and_then(|deployment| deployment.spec.as_ref()?.replicas?.try_into().ok());
        Some(
            self.modules
                .cloud_hub
                .node_limit?
                .saturating_mul(replicas.unwrap_or(1).max(1)),
        )
    }

    /// The tag of cloudcore's image.
    pub fn image_tag(&self) -> Option<&str> {
        let containers = &self
            .deployment
            .as_ref()?
            .spec
            .as_ref()?
            .template
            .spec
            .as_ref()?
            .containers;
        let container = containers
            .iter()
            .find(|container| container.name == "cloudcore")
            .or(containers.first())?;
        let image = container.image.as_ref()?.split('@').next()?;
        image
            .rsplit('/')
            .next()?
            .split_once(':')
            .map(|(_, tag)| tag)
    }
}
