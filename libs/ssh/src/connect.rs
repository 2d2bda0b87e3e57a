//! Opens a connection, verifies the host's key and logs in.

use std::sync::Arc;
use std::time::Duration;

use russh::keys::Algorithm;
use russh::keys::ssh_key::public::KeyData;
use russh::{cipher, client};
use tokio::sync::watch;

use crate::auth::Authenticator;
use crate::error::with_timeout;
use crate::handler::{ClientHandler, Handle, Verdict};
use crate::host_key::{self, HostKeyPolicy};
use crate::proxy_command::{LastErrorLine, ProxyCommand};
use crate::stall::StallGuard;
use crate::{Error, KnownHosts, Login, Settings, UnknownKey, known_hosts, transport};

/// The deadline for a handshake, and again for authentication.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_KEEPALIVE_SECONDS: u32 = 10;
/// How many connections one login may take. sshd hangs up after six keys by default, and an
/// ssh-agent may hold more.
const MAX_CONNECTIONS: usize = 4;

/// AES-GCM is first, because most CPUs have instructions for it, and OpenSSH's ChaCha20 is slower there.
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_256_GCM,
    cipher::CHACHA20_POLY1305,
    cipher::AES_256_CTR,
    cipher::AES_192_CTR,
    cipher::AES_128_CTR,
];

/// A connection to a host whose key has been verified.
pub(crate) struct Connection {
    pub(crate) handle: Handle,
    pub(crate) host_key: KeyData,
}

impl Login {
    /// Returns the host's key in OpenSSH's format, without logging in.
    ///
    /// It fails if the key contradicts a pin or known_hosts, unless `any` is set.
    pub async fn scan(&self, any: bool) -> Result<String, Error> {
        let mut login = self.clone();
        login.accept_new = false;
        if any {
            login.pin = None;
            login.known_hosts = KnownHosts::default();
        }

        let key = match open_verified(&login, &watch::Sender::default()).await {
            Ok(connection) => connection.host_key,
            Err(Error::HostKeyUnknown(unknown)) => unknown.key,
            Err(error) => return Err(error),
        };
        Ok(known_hosts::to_openssh(&key))
    }

    /// Returns the first key on the way to the host that the user should be asked to trust. It
    /// connects only if there may be one.
    pub async fn unknown_key(&self) -> Option<UnknownKey> {
        let nearest = self.hops().filter(|hop| may_ask_about_key(hop)).last()?;
        match open_verified(nearest, &watch::Sender::default()).await {
            Err(Error::HostKeyUnknown(unknown)) => Some(*unknown),
            _ => None,
        }
    }
}

/// Returns whether `StrictHostKeyChecking` is `ask` for a host that has no known key.
fn may_ask_about_key(login: &Login) -> bool {
    !login.accept_new
        && login.settings.strict_host_key_checking.is_none()
        && login
            .host_key_policy()
            .is_ok_and(|policy| !policy.expects_key())
}

/// Connects and logs in.
pub(crate) async fn open_authenticated(login: &Login) -> Result<Connection, Error> {
    let mut authenticator = Authenticator::new(login).await;
    for _ in 0..MAX_CONNECTIONS {
        let mut connection = open_verified(login, &authenticator.banner).await?;
        let authentication = authenticator.run(&mut connection.handle);
        if with_timeout(LOGIN_TIMEOUT, "log in", authentication).await? {
            return Ok(connection);
        }
        if !authenticator.should_reconnect() {
            break;
        }
    }
    Err(authenticator.into_error())
}

/// Connects and verifies the host's key. The server's banners are sent to `banner`.
///
/// For a pinned fingerprint it connects once for each type of key, until one matches. If none
/// does, the error is about the first.
async fn open_verified(login: &Login, banner: &watch::Sender<String>) -> Result<Connection, Error> {
    let policy = login.host_key_policy()?;
    let mut algorithms = policy.algorithms();
    let mut first_refusal = None;

    loop {
        match handshake(login, &policy, &algorithms, banner).await? {
            Handshake::Verified(connection) => return Ok(connection),
            Handshake::Failed(error) => return Err(first_refusal.unwrap_or(error)),
            Handshake::KeyRefused { algorithm, error } => {
                let refusal = first_refusal.unwrap_or(error);
                algorithms.retain(|other| !host_key::same_key_type(other, &algorithm));
                if !policy.pins_fingerprint() || algorithms.is_empty() {
                    return Err(refusal);
                }
                first_refusal = Some(refusal);
            }
        }
    }
}

