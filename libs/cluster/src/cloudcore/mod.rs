//! KubeEdge's cloud side, as the cluster's objects describe it.

mod address;
mod token;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use serde::Deserialize;

pub use address::Ports;
pub use token::{Token, TokenError};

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
        Ok(self.get::<Secret>(namespace, "tokensecret").await?.is_some())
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
        Ok(Cloudcore { token, modules, services: balancer.into_iter().chain(service).collect(), deployment })
    }
}

async fn if_permitted<T>(read: impl Future<Output = Result<Option<T>, Error>>) -> Result<Option<T>, Error> {
    match read.await {
        Err(Error::Forbidden { .. }) => Ok(None),
        other => other,
    }
}

fn modules(config: &str) -> Modules {
    let parsed = serde_saphyr::from_str::<Config>(config);
    parsed.inspect_err(|_| tracing::warn!("ignoring cloudcore.yaml, which can't be parsed")).unwrap_or_default().modules
}

impl Cloudcore {
    /// The token that edge nodes join with.
    pub fn token(&self) -> Result<Token, TokenError> {
        let secret = self.token.as_ref().ok_or(TokenError::Absent)?;
        let data = secret.data.as_ref().and_then(|data| data.get("tokendata")).ok_or(TokenError::Malformed)?;
        String::from_utf8_lossy(&data.0).parse()
    }

    /// The tag of cloudcore's image.
    pub fn image_tag(&self) -> Option<&str> {
        let containers = &self.deployment.as_ref()?.spec.as_ref()?.template.spec.as_ref()?.containers;
        let container = containers.iter().find(|container| container.name == "cloudcore").or(containers.first())?;
        let image = container.image.as_ref()?.split('@').next()?;
        image.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag)
    }
}
