//! A byte stream to an SSH server: direct, through jump hosts, or through a command.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, BufReader, DuplexStream};
use tokio::net::TcpStream;

use crate::connect::{Handle, authenticated};
use crate::proxy_command::ProxyCommand;
use crate::stall::StallGuard;
use crate::{Error, Login, Settings};

const DIAL_LIMIT: Duration = Duration::from_secs(10);
const RELAY_BUFFER: usize = 128 * 1024;
/// Frees the channel to a host that went silent on a jump host that lives on.
const RELAY_STALL_LIMIT: Duration = Duration::from_secs(120);

pub(crate) trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Transport for T {}

/// All of each hop's settings, since two sites' jump hosts may differ in nothing but the command that leads to them.
type Route = Vec<Settings>;
type Connected = Option<Result<Arc<Handle>, (Instant, Arc<Error>)>>;

/// The one connection to each jump host. Many handshakes at once would run into its `MaxStartups`.
#[derive(Clone, Default)]
pub struct Jumps(Arc<Mutex<HashMap<Route, Arc<tokio::sync::Mutex<Connected>>>>>);

impl Jumps {
    async fn connection(&self, jump: &Login) -> Result<Arc<Handle>, Error> {
        let key = jump.hops().map(|hop| hop.settings.clone()).collect();
        let cell = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key)
            .or_default()
            .clone();
        let mut connected = cell.lock().await;
        let result = match connected.take() {
            Some(Ok(handle)) if !handle.is_closed() => Ok(handle),
            Some(Err((at, error))) if at.elapsed() < memory_of(&error, jump) => Err((at, error)),
            _ => match Box::pin(authenticated(jump)).await {
                Ok((handle, _)) => Ok(Arc::new(handle)),
                Err(error) => Err((Instant::now(), Arc::new(error))),
            },
        };
        connected
            .insert(result)
            .clone()
            .map_err(|(_, source)| Error::Jump {
                place: jump.place(),
                source,
            })
    }
}

/// For how long hosts share a jump host's failure, instead of each trying for itself.
fn memory_of(error: &Error, jump: &Login) -> Duration {
    match error.cause() {
        // The user is about to be asked, and the answer must count at once.
        Error::HostKeyUnknown(_) => Duration::ZERO,
        // A wrong password, tried for host after host, would get the account locked.
        Error::Denied { hung_up: false, .. } if jump.password().is_some() => {
            Duration::from_secs(60)
        }
        _ => Duration::from_secs(2),
    }
}

pub(crate) async fn open(
    login: &Login,
) -> Result<(Box<dyn Transport>, Option<ProxyCommand>), Error> {
    let unreachable = |source| Error::Unreachable {
        place: login.place(),
        source,
    };
    match (&login.via, &login.settings.proxy_command) {
        (Some(jump), _) => {
            let host = checked_name(login).await?;
            let handle = login.jumps.connection(jump).await?;
            let forward = async {
                Ok(handle
                    .channel_open_direct_tcpip(host, login.settings.port.into(), "127.0.0.1", 0)
                    .await)
            };
            match in_time(login, forward).await.map_err(unreachable)? {
                Ok(channel) => Ok((Box::new(relayed(channel.into_stream())), None)),
                Err(russh::Error::ChannelOpenFailure(reason)) => {
                    Err(unreachable(io::Error::other(format!(
                        "{} did not forward the connection ({reason:?})",
                        jump.place()
                    ))))
                }
                Err(_) => Err(Error::Lost {
                    operation: "pass a jump host",
                }),
            }
        }
        (None, Some(command)) => {
            checked_name(login).await?;
            let (stream, command) = ProxyCommand::start(command).map_err(unreachable)?;
            Ok((stream, Some(command)))
        }
        (None, None) => {
            let mut failure = no_address();
            for address in addresses(login).await? {
                match in_time(login, TcpStream::connect(address))
                    .await
                    .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
                {
                    Ok(stream) => return Ok((Box::new(stream), None)),
                    Err(error) => failure = error,
                }
            }
            Err(unreachable(failure))
        }
    }
}

/// A write that waits on a channel never learns that the channel has ended. Only reading tells, so a task does both.
fn relayed(channel: impl Transport + 'static) -> DuplexStream {
    let (near, far) = tokio::io::duplex(RELAY_BUFFER);
    tokio::spawn(async move {
        let (mut from_host, mut to_host) =
            tokio::io::split(StallGuard::new(channel, RELAY_STALL_LIMIT));
        let (from_here, mut to_here) = tokio::io::split(far);
        let mut from_here = BufReader::with_capacity(RELAY_BUFFER, from_here);
        tokio::select! {
            _ = tokio::io::copy(&mut from_host, &mut to_here) => {}
            _ = tokio::io::copy_buf(&mut from_here, &mut to_host) => {}
        }
    });
    near
}

/// What to ask a jump host for: where ranges are set, an address checked here. A ProxyCommand looks the name up again.
async fn checked_name(login: &Login) -> Result<String, Error> {
    if login.allowed.is_none() {
        return Ok(login.settings.host_name.clone());
    }
    let checked = addresses(login)
        .await?
        .first()
        .map(|address| address.ip().to_string());
    checked.ok_or_else(|| Error::Unreachable {
        place: login.place(),
        source: no_address(),
    })
}

fn no_address() -> io::Error {
    io::Error::other("the name has no address that AddressFamily allows")
}

/// The host's addresses that may be dialled.
async fn addresses(login: &Login) -> Result<Vec<SocketAddr>, Error> {
    let settings = &login.settings;
    let found = in_time(
        login,
        tokio::net::lookup_host((settings.host_name.as_str(), settings.port)),
    )
    .await;
    let found = found.map_err(|source| Error::Unreachable {
        place: login.place(),
        source,
    })?;
    let in_family = |address: &SocketAddr| {
        settings.address_family != if address.is_ipv4() { "inet6" } else { "inet" }
    };
    let is_allowed = |ip: IpAddr| {
        login
            .allowed
            .as_ref()
            .is_none_or(|ranges| ranges.iter().any(|range| range.contains(&ip)))
    };
    let (allowed, refused): (Vec<_>, Vec<_>) = found
        .filter(in_family)
        .partition(|address| is_allowed(address.ip().to_canonical()));
    match refused.first() {
        Some(address) if allowed.is_empty() => Err(Error::NotAllowed {
            address: address.ip(),
        }),
        _ => Ok(allowed),
    }
}

async fn in_time<T>(login: &Login, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let limit = login
        .settings
        .connect_timeout
        .map_or(DIAL_LIMIT, |seconds| Duration::from_secs(seconds.into()));
    let timed_out = |_| {
        io::Error::new(
            io::ErrorKind::TimedOut,
            format!("no answer in {}s", limit.as_secs()),
        )
    };
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}
