//! Relays a connection to one port of a host.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use muster_bus::relay::{Ending, Link, MAX_DATA_BYTES};
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::Item;
use muster_ssh::Tunnel;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::host::{HostLogin, ssh_failure};

/// How long the host has to take the user's last bytes, once the user has gone.
const LINGER: Duration = Duration::from_millis(200);

/// Connects, and relays until the host closes the connection or the session ends.
pub(super) async fn relay(link: &Link, login: &HostLogin) -> Result<(), Failure> {
    let mut tunnel = Tunnel::open(&login.ssh).await.map_err(ssh_failure)?;
    link.send(Item::Started).await;

    let (from_host, to_host) = tunnel.split();
    let user_has_gone = async {
        let ending = link.ended().await;
        if ending == Ending::Closed(None) {
            tokio::time::sleep(LINGER).await;
        }
        ending
    };
    let has_answered = tokio::select! {
        result = copy_to_user(from_host, link) => result.map_err(connection_lost)?,
        never = copy_to_host(link, to_host) => match never {},
        ending = user_has_gone => return ending.into_failure().map_or(Ok(()), Err),
    };

    if !has_answered && let Some(error) = tunnel.proxy_error().await {
        return Err(ssh_failure(error));
    }
    Ok(())
}

/// Copies until the host closes its side. Returns whether it has sent anything.
async fn copy_to_user(mut from_host: impl AsyncRead + Unpin, link: &Link) -> io::Result<bool> {
    let mut buffer = vec![0; MAX_DATA_BYTES];
    let mut has_answered = false;
    loop {
        let length = from_host.read(&mut buffer).await?;
        if length == 0 {
            return Ok(has_answered);
        }
        has_answered = true;
        link.send_bytes(Item::Data, &buffer[..length]).await;
    }
}

/// Copies the user's bytes. A write fails only once the host has gone, which the read reports.
async fn copy_to_host(link: &Link, mut to_host: impl AsyncWrite + Unpin) -> Infallible {
    while let Ok(item) = link.receive().await {
        let _ = match item {
            Item::Data(bytes) => to_host.write_all(&bytes).await,
            Item::EndOfInput => to_host.shutdown().await,
            _ => Ok(()),
        };
    }
    std::future::pending().await
}

fn connection_lost(error: io::Error) -> Failure {
    Failure::new(
        Code::SSH_LOST,
        format!("the connection from the site's agent to the host was lost: {error}"),
        "check that the host is up, and connect again",
    )
}
