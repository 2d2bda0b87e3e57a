//! A handle on one cluster.

mod cache;
mod connector;
mod link;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;

pub use connector::Connector;

use self::cache::Caches;
use self::connector::Settings;
use self::link::Link;
use crate::error::{Error, request};
use crate::source::Origin;

/// A handle on one cluster, whose identity is known. Clones share its connections and caches.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    link: Arc<Link>,
    caches: Arc<Caches>,
    name: String,
    uid: String,
    server: String,
}

impl Cluster {
    async fn open(origin: Origin, settings: Settings) -> Result<Self, Error> {
        let origin = Arc::new(origin);
        let (name, link) = settings
            .retry(|| Box::pin(Link::open(origin.clone(), settings.clone())))
            .await?;
        let (session, link) = (link.session(), Arc::new(link));
        let sender = link.clone();
        let service = tower::service_fn(move |request| sender.clone().send(request));
        let client = Client::new(service, session.config.default_namespace.clone());
        let (uid, server) = (session.uid.clone(), session.config.cluster_url.to_string());
        Ok(Self {
            client,
            settings,
            link,
            caches: Arc::default(),
            name,
            uid,
            server,
        })
    }

    /// A workload cluster of this Cluster API management cluster. It has this handle's settings, and ends with it.
    pub async fn workload(&self, namespace: &str, name: &str) -> Result<Self, Error> {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self::open(
            Origin::Workload {
                management: self.clone(),
                namespace,
                name,
            },
            self.passed_on(),
        )
        .await
    }

    /// The same for a member of this Karmada control plane, which must report it Ready.
    pub async fn member(&self, name: &str) -> Result<Self, Error> {
        Self::open(
            Origin::Member {
                karmada: self.clone(),
                name: name.to_owned(),
            },
            self.passed_on(),
        )
        .await
    }

    fn passed_on(&self) -> Settings {
        Settings {
            ending: self.settings.ending.child_token(),
            ..self.settings.clone()
        }
    }

    /// A clone that retries passing faults for this long.
    #[must_use]
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self {
            settings: Settings {
                patience,
                ..self.settings.clone()
            },
            ..self.clone()
        }
    }

    /// The context's name, a workload cluster's `NAMESPACE/NAME`, or a member's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The UID of kube-system, which tells this cluster from any other.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The configuration, as it was last loaded.
    pub fn config(&self) -> Arc<Config> {
        self.link.session().config.clone()
    }

    /// A client for kube's typed [`Api`]. It follows a rotation of the credentials.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Repeats `attempt` while its faults may pass, for as long as the handle's patience lasts.
    pub async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.settings.retry(attempt).await
    }

    /// Ends the waits, requests and caches of this handle, of its clones, and of those reached through it.
    pub async fn shut_down(self) {
        self.settings.ending.cancel();
        self.caches.ended().await;
    }

    /// Reads one object, if it exists.
    pub(crate) async fn get<K>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
            + Clone
            + DeserializeOwned
            + std::fmt::Debug,
    {
        let api = Api::<K>::namespaced(self.client.clone(), namespace);
        request(
            format!("read the {} {namespace}/{name}", K::kind(&())),
            api.get_opt(name),
        )
        .await
    }
}
