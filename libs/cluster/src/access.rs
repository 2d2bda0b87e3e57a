//! Reaching a cluster.

use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Namespace;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;

use crate::error::{Error, request};

/// Where a cluster's configuration comes from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// A kubeconfig file. Without one: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// A context other than the current one.
    pub context: Option<String>,
}

impl Source {
    pub(crate) async fn load(&self) -> Result<Config, Error> {
        let origin = self.kubeconfig.as_ref().map_or("a kubeconfig".to_owned(), |path| path.display().to_string());
        let failed = |error: kube::config::KubeconfigError| {
            // A parser's message quotes the file, which holds keys.
            let message = error.to_string();
            let source =
                if message.contains("YAML") { "it is not a kubeconfig in YAML".into() } else { message.into() };
            Error::Config { origin: origin.clone(), source }
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path).map_err(failed)?, &options)
                .await
                .map_err(failed),
            None => match Config::from_kubeconfig(&options).await {
                Err(error) if self.context.is_none() => Config::incluster().map_err(|_| failed(error)),
                loaded => loaded.map_err(failed),
            },
        }
    }
}

/// A client for one cluster, whose identity is known.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) config: Arc<Config>,
    uid: String,
    server: String,
}

impl Cluster {
    /// Loads the configuration and asks the cluster who it is.
    pub async fn connect(source: &Source) -> Result<Self, Error> {
        let mut config = source.load().await?;
        // kube would retry a 429, which is how a disruption budget says no. Callers retry instead.
        config.default_retry = false;
        let server = config.cluster_url.to_string();
        if config.accept_invalid_certs {
            tracing::warn!("the kubeconfig turns off TLS verification for {server}");
        }
        let client = Client::try_from(config.clone())
            .map_err(|error| Error::Config { origin: format!("the credentials for {server}"), source: error.into() })?;
        let namespaces = Api::<Namespace>::all(client.clone());
        let system =
            request(format!("read the namespace kube-system at {server}"), namespaces.get("kube-system")).await?;
        Ok(Self { client, config: Arc::new(config), uid: system.metadata.uid.unwrap_or_default(), server })
    }

    /// The UID of kube-system, which tells this cluster from any other.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Reads one object, if it exists.
    pub(crate) async fn get<K>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug,
    {
        let api = Api::<K>::namespaced(self.client.clone(), namespace);
        request(format!("read the {} {namespace}/{name}", K::kind(&())), api.get_opt(name)).await
    }
}
