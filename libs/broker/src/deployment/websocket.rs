//! NATS's WebSocket listener, for the sites that may open no port but that of HTTPS.

use super::{Deployment, SERVER_CONFIG_FILE};
use crate::error::{Error, Result, with_file};

const CONFIG_FILE: &str = "nats/websocket.conf";
const INCLUDE_LINE: &str = r#"include "websocket.conf""#;

/// How the holder of a credential connects to NATS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// NATS's own protocol, over TLS.
    Tls,
    /// A WebSocket over TLS, which can pass an HTTP proxy.
    WebSocket,
}

impl Deployment {
    /// Adds a WebSocket listener to the server's configuration. The server needs a restart.
    ///
    /// Its port can't be changed while a credential names it.
    pub fn add_websocket_listener(&mut self, port: u16) -> Result<()> {
        let is_named = self
            .issued()
            .iter()
            .any(|it| it.uses_websocket && !it.revoked);
        match self.authority.websocket_port {
            Some(earlier) if earlier != port && is_named => {
                return Err(Error::WebSocketPortDiffers(earlier));
            }
            _ if port == self.authority.port => return Err(Error::PortTaken(port)),
            _ => {}
        }

        let pem = self.quoted_path("nats/server.pem");
        let listener = format!(include_str!("websocket.conf.in"), port = port, pem = pem);
        self.write(CONFIG_FILE, &listener)?;

        let path = self.path(SERVER_CONFIG_FILE);
        let config = std::fs::read_to_string(&path).map_err(with_file(&path))?;
        if !config.lines().any(|line| line.trim() == INCLUDE_LINE) {
            let config = format!("{}\n{INCLUDE_LINE}\n", config.trim_end());
            self.write(SERVER_CONFIG_FILE, &config)?;
        }

        self.authority.websocket_port = Some(port);
        self.save()
    }

    /// Sets the transport of the credentials that are issued while the deployment stays open.
    ///
    /// Without this, a renewal keeps its transport, and a first credential uses TLS.
    pub fn use_transport(&mut self, transport: Transport) -> Result<()> {
        if transport == Transport::WebSocket && self.authority.websocket_port.is_none() {
            return Err(Error::NoWebSocket);
        }
        self.authority.chosen_transport = Some(transport);
        Ok(())
    }
}
