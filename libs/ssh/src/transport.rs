//! Opens a byte stream to an SSH server: directly, through a jump host or through a command.
//!
//! The allowed address ranges are enforced here, on all three ways.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, BufReader, DuplexStream};
use tokio::net::TcpStream;

use crate::connect::open_authenticated;
use crate::handler::Handle;
use crate::proxy_command::ProxyCommand;
use crate::stall::StallGuard;
use crate::{Error, Login};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RELAY_BUFFER_BYTES: usize = 128 * 1024;
/// Frees the channel to a host that has gone silent behind a jump host that is still up.
const RELAY_STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// A byte stream that can carry an SSH connection.
pub(crate) trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Transport for T {}

/// Opens a stream to the login's host. A [`ProxyCommand`] must be kept while the stream is in use.
pub(crate) async fn open(
    login: &Login,
) -> Result<(Box<dyn Transport>, Option<ProxyCommand>), Error> {
    if let Some(jump) = &login.via {
        return Ok((Box::new(open_through_jump(login, jump).await?), None));
    }
    if let Some(command) = &login.settings.proxy_command {
        // The command looks the name up again, so this check is the most that can be done.
        checked_host(login).await?;
        let (stream, proxy) =
            ProxyCommand::start(command).map_err(|error| unreachable(login, error))?;
        return Ok((Box::new(stream), Some(proxy)));
    }
    Ok((Box::new(open_direct(login).await?), None))
}

/// Connects to the first of the host's addresses that answers.
async fn open_direct(login: &Login) -> Result<TcpStream, Error> {
    let mut last_error = no_address();
    for address in allowed_addresses(login).await? {
        match with_connect_timeout(login, connect_tcp(address)).await {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error,
        }
    }
    Err(unreachable(login, last_error))
}

async fn connect_tcp(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Asks a jump host to forward a connection to the login's host.
async fn open_through_jump(login: &Login, jump: &Login) -> Result<DuplexStream, Error> {
    let host = checked_host(login).await?;
    let port = login.settings.port.into();
    let handle = jump_connection(jump).await?;

    let request = handle.channel_open_direct_tcpip(host, port, "127.0.0.1", 0);
    let channel = with_connect_timeout(login, async { Ok(request.await) })
        .await
        .map_err(|error| unreachable(login, error))?;

    match channel {
        Ok(channel) => Ok(spawn_relay(channel.into_stream())),
        Err(russh::Error::ChannelOpenFailure(reason)) => {
            let jump = jump.host_and_port();
            let message = format!("{jump} did not forward the connection ({reason:?})");
            Err(unreachable(login, io::Error::other(message)))
        }
        Err(_) => Err(Error::Lost {
            operation: "connect through a jump host",
        }),
    }
}

/// Returns the shared connection to a jump host, and opens it if there is none.
async fn jump_connection(jump: &Login) -> Result<Arc<Handle>, Error> {
    let route = jump.hops().map(|hop| hop.settings.clone()).collect();
    let sends_password = jump.password().is_some();
    // Boxed because this recurses: opening the jump host needs a transport too.
    let connect = async { Ok(Box::pin(open_authenticated(jump)).await?.handle) };

    let shared = jump.jumps.get_or_connect(route, sends_password, connect);
    shared.await.map_err(|source| Error::Jump {
        place: jump.host_and_port(),
        source,
    })
}

/// Copies between a channel and the returned stream, in a task that ends when either side does.
///
/// A write that waits on a channel never learns that the channel has ended. Only a read does, so
/// one task does both.
fn spawn_relay(channel: impl Transport + 'static) -> DuplexStream {
    let (client_end, relay_end) = tokio::io::duplex(RELAY_BUFFER_BYTES);
    tokio::spawn(async move {
        let channel = StallGuard::new(channel, RELAY_STALL_TIMEOUT);
        let (mut from_host, mut to_host) = tokio::io::split(channel);
        let (from_client, mut to_client) = tokio::io::split(relay_end);
        let mut from_client = BufReader::with_capacity(RELAY_BUFFER_BYTES, from_client);

        tokio::select! {
            _ = tokio::io::copy(&mut from_host, &mut to_client) => {}
            _ = tokio::io::copy_buf(&mut from_client, &mut to_host) => {}
        }
    });
    client_end
}

/// Returns the host for an intermediary to connect to: its name, or, if the login is limited to
/// address ranges, an address that has been checked against them.
async fn checked_host(login: &Login) -> Result<String, Error> {
    if login.allowed.is_none() {
        return Ok(login.settings.host_name.clone());
    }
    match allowed_addresses(login).await?.first() {
        Some(address) => Ok(address.ip().to_string()),
        None => Err(unreachable(login, no_address())),
    }
}

/// Resolves the host to the addresses that `AddressFamily` and the allowed ranges permit. It fails
/// if the ranges rule out every one.
async fn allowed_addresses(login: &Login) -> Result<Vec<SocketAddr>, Error> {
    let settings = &login.settings;
    let lookup = tokio::net::lookup_host((settings.host_name.as_str(), settings.port));
    let addresses = with_connect_timeout(login, lookup)
        .await
        .map_err(|error| unreachable(login, error))?;

    let (allowed, refused): (Vec<_>, Vec<_>) = addresses
        .filter(|address| is_in_family(address, settings.address_family))
        .partition(|address| is_allowed(login, address.ip()));
    if allowed.is_empty()
        && let Some(address) = refused.first()
    {
        return Err(Error::NotAllowed {
            address: address.ip(),
        });
    }
    Ok(allowed)
}

fn is_in_family(address: &SocketAddr, address_family: &str) -> bool {
    match address_family {
        "inet" => address.is_ipv4(),
        "inet6" => address.is_ipv6(),
        _ => true,
    }
}

fn is_allowed(login: &Login, address: IpAddr) -> bool {
    let Some(ranges) = &login.allowed else {
        return true;
    };
    // An IPv4 address may be written as an IPv6 one.
    let address = address.to_canonical();
    ranges.iter().any(|range| range.contains(&address))
}

/// Runs `work` within the login's `ConnectTimeout`.
async fn with_connect_timeout<T>(
    login: &Login,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let limit = match login.settings.connect_timeout {
        Some(seconds) => Duration::from_secs(seconds.into()),
        None => DEFAULT_CONNECT_TIMEOUT,
    };
    tokio::time::timeout(limit, work).await.map_err(|_| {
        let message = format!("timed out after {}s", limit.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, message)
    })?
}

fn unreachable(login: &Login, source: io::Error) -> Error {
    Error::Unreachable {
        place: login.host_and_port(),
        source,
    }
}

fn no_address() -> io::Error {
    io::Error::other("the host name has no address that AddressFamily allows")
}