/// How one key exchange ended.
enum Handshake {
    Verified(Connection),
    /// The policy refused the key that the server presented.
    KeyRefused {
        algorithm: Algorithm,
        error: Error,
    },
    /// The exchange broke off, as when the server has no key of these algorithms.
    Failed(Error),
}

/// Opens a transport and runs one key exchange, asking for a host key of one of `algorithms`.
async fn handshake(
    login: &Login,
    policy: &HostKeyPolicy,
    algorithms: &[Algorithm],
    banner: &watch::Sender<String>,
) -> Result<Handshake, Error> {
    let (stream, proxy) = transport::open(login).await?;
    let proxy_errors = proxy.as_ref().map(ProxyCommand::last_error_line);
    let keepalive = Keepalive::from_settings(&login.settings);
    let stream = StallGuard::new(stream, keepalive.timeout());

    let (handler, mut verdicts) = ClientHandler::new(policy.clone(), banner.clone(), proxy);
    let config = client_config(&keepalive, policy, algorithms);
    let exchange = async { Ok(client::connect_stream(config, stream, handler).await) };
    let handle = with_timeout(LOGIN_TIMEOUT, "shake hands", exchange).await?;

    Ok(match (handle, verdicts.try_recv()) {
        (Ok(handle), Ok(Verdict::Trusted(host_key))) => {
            Handshake::Verified(Connection { handle, host_key })
        }
        (_, Ok(Verdict::Refused { algorithm, error })) => {
            Handshake::KeyRefused { algorithm, error }
        }
        (handle, _) => {
            let source = handle.err().unwrap_or(russh::Error::UnknownKey);
            Handshake::Failed(handshake_error(login, source, proxy_errors).await)
        }
    })
}

/// Explains a failed handshake. If the stream of a `ProxyCommand` ended, its own message says more.
async fn handshake_error(
    login: &Login,
    source: russh::Error,
    proxy_errors: Option<LastErrorLine>,
) -> Error {
    let place = login.host_and_port();
    if matches!(source, russh::Error::Disconnect | russh::Error::IO(_))
        && let Some(proxy_errors) = proxy_errors
    {
        let said = proxy_errors.wait().await;
        let said =
            said.unwrap_or_else(|| "the connection closed without an error message".to_owned());
        return Error::Proxy { place, said };
    }
    Error::Handshake { place, source }
}

/// How a dead connection is noticed. Unlike in `ssh`, it cannot be turned off.
struct Keepalive {
    interval: Duration,
    max_unanswered: u16,
}

impl Keepalive {
    fn from_settings(settings: &Settings) -> Self {
        let seconds = settings
            .server_alive_interval
            .unwrap_or(DEFAULT_KEEPALIVE_SECONDS);
        Self {
            interval: Duration::from_secs(seconds.into()),
            max_unanswered: settings.server_alive_count_max.max(1),
        }
    }

    /// Returns how long a server may be silent before the connection is given up.
    fn timeout(&self) -> Duration {
        self.interval * (u32::from(self.max_unanswered) + 1)
    }
}

fn client_config(
    keepalive: &Keepalive,
    policy: &HostKeyPolicy,
    algorithms: &[Algorithm],
) -> Arc<client::Config> {
    let certificate_algorithms = if policy.accepts_certificates() {
        algorithms.to_vec()
    } else {
        Vec::new()
    };
    Arc::new(client::Config {
        preferred: russh::Preferred {
            key: algorithms.to_vec().into(),
            host_key_certificates: certificate_algorithms.into(),
            cipher: CIPHERS.into(),
            ..russh::Preferred::DEFAULT
        },
        keepalive_interval: Some(keepalive.interval),
        keepalive_max: keepalive.max_unanswered.into(),
        ..client::Config::default()
    })
}
