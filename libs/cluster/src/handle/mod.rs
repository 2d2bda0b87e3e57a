//! The handle on one cluster, through which all operations run.

mod cache;
mod client;
mod connector;
mod loader;
mod session;
mod settings;
mod transport;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;

use self::cache::Caches;
pub use self::connector::Connector;
pub(crate) use self::loader::ConfigLoader;
use self::settings::Settings;
use self::transport::Transport;
use crate::error::Error;
use crate::request::request;

/// A handle on one cluster, whose identity is known. Clones share its connections and caches.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    transport: Arc<Transport>,
    caches: Arc<Caches>,
    name: String,
    uid: String,
    server: String,
}

impl Cluster {
    /// Loads a configuration, connects, and reads the cluster's UID.
    pub(crate) async fn open(
        loader: impl ConfigLoader + 'static,
        settings: Settings,
    ) -> Result<Self, Error> {
        let loader: Arc<dyn ConfigLoader> = Arc::new(loader);
        let open = || Box::pin(Transport::open(loader.clone(), settings.clone()));
        let transport = Arc::new(settings.retry(open).await?);
        let session = transport.session();

        Ok(Self {
            client: transport.clone().into_client(),
            settings,
            transport,
            caches: Arc::default(),
            name: session.name.clone(),
            uid: session.cluster_uid.clone(),
            server: session.config.cluster_url.to_string(),
        })
    }

    /// Returns a clone that retries transient errors for this long.
    #[must_use]
    pub fn with_patience(&self, patience: Duration) -> Self {
        let mut clone = self.clone();
        clone.settings.patience = patience;
        clone
    }

    /// Returns the context's name, a workload cluster's `NAMESPACE/NAME`, or a member's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the UID of the namespace `kube-system`, which tells this cluster from any other.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Returns the API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Returns the configuration, as it was last loaded.
    pub fn config(&self) -> Arc<Config> {
        self.transport.session().config.clone()
    }

    /// Returns a client for kube's typed [`Api`]. It keeps working when credentials are rotated.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Repeats `attempt` while its error is [transient](Error::is_transient), for as long as
    /// [`Connector::patience`] allows.
    pub async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.settings.retry(attempt).await
    }

    /// Ends the waits, requests and caches of this handle, of its clones, and of the handles that
    /// were reached through it.
    pub async fn shut_down(self) {
        self.settings.shutdown.cancel();
        self.caches.join().await;
    }

    /// Reads one object of a namespaced kind, if it exists.
    pub(crate) async fn get<K>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + Debug + DeserializeOwned,
    {
        let api = Api::<K>::namespaced(self.client(), namespace);
        let operation = format!("read the {} {namespace}/{name}", K::kind(&()));
        request(operation, api.get_opt(name)).await
    }
}
