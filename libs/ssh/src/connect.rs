//! Opening a verified, authenticated connection.

use std::sync::Arc;
use std::time::Duration;

use russh::client;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use tokio::sync::{mpsc, watch};

use crate::auth::Attempts;
use crate::error::within;
use crate::host_key::{self, Expectation};
use crate::proxy_command::ProxyCommand;
use crate::root::Sudo;
use crate::stall::StallGuard;
use crate::{Error, Login, Settings, UnknownKey, known_hosts, transport};

const LOGIN_LIMIT: Duration = Duration::from_secs(30);
const KEEPALIVE_SECONDS: u32 = 10;
/// sshd hangs up after six keys by default, and an agent may hold more.
const MAX_CONNECTIONS: usize = 4;

pub(crate) type Handle = client::Handle<Verifier>;

/// One connection to one host, on which the user can be root.
pub struct Session {
    pub(crate) handle: Handle,
    pub(crate) sudo: Option<Sudo>,
    host_key: String,
}

impl Session {
    /// Connects, verifies the host, logs in and finds the way to root.
    pub async fn connect(login: &Login) -> Result<Self, Error> {
        let (handle, key) = authenticated(login).await?;
        let mut session = Self {
            handle,
            sudo: None,
            host_key: known_hosts::openssh(&key),
        };
        session.sudo = session.find_sudo(login).await?;
        Ok(session)
    }

    /// The key that the host proved to hold, in OpenSSH's form.
    pub fn host_key(&self) -> &str {
        &self.host_key
    }

    /// Says goodbye, so that the host's log shows no broken connection.
    pub async fn close(self) {
        let goodbye = self
            .handle
            .disconnect(russh::Disconnect::ByApplication, "", "");
        let _ = tokio::time::timeout(Duration::from_secs(1), goodbye).await;
    }
}

impl Login {
    /// The host's key in OpenSSH's form, without logging in. Unless `any` will do, it must not be another than expected.
    pub async fn scan(&self, any: bool) -> Result<String, Error> {
        let mut login = self.clone();
        login.accept_new = false;
        if any {
            (login.pin, login.known_hosts) = Default::default();
        }
        match verified(&login, &watch::Sender::default()).await {
            Err(Error::HostKeyUnknown(unknown)) => Ok(known_hosts::openssh(&unknown.key)),
            other => other.map(|(_, key)| known_hosts::openssh(&key)),
        }
    }

    /// The first key on the way to the host that a user should be asked about. It connects only if there may be one.
    pub async fn unknown_key(&self) -> Option<UnknownKey> {
        let may_ask =
            |hop: &&Login| !hop.accept_new && hop.settings.strict_host_key_checking.is_none();
        let is_new = |hop: &&Login| Expectation::new(hop).is_ok_and(|expected| expected.is_open());
        let nearest = self.hops().filter(may_ask).filter(is_new).last()?;
        match verified(nearest, &watch::Sender::default()).await {
            Err(Error::HostKeyUnknown(unknown)) => Some(*unknown),
            _ => None,
        }
    }
}

pub(crate) async fn authenticated(login: &Login) -> Result<(Handle, KeyData), Error> {
    let mut attempts = Attempts::prepare(login).await;
    for _ in 0..MAX_CONNECTIONS {
        let (mut handle, key) = verified(login, &attempts.banner).await?;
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
    banner: watch::Sender<String>,
    /// Here because russh drops its handler when the connection ends.
    _proxy: Option<ProxyCommand>,
}

impl client::Handler for Verifier {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, russh::Error> {
        let verdict = self.expectation.verify(shown);
        let trusted = verdict.is_ok();
        let _ = self
            .verdicts
            .send((host_key::key_of(shown).algorithm(), verdict));
        Ok(trusted)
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

async fn verified(
    login: &Login,
    banner: &watch::Sender<String>,
) -> Result<(Handle, KeyData), Error> {
    let expectation = Expectation::new(login)?;
    let mut algorithms = expectation.algorithms();
    let mut first_refusal = None;
    loop {
        let (verdicts, mut verdict) = mpsc::unbounded_channel();
        let (stream, proxy) = transport::open(login).await?;
        let last_words = proxy.as_ref().map(ProxyCommand::last_words);
        let verifier = Verifier {
            expectation: expectation.clone(),
            verdicts,
            banner: banner.clone(),
            _proxy: proxy,
        };
        let config = config(
            &login.settings,
            &algorithms,
            expectation.trusts_an_authority(),
        );
        let (interval, count) = keepalive(&login.settings);
        let handshake = client::connect_stream(
            config,
            StallGuard::new(stream, interval * (u32::from(count) + 1)),
            verifier,
        );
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
                let (place, source) = (
                    login.place(),
                    handle.err().unwrap_or(russh::Error::UnknownKey),
                );
                let said = if let Some(last_words) = last_words {
                    last_words.await
                } else {
                    None
                };
                return Err(match (first_refusal, said) {
                    (Some(refusal), _) => refusal,
                    (None, Some(said))
                        if matches!(source, russh::Error::Disconnect | russh::Error::IO(_)) =>
                    {
                        Error::Proxy { place, said }
                    }
                    (None, _) => Error::Handshake { place, source },
                });
            }
        }
    }
}

/// How often to ask, and how many answers may be missing. Unlike in `ssh`, it can't be turned off.
fn keepalive(settings: &Settings) -> (Duration, u16) {
    let seconds = settings.server_alive_interval.unwrap_or(KEEPALIVE_SECONDS);
    (
        Duration::from_secs(seconds.into()),
        settings.server_alive_count_max.max(1),
    )
}

fn config(
    settings: &Settings,
    algorithms: &[Algorithm],
    with_certificates: bool,
) -> Arc<client::Config> {
    let (interval, count) = keepalive(settings);
    let host_key_certificates = if with_certificates { algorithms } else { &[] }
        .to_vec()
        .into();
    Arc::new(client::Config {
        preferred: russh::Preferred {
            key: algorithms.to_vec().into(),
            host_key_certificates,
            ..russh::Preferred::DEFAULT
        },
        keepalive_interval: Some(interval),
        keepalive_max: count.into(),
        ..client::Config::default()
    })
}
