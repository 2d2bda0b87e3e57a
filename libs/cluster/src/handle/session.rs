//! One loaded configuration, and the client that was made from it.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Config};

use super::client;
use crate::error::{ConfigOrigin, Error};
use crate::request::request;
use crate::source::NamedConfig;

/// A client that has reached its cluster. It is replaced when the credentials change.
pub(super) struct Session {
    pub(super) name: String,
    pub(super) client: Client,
    pub(super) config: Arc<Config>,
    pub(super) cluster_uid: String,
}

impl Session {
    /// Makes a client, and reads the cluster's UID with it.
    pub(super) async fn open(NamedConfig { name, config }: NamedConfig) -> Result<Self, Error> {
        let server = config.cluster_url.to_string();
        if config.accept_invalid_certs {
            tracing::warn!("TLS verification is turned off for {server}");
        }
        let client = make_client(config.clone()).await?;

        let namespaces = Api::<Namespace>::all(client.clone());
        let mut operation = format!("read the namespace kube-system at {server}");
        if let Some(url) = &config.proxy_url {
            operation += &format!(" through the proxy {}", muster_proxy::address(url));
        }
        let kube_system = request(operation, namespaces.get("kube-system")).await?;

        Ok(Self {
            name,
            client,
            config: Arc::new(config),
            cluster_uid: kube_system.metadata.uid.unwrap_or_default(),
        })
    }

    /// Returns whether the client certificate that an exec plugin gave has expired.
    pub(super) fn has_expired(&self) -> bool {
        self.client
            .valid_until()
            .is_some_and(|expiry| expiry <= Timestamp::now())
    }

    /// Returns whether `other` has the same server, proxy, CAs and credentials as this session.
    pub(super) fn has_config(&self, other: &Config) -> bool {
        // kube's `AuthInfo` can't be compared directly.
        let user = |config: &Config| serde_json::to_value(&config.auth_info).ok();

        self.config.cluster_url == other.cluster_url
            && self.config.proxy_url == other.proxy_url
            && self.config.root_cert == other.root_cert
            && user(&self.config) == user(other)
    }
}

/// Makes a client on a blocking thread, since that runs any exec plugin, which may wait for a
/// person.
async fn make_client(config: Config) -> Result<Client, Error> {
    let name = format!("the credentials for {}", config.cluster_url);

    tokio::task::spawn_blocking(|| client::build(config))
        .await
        .map_err(|_| Error::Cancelled)?
        .map_err(|cause| Error::config(ConfigOrigin::Credentials, name, cause))
}
