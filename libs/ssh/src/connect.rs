//! Opening a verified, authenticated connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use russh::client;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::error::within;
use crate::host_key::{self, Expectation};
use crate::root::Elevation;
use crate::{Credential, Error, HostKeyPolicy, auth, known_hosts};

const DIAL_LIMIT: Duration = Duration::from_secs(10);
const LOGIN_LIMIT: Duration = Duration::from_secs(30);

pub(crate) type Handle = client::Handle<Verifier>;

/// Where to connect, as whom, and whom to trust.
#[derive(Clone)]
pub struct Login {
    /// An IP address or a host name.
    pub host: String,
    /// The SSH port.
    pub port: u16,
    /// The login name.
    pub user: String,
    /// The user's keys and password.
    pub credential: Credential,
    /// How the host's key is verified.
    pub host_key: HostKeyPolicy,
    /// The ranges that may be dialled; `None` allows any.
    pub allowed: Option<Vec<IpNet>>,
}

impl Login {
    pub(crate) fn place(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

/// One connection to one host, on which the user can be root.
pub struct Session {
    pub(crate) handle: Handle,
    pub(crate) elevation: Elevation,
    host_key: String,
}

impl Session {
    /// Connects, verifies the host, logs in and finds the way to root.
    pub async fn connect(login: &Login) -> Result<Self, Error> {
        let (mut handle, key) = verified(login).await?;
        within(LOGIN_LIMIT, "log in", auth::log_in(&mut handle, login)).await?;
        let mut session = Self { handle, elevation: Elevation::None, host_key: known_hosts::openssh(&key) };
        session.elevation = session.find_elevation(login).await?;
        Ok(session)
    }

    /// The key that the host proved to hold, in OpenSSH's form.
    pub fn host_key(&self) -> &str {
        &self.host_key
    }

    /// Says goodbye, so that the host's log shows no broken connection.
    pub async fn close(self) {
        let goodbye = self.handle.disconnect(russh::Disconnect::ByApplication, "", "");
        let _ = tokio::time::timeout(Duration::from_secs(1), goodbye).await;
    }
}

/// Checks the server's key, and passes on the key's type and the verdict.
pub(crate) struct Verifier {
    expectation: Expectation,
    verdicts: mpsc::UnboundedSender<(Algorithm, Result<KeyData, Error>)>,
}

impl client::Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let verdict = self.expectation.verify(shown);
        let trusted = verdict.is_ok();
        let _ = self.verdicts.send((host_key::key_of(shown).algorithm(), verdict));
        Ok(trusted)
    }
}

async fn verified(login: &Login) -> Result<(Handle, KeyData), Error> {
    let expectation = Expectation::new(&login.host_key, &login.host, login.port)?;
    let mut algorithms = expectation.algorithms();
    let mut first_refusal = None;
    loop {
        let (verdicts, mut verdict) = mpsc::unbounded_channel();
        let verifier = Verifier { expectation: expectation.clone(), verdicts };
        let handshake = client::connect_stream(config(algorithms.clone()), dial(login).await?, verifier);
        let handle = within(LOGIN_LIMIT, "shake hands", async { Ok(handshake.await) }).await?;
        match (handle, verdict.try_recv().ok()) {
            (Ok(handle), Some((_, Ok(key)))) => return Ok((handle, key)),
            (_, Some((shown, Err(refusal)))) => {
                algorithms.retain(|algorithm| !host_key::same_family(algorithm, &shown));
                let refusal = first_refusal.take().unwrap_or(refusal);
                if !expectation.is_fingerprint() || algorithms.is_empty() {
                    return Err(refusal);
                }
                first_refusal = Some(refusal);
            }
            (handle, _) => {
                let source = handle.err().unwrap_or(russh::Error::UnknownKey);
                return Err(first_refusal.unwrap_or(Error::Handshake { place: login.place(), source }));
            }
        }
    }
}

fn config(host_key_algorithms: Vec<Algorithm>) -> Arc<client::Config> {
    Arc::new(client::Config {
        preferred: russh::Preferred { key: host_key_algorithms.into(), ..russh::Preferred::DEFAULT },
        keepalive_interval: Some(Duration::from_secs(10)),
        keepalive_max: 3,
        ..client::Config::default()
    })
}

/// Dials the very addresses that were checked, so that a second look-up can't give another.
async fn dial(login: &Login) -> Result<TcpStream, Error> {
    let unreachable = |source| Error::Unreachable { place: login.place(), source };
    let lookup = in_time(tokio::net::lookup_host((login.host.as_str(), login.port))).await;
    let addresses: Vec<SocketAddr> = lookup.map_err(unreachable)?.collect();
    let mut failure = unreachable(io::Error::other("the name has no address"));
    for address in addresses {
        let ip = address.ip().to_canonical();
        if login.allowed.as_ref().is_some_and(|ranges| !ranges.iter().any(|range| range.contains(&ip))) {
            failure = Error::NotAllowed { address: ip };
            continue;
        }
        match in_time(TcpStream::connect(address)).await.and_then(|stream| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return Ok(stream),
            Err(source) => failure = unreachable(source),
        }
    }
    Err(failure)
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {}s", DIAL_LIMIT.as_secs()));
    tokio::time::timeout(DIAL_LIMIT, work).await.map_err(timed_out)?
}
