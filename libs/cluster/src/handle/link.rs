//! The client under a handle. When its credentials stop working, it reads them again from where they came.

use std::sync::{Arc, Mutex, PoisonError};

use http::{Method, Request, Response};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::client::Body;
use kube::{Api, Client, Config};
use tokio::time::Instant;

use super::connector::Settings;
use crate::error::{ConfigOrigin, Error, request};
use crate::source::Origin;

/// One configuration, and the client made from it.
pub(super) struct Session {
    client: Client,
    pub(super) config: Arc<Config>,
    pub(super) uid: String,
}

pub(super) struct Link {
    origin: Arc<Origin>,
    settings: Settings,
    session: Mutex<Arc<Session>>,
    /// When the last reload began. Requests that fail together share one.
    reloaded: tokio::sync::Mutex<Instant>,
}

async fn load(origin: &Origin, settings: &Settings) -> Result<(String, Config), Error> {
    let (name, mut config) = origin.load().await?;
    // kube would retry a 429, which is how a disruption budget says no. Callers retry instead.
    config.default_retry = false;
    (settings.configure)(&mut config);
    Ok((name, config))
}

impl Session {
    async fn open(config: Config) -> Result<Self, Error> {
        let server = config.cluster_url.to_string();
        if config.accept_invalid_certs {
            tracing::warn!("TLS verification is turned off for {server}");
        }
        let unusable = |cause: String| {
            Error::config(
                ConfigOrigin::Credentials,
                format!("the credentials for {server}"),
                cause,
            )
        };
        // This runs any exec plugin, which may wait for a person.
        let copy = config.clone();
        let made = tokio::task::spawn_blocking(|| {
            Client::try_from(copy).map_err(|error| crate::error::in_words(&error))
        });
        let client = made
            .await
            .map_err(|_| Error::Cancelled)?
            .map_err(unusable)?;
        let namespaces = Api::<Namespace>::all(client.clone());
        let system = request(
            format!("read the namespace kube-system at {server}"),
            namespaces.get("kube-system"),
        )
        .await?;
        Ok(Self {
            client,
            config: Arc::new(config),
            uid: system.metadata.uid.unwrap_or_default(),
        })
    }

    /// An exec plugin's client certificate does.
    fn has_expired(&self) -> bool {
        self.client
            .valid_until()
            .is_some_and(|end| end <= Timestamp::now())
    }

    fn is_from(&self, other: &Config) -> bool {
        let gist = |config: &Config| {
            let user = serde_json::to_value(&config.auth_info).ok();
            (
                config.cluster_url.clone(),
                config.proxy_url.clone(),
                config.root_cert.clone(),
                user,
            )
        };
        gist(&self.config) == gist(other)
    }
}

impl Link {
    /// Also returns the cluster's name.
    pub(super) async fn open(
        origin: Arc<Origin>,
        settings: Settings,
    ) -> Result<(String, Self), Error> {
        let (name, config) = load(&origin, &settings).await?;
        let session = Mutex::new(Arc::new(Session::open(config).await?));
        Ok((
            name,
            Self {
                origin,
                settings,
                session,
                reloaded: Instant::now().into(),
            },
        ))
    }

    pub(super) fn session(&self) -> Arc<Session> {
        self.session
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(super) async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Body>, kube::Error> {
        let sent = self
            .settings
            .ending
            .run_until_cancelled(self.send_or_reload(request))
            .await;
        sent.unwrap_or_else(|| Err(kube::Error::Service(Error::Cancelled.into())))
    }

    async fn send_or_reload(&self, request: Request<Body>) -> Result<Response<Body>, kube::Error> {
        let (session, (head, body)) = (self.session(), request.into_parts());
        let again = body
            .try_clone()
            .map(|body| Request::from_parts(head.clone(), body));
        let (started, is_read) = (Instant::now(), head.method == Method::GET);
        let response = session.client.send(Request::from_parts(head, body)).await;
        let is_local = matches!(*self.origin, Origin::Local(_));
        let may_help = match response.as_ref().map(|response| response.status().as_u16()) {
            Ok(401) => true,
            Ok(403) => !is_local,
            Ok(_) => false,
            Err(_) => !is_local || session.has_expired(),
        };
        if may_help && let Err(error) = self.reload(started).await {
            tracing::debug!("{}", error.chain());
        }
        let latest = self.session();
        // A write that got no answer may have been carried out.
        match again.filter(|_| {
            may_help && !Arc::ptr_eq(&latest, &session) && (is_read || response.is_ok())
        }) {
            Some(request) => latest.client.send(request).await,
            None => response,
        }
    }

    async fn reload(&self, since: Instant) -> Result<(), Error> {
        let mut reloaded = self.reloaded.lock().await;
        if *reloaded > since {
            return Ok(());
        }
        *reloaded = Instant::now();
        let (current, (name, config)) = (self.session(), load(&self.origin, &self.settings).await?);
        if current.is_from(&config) && !current.has_expired() {
            return Ok(());
        }
        let next = Session::open(config).await?;
        if next.uid != current.uid {
            return Err(Error::Absent(format!("{name} is now another cluster")));
        }
        tracing::info!("the credentials for {name} have changed");
        *self.session.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(next);
        Ok(())
    }
}
