//! Sending a handle's requests, and reloading its credentials when they stop working.

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::loader::ConfigLoader;
use super::session::Session;
use super::settings::Settings;
use crate::error::{Error, describe};
use crate::source::NamedConfig;

type SendResult = Result<Response<Body>, kube::Error>;

/// The service under a handle's client. It passes each request to the current [`Session`].
pub(super) struct Transport {
    loader: Arc<dyn ConfigLoader>,
    settings: Settings,
    session: Mutex<Arc<Session>>,
    /// When the last reload began. It is locked during a reload, so that requests that fail
    /// together share one.
    last_reload: tokio::sync::Mutex<Instant>,
}

impl Transport {
    pub(super) async fn open(
        loader: Arc<dyn ConfigLoader>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let config = load_config(&*loader, &settings).await?;
        let session = Session::open(config).await?;

        Ok(Self {
            loader,
            settings,
            session: Mutex::new(Arc::new(session)),
            last_reload: tokio::sync::Mutex::new(Instant::now()),
        })
    }

    pub(super) fn session(&self) -> Arc<Session> {
        self.session.lock().clone()
    }

    /// Returns a client that sends all its requests through this transport.
    pub(super) fn into_client(self: Arc<Self>) -> Client {
        let namespace = self.session().config.default_namespace.clone();
        let service = tower::service_fn(move |request| self.clone().send(request));
        Client::new(service, namespace)
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> SendResult {
        let sending = self.send_with_reload(request);
        match self.settings.shutdown.run_until_cancelled(sending).await {
            Some(result) => result,
            None => Err(kube::Error::Service(Error::Cancelled.into())),
        }
    }

    /// Sends a request. If it fails and a reload brings new credentials, sends it once more.
    async fn send_with_reload(&self, request: Request<Body>) -> SendResult {
        let (head, body) = request.into_parts();
        let copy = body
            .try_clone()
            .map(|body| Request::from_parts(head.clone(), body));
        let is_read = head.method == Method::GET;

        let session = self.session();
        let started = Instant::now();
        let result = session.client.send(Request::from_parts(head, body)).await;
        if !self.may_need_reload(&session, &result) {
            return result;
        }

        if let Err(error) = self.reload(started).await {
            tracing::debug!("{}", describe(&error));
        }
        let latest = self.session();
        let has_new_session = !Arc::ptr_eq(&latest, &session);
        // A write that got no answer may still have succeeded.
        let is_safe_to_repeat = is_read || result.is_ok();

        match copy {
            Some(request) if has_new_session && is_safe_to_repeat => {
                latest.client.send(request).await
            }
            _ => result,
        }
    }

    /// Returns whether an outdated configuration could explain this result.
    fn may_need_reload(&self, session: &Session, result: &SendResult) -> bool {
        let is_managed = !self.loader.is_local();
        match result.as_ref().map(Response::status) {
            Ok(StatusCode::UNAUTHORIZED) => true,
            Ok(StatusCode::FORBIDDEN) => is_managed,
            Ok(_) => false,
            Err(_) => is_managed || session.has_expired(),
        }
    }

    /// Replaces the session if its configuration has changed or its certificate has expired.
    ///
    /// It does nothing if another reload began after `request_started`.
    async fn reload(&self, request_started: Instant) -> Result<(), Error> {
        let mut last_reload = self.last_reload.lock().await;
        if *last_reload > request_started {
            return Ok(());
        }
        *last_reload = Instant::now();

        let current = self.session();
        let loaded = load_config(&*self.loader, &self.settings).await?;
        if current.has_config(&loaded.config) && !current.has_expired() {
            return Ok(());
        }

        let next = Session::open(loaded).await?;
        if next.cluster_uid != current.cluster_uid {
            return Err(Error::Absent(format!(
                "{} now points to a different cluster",
                next.name
            )));
        }
        tracing::info!("the credentials for {} have changed", next.name);
        *self.session.lock() = Arc::new(next);
        Ok(())
    }
}

async fn load_config(loader: &dyn ConfigLoader, settings: &Settings) -> Result<NamedConfig, Error> {
    let mut loaded = loader.load().await?;

    // kube would retry a 429, which is how a disruption budget refuses. Callers retry instead.
    loaded.config.default_retry = false;
    (settings.configure)(&mut loaded.config);
    Ok(loaded)
}
