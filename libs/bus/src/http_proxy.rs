//! Reaches a `wss://` address of NATS through the HTTP proxy in `HTTPS_PROXY`.
//!
//! async-nats opens its own sockets, and knows no proxy. So it is given a port on the loopback
//! interface, and each connection to that port is forwarded through a CONNECT tunnel. TLS still
//! runs from the client to the server, and verifies the server's own name.

use std::net::Ipv4Addr;
use std::time::Duration;

use async_nats::{ConnectOptions, ServerAddr};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use muster_messages::failure::describe;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::error::{During, Error};

const CHOOSING: &str = "use the proxy in HTTPS_PROXY for NATS";
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a connection could not be accepted, as when no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

/// A server of NATS, and the proxy through which it is reached.
#[derive(Clone)]
pub(crate) struct Route {
    server: ServerAddr,
    /// The server's host and port.
    target: Uri,
    proxy: Intercept,
}

/// A loopback port that leads to a [`Route`], until this is dropped.
pub(crate) struct Forwarder {
    /// The address to connect to in place of the server's.
    pub(crate) address: ServerAddr,
    _task: JoinSet<()>,
}

impl Route {
    /// Returns `None` if all of `servers` are to be reached directly.
    ///
    /// `variable` returns the value of an environment variable.
    pub(crate) fn find(
        servers: &[ServerAddr],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Error> {
        for server in servers.iter().filter(|server| server.scheme() == "wss") {
            let Some(route) = Self::to(server, &variable)? else {
                continue;
            };
            if servers.len() > 1 {
                let cause = "only one address can be reached through it; name one server, or a \
                             load balancer";
                return Err(cause).during(CHOOSING);
            }
            return Ok(Some(route));
        }
        Ok(None)
    }

    fn to(
        server: &ServerAddr,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Error> {
        let url = server.clone().into_inner();
        let host = url.host_str().unwrap_or_default();
        let target: Uri = format!("https://{host}:{}", server.port())
            .parse()
            .during(CHOOSING)?;

        let Some(proxy) = muster_proxy::for_server(&target, None, variable).during(CHOOSING)?
        else {
            return Ok(None);
        };
        // The matcher separates the login from the address, and encodes it.
        let matcher = Matcher::builder().all(proxy.to_string()).build();
        let proxy = matcher.intercept(&target);
        let proxy = proxy.filter(|proxy| proxy.uri().scheme_str() == Some("http"));

        Ok(Some(Self {
            server: server.clone(),
            target,
            proxy: proxy
                .ok_or("its URL must start with http://")
                .during(CHOOSING)?,
        }))
    }

    /// Makes a client verify the server's name, and dial no address that the server announces.
    pub(crate) fn configure(&self, options: ConnectOptions) -> ConnectOptions {
        options
            .tls_server_name(self.server.host())
            .ignore_discovered_servers()
    }

    /// Opens a first tunnel, so that a proxy's refusal is the caller's error, and starts to listen.
    pub(crate) async fn forward(self) -> Result<Forwarder, Error> {
        const OPERATION: &str = "listen on the loopback interface, for the proxy to NATS";

        let first_tunnel = self.open_tunnel().await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.during(OPERATION)?;

        let local = listener.local_addr().during(OPERATION)?;
        let url = self.server.clone().into_inner();
        let address = format!("wss://{local}{}", url.path());
        let address = address.parse().during(OPERATION)?;

        let mut task = JoinSet::new();
        task.spawn(self.serve(listener, first_tunnel));
        Ok(Forwarder {
            address,
            _task: task,
        })
    }

    async fn serve(self, listener: TcpListener, first_tunnel: TcpStream) {
        let mut unused_tunnel = Some(first_tunnel);
        let mut connections = JoinSet::new();
        loop {
            let Ok((client, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().relay(client, unused_tunnel.take()));
        }
    }

    async fn relay(self, mut client: TcpStream, tunnel: Option<TcpStream>) {
        let tunnel = match tunnel {
            Some(tunnel) => Ok(tunnel),
            None => self.open_tunnel().await,
        };
        let mut tunnel = match tunnel {
            Ok(tunnel) => tunnel,
            Err(error) => return tracing::warn!("{}", describe(&error)),
        };

        // Either end's close ends both, since a proxy that is cut off never closes its side.
        let _ = client.set_nodelay(true);
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = tunnel.split();
        tokio::select! {
            _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
    }

    async fn open_tunnel(&self) -> Result<TcpStream, Error> {
        let operation = format!(
            "reach NATS at {}:{} through the proxy {}, which HTTPS_PROXY names",
            self.server.host(),
            self.server.port(),
            muster_proxy::address(self.proxy.uri())
        );

        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut tunnel = Tunnel::new(self.proxy.uri().clone(), connector);
        if let Some(login) = self.proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }

        let opening = tokio::time::timeout(TUNNEL_TIMEOUT, tunnel.oneshot(self.target.clone()));
        let answer = opening.await.map_err(|_| "it did not answer");
        Ok(answer.during(&operation)?.during(&operation)?.into_inner())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(servers: &str, proxy: &str) -> Result<Option<Route>, String> {
        let servers: Vec<_> = servers.split(',').map(|it| it.parse().unwrap()).collect();
        let variable = |name: &str| match name {
            "HTTPS_PROXY" => Some(proxy.to_owned()),
            "NO_PROXY" => Some("near.test".to_owned()),
            _ => None,
        };
        Route::find(&servers, variable).map_err(|error| describe(&error))
    }

    #[test]
    fn a_password_may_have_an_at_sign() {
        let route = find("wss://hub.test", "http://a:b@c@proxy:3128")
            .unwrap()
            .unwrap();
        assert_eq!(route.proxy.uri(), "http://proxy:3128/");
        assert_eq!(route.proxy.basic_auth().unwrap(), "Basic YTpiQGM=");
    }

    #[test]
    fn only_a_secure_websocket_outside_no_proxy_uses_the_proxy() {
        for (server, target) in [
            ("wss://hub.test", Some("https://hub.test:443/")),
            (
                "wss://a:b@[fd00::1]:8443/nats",
                Some("https://[fd00::1]:8443/"),
            ),
            ("wss://near.test", None),
            ("wss://127.0.0.1", None),
            ("ws://hub.test", None),
            ("tls://hub.test", None),
        ] {
            let route = find(server, "proxy:3128").unwrap();
            assert_eq!(route.map(|it| it.target.to_string()).as_deref(), target);
        }
    }

    #[test]
    fn a_route_that_can_not_work_is_refused_with_its_fix() {
        let several = find("wss://a.test,wss://b.test", "proxy:3128");
        assert!(several.err().unwrap().contains("name one server"));

        let malformed = find("wss://a.test", "http://a:open sesame@proxy")
            .err()
            .unwrap();
        assert!(malformed.contains("not a valid proxy URL") && !malformed.contains("sesame"));

        let socks = find("wss://a.test", "socks5://proxy");
        assert!(socks.err().unwrap().ends_with("must start with http://"));
    }
}
