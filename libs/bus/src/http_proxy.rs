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
    pub(crate) fn find(servers: &[ServerAddr], proxies: &Matcher) -> Result<Option<Self>, Error> {
        const OPERATION: &str = "use the proxy in HTTPS_PROXY for NATS";

        let Some(route) = servers.iter().find_map(|it| Self::to(it, proxies)) else {
            return Ok(None);
        };
        if servers.len() > 1 {
            return Err(
                "only one address can be reached through it; name one server, or a load \
                        balancer",
            )
            .during(OPERATION);
        }
        if route.proxy.uri().scheme_str() != Some("http") {
            return Err("its URL must start with http://").during(OPERATION);
        }
        Ok(Some(route))
    }

    fn to(server: &ServerAddr, proxies: &Matcher) -> Option<Self> {
        if server.scheme() != "wss" {
            return None;
        }
        let url = server.clone().into_inner();
        let target = format!("https://{}:{}", url.host_str()?, server.port());
        let target = target.parse().ok()?;

        Some(Self {
            server: server.clone(),
            proxy: proxies.intercept(&target)?,
            target,
        })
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
        // The proxy's URI has no password.
        let operation = format!(
            "reach NATS at {}:{} through the proxy {}, which HTTPS_PROXY names",
            self.server.host(),
            self.server.port(),
            self.proxy.uri()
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

    fn find(servers: &str, proxy: &str) -> Result<Option<String>, String> {
        let servers: Vec<_> = servers.split(',').map(|it| it.parse().unwrap()).collect();
        let proxies = Matcher::builder().https(proxy).no("near.test").build();

        let route = Route::find(&servers, &proxies).map_err(|error| describe(&error))?;
        Ok(route.map(|route| route.target.to_string()))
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
            ("ws://hub.test", None),
            ("tls://hub.test", None),
        ] {
            assert_eq!(find(server, "proxy:3128").unwrap().as_deref(), target);
        }
    }

    #[test]
    fn a_route_that_can_not_work_is_refused_with_its_fix() {
        let several = find("wss://a.test,wss://b.test", "proxy:3128");
        assert!(several.unwrap_err().contains("name one server"));

        let socks = find("wss://a.test", "socks5://proxy");
        assert!(socks.unwrap_err().ends_with("must start with http://"));
    }
}
