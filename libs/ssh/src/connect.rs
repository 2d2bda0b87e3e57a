//! Opening a verified, authenticated connection.

use std::sync::Arc;
use std::time::Duration;

use russh::client;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use tokio::sync::mpsc;

use crate::auth::Attempts;
use crate::error::within;
use crate::host_key::{self, Expectation};
use crate::root::Elevation;
use crate::{Error, Login, UnknownKey, known_hosts, transport};

const LOGIN_LIMIT: Duration = Duration::from_secs(30);
/// sshd hangs up after six keys by default, and an agent may hold more.
const MAX_CONNECTIONS: usize = 4;

pub(crate) type Handle = client::Handle<Verifier>;

/// One connection to one host, on which the user can be root.
pub struct Session {
    pub(crate) handle: Handle,
    pub(crate) elevation: Elevation,
    host_key: String,
}

impl Session {
    /// Connects, verifies the host, logs in and finds the way to root.
    pub async fn connect(login: &Login) -> Result<Self, Error> {
        let (handle, key) = authenticated(login).await?;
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

impl Login {
    /// The first key on the way to the host that a user should be asked about. It connects only if there may be one.
    pub async fn unknown_key(&self) -> Option<UnknownKey> {
        let may_ask = |hop: &&Login| !hop.accept_new && hop.settings.strict_host_key_checking.is_none();
        let is_new = |hop: &&Login| Expectation::new(hop).is_ok_and(|expected| expected.is_open());
        let nearest = self.hops().filter(may_ask).filter(is_new).last()?;
        match verified(nearest).await {
            Err(Error::HostKeyUnknown(unknown)) => Some(*unknown),
            _ => None,
        }
    }
}

pub(crate) async fn authenticated(login: &Login) -> Result<(Handle, KeyData), Error> {
    let mut attempts = Attempts::prepare(login).await;
    for _ in 0..MAX_CONNECTIONS {
        let (mut handle, key) = verified(login).await?;
        if within(LOGIN_LIMIT, "log in", attempts.run(&mut handle)).await? {
            return Ok((handle, key));
        }
        if !attempts.were_cut_short() {
            break;
        }
    }
    Err(attempts.denial())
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
    let expectation = Expectation::new(login)?;
    let mut algorithms = expectation.algorithms();
    let mut first_refusal = None;
    loop {
        let (verdicts, mut verdict) = mpsc::unbounded_channel();
        let verifier = Verifier { expectation: expectation.clone(), verdicts };
        let config = config(&algorithms, expectation.trusts_an_authority());
        let handshake = client::connect_stream(config, transport::open(login).await?, verifier);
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

fn config(algorithms: &[Algorithm], with_certificates: bool) -> Arc<client::Config> {
    let host_key_certificates = if with_certificates { algorithms } else { &[] }.to_vec().into();
    Arc::new(client::Config {
        preferred: russh::Preferred {
            key: algorithms.to_vec().into(),
            host_key_certificates,
            ..russh::Preferred::DEFAULT
        },
        keepalive_interval: Some(Duration::from_secs(10)),
        keepalive_max: 3,
        ..client::Config::default()
    })
}
