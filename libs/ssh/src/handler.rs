//! The callbacks through which russh asks about a host key and delivers banners.

use russh::client;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use tokio::sync::{mpsc, watch};

use crate::Error;
use crate::host_key::{self, HostKeyPolicy};
use crate::proxy_command::ProxyCommand;

/// russh's handle to one connection.
pub(crate) type Handle = client::Handle<ClientHandler>;

/// What the policy decided about a host key. russh itself reports only that a key was refused.
pub(crate) enum Verdict {
    Trusted(KeyData),
    Refused { algorithm: Algorithm, error: Error },
}

/// Receives russh's callbacks for one connection.
pub(crate) struct ClientHandler {
    policy: HostKeyPolicy,
    verdicts: mpsc::UnboundedSender<Verdict>,
    banner: watch::Sender<String>,
    /// Held here because russh drops its handler when the connection ends.
    _proxy: Option<ProxyCommand>,
}

impl ClientHandler {
    /// Returns a handler, and the receiver of its verdicts on the host's key.
    pub(crate) fn new(
        policy: HostKeyPolicy,
        banner: watch::Sender<String>,
        proxy: Option<ProxyCommand>,
    ) -> (Self, mpsc::UnboundedReceiver<Verdict>) {
        let (verdicts, receiver) = mpsc::unbounded_channel();
        let handler = Self {
            policy,
            verdicts,
            banner,
            _proxy: proxy,
        };
        (handler, receiver)
    }
}

impl client::Handler for ClientHandler {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        presented: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let verdict = match self.policy.verify(presented) {
            Ok(key) => Verdict::Trusted(key),
            Err(error) => Verdict::Refused {
                algorithm: host_key::key_of(presented).algorithm(),
                error,
            },
        };
        let is_trusted = matches!(verdict, Verdict::Trusted(_));
        // Nobody listens once the first handshake has ended.
        let _ = self.verdicts.send(verdict);
        Ok(is_trusted)
    }

    async fn auth_banner(
        &mut self,
        banner: &str,
        _: &mut client::Session,
    ) -> Result<(), russh::Error> {
        self.banner.send_replace(banner.to_owned());
        Ok(())
    }
}
