//! cloudcore, KubeEdge's cloud side, as the cluster's objects describe it.

mod address;
mod config;
mod probe;
mod token;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};

pub use self::address::Ports;
use self::config::Modules;
pub use self::probe::probe;
pub use self::token::{Token, TokenError};
use crate::request::if_permitted;
use crate::{Cluster, Error};

const TOKEN_SECRET: &str = "tokensecret";

/// All that a cluster says of cloudcore. Any part may be absent, since cloudcore can run outside
/// the cluster.
#[derive(Clone, Default)]
pub struct Cloudcore {
    token_secret: Option<Secret>,
    modules: Modules,
    /// The Services `cloudcore-elb` and `cloudcore`, in that order.
    services: Vec<Service>,
    deployment: Option<Deployment>,
}

impl Cluster {
    /// Returns whether cloudcore has left its token in this namespace.
    pub async fn has_cloudcore(&self, namespace: &str) -> Result<bool, Error> {
        let secret = self.get::<Secret>(namespace, TOKEN_SECRET).await?;
        Ok(secret.is_some())
    }

    /// Reads cloudcore's objects. Only the token's Secret must be readable.
    pub async fn cloudcore(&self, namespace: &str) -> Result<Cloudcore, Error> {
        let (token_secret, config_map, load_balancer, service, deployment) = futures::try_join!(
            self.get::<Secret>(namespace, TOKEN_SECRET),
            if_permitted(self.get::<ConfigMap>(namespace, "cloudcore")),
            if_permitted(self.get::<Service>(namespace, "cloudcore-elb")),
            if_permitted(self.get::<Service>(namespace, "cloudcore")),
            if_permitted(self.get::<Deployment>(namespace, "cloudcore")),
        )?;
        let yaml = config_map.and_then(|config_map| config_map.data?.remove("cloudcore.yaml"));

        Ok(Cloudcore {
            token_secret,
            modules: yaml.as_deref().map(Modules::parse).unwrap_or_default(),
            services: load_balancer.into_iter().chain(service).collect(),
            deployment,
        })
    }
}

impl Cloudcore {
    /// Returns the token that edge nodes join with.
    pub fn token(&self) -> Result<Token, TokenError> {
        let secret = self.token_secret.as_ref().ok_or(TokenError::Absent)?;
        let value = secret.data.as_ref().and_then(|data| data.get("tokendata"));
        let text = value.and_then(|value| str::from_utf8(&value.0).ok());
        text.ok_or(TokenError::Malformed)?.parse()
    }

    /// Returns how many of cloudcore's pods are ready, or `None` if there is no Deployment to read.
    pub fn ready_replicas(&self) -> Option<i32> {
        let status = self.deployment.as_ref()?.status.as_ref();
        Some(status.and_then(|status| status.ready_replicas).unwrap_or(0))
    }

    /// Returns how many edge nodes all replicas together accept, if the configuration says.
    pub fn capacity(&self) -> Option<usize> {
        let per_replica = self.modules.cloud_hub.node_limit?;
        let replicas = self.deployment_spec().and_then(|spec| spec.replicas);
        let replicas = replicas.and_then(|replicas| usize::try_from(replicas).ok());
        Some(per_replica.saturating_mul(replicas.unwrap_or(1).max(1)))
    }

    /// Returns the tag of cloudcore's image.
    pub fn image_tag(&self) -> Option<&str> {
        let containers = &self.deployment_spec()?.template.spec.as_ref()?.containers;
        let container = containers
            .iter()
            .find(|container| container.name == "cloudcore")
            .or(containers.first())?;

        // An image is `REGISTRY:PORT/NAME:TAG@DIGEST`, where all but the name is optional.
        let without_digest = container.image.as_ref()?.split('@').next()?;
        let (_, tag) = without_digest.rsplit('/').next()?.split_once(':')?;
        Some(tag)
    }

    fn deployment_spec(&self) -> Option<&DeploymentSpec> {
        self.deployment.as_ref()?.spec.as_ref()
    }
}
