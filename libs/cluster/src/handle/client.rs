//! Makes kube's client. It adds two things that kubectl supports and kube's own connector does not:
//! a client certificate of [version 1](crate::tls), and a SOCKS proxy with a password.

use std::time::Duration;

use http::Uri;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, Service, ServiceBuilder};

use crate::error::describe;
use crate::request::describe_without_secrets;
use crate::tls;

/// How long a connection may be silent before the kernel checks that its peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Makes a client. This runs any exec plugin, so it may block.
pub(super) fn build(config: Config) -> Result<Client, String> {
    let proxy = config.proxy_url.as_ref().and_then(|url| {
        let matcher = Matcher::builder().all(url.to_string()).build();
        matcher.intercept(&config.cluster_url)
    });

    let has_socks_login = proxy.as_ref().is_some_and(|it| it.raw_auth().is_some());
    if !has_socks_login && !tls::has_v1_certificate(&config) {
        return Client::try_from(config).map_err(|error| describe_without_secrets(&error));
    }
    with_own_connector(&config, proxy).map_err(|error| match error.downcast_ref() {
        Some(error) => describe_without_secrets(error),
        None => describe(&*error),
    })
}

fn with_own_connector(config: &Config, proxy: Option<Intercept>) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(Some(KEEPALIVE));

    let Some(proxy) = proxy else {
        return client_through(tcp, config);
    };
    let address = proxy.uri().clone();
    if matches!(address.scheme_str(), Some("http" | "https")) {
        let mut tunnel = Tunnel::new(address, with_tls(tcp, config)?);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        return client_through(tunnel, config);
    }

    let mut socks = SocksV5::new(address, tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.to_owned(), password.to_owned());
    }
    client_through(socks, config)
}

/// Adds TLS to a connector, for URLs that ask for it.
fn with_tls<C>(connector: C, config: &Config) -> Result<HttpsConnector<C>, BoxError> {
    let mut builder = HttpsConnectorBuilder::new()
        .with_tls_config(tls::client_config(config)?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

/// Makes a client that reaches the API server through `connector`.
fn client_through<C>(connector: C, config: &Config) -> Result<Client, BoxError>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let http: legacy::Client<_, Body> = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(with_tls(connector, config)?);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}
