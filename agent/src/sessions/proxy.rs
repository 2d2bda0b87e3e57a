//! Relays a connection to one port of a host.

use std::io;
use std::time::Duration;

use muster_bus::relay::{Ending, Link, MAX_DATA_BYTES};
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::Item;
use muster_ssh::Tunnel;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::ending::outcome_of;
use crate::host::{HostLogin, ssh_failure};

/// How long the host has to take the user's last bytes, once the user has gone.
const LINGER: Duration = Duration::from_millis(200);

/// Connects, and relays until both directions are closed or the session ends.
pub(super) async fn relay(link: &Link, login: &HostLogin) -> Result<(), Failure> {
    let mut tunnel = Tunnel::open(&login.ssh).await.map_err(ssh_failure)?;
    link.send(Item::Started).await;

    let proxy_error = tunnel.proxy_error();
    let (from_host, to_host) = tunnel.split();
    let output = async {
        let copied = copy_to_user(from_host, link).await;
        let has_answered = copied.map_err(connection_lost)?;
        if !has_answered && let Some(error) = proxy_error.await {
            return Err(ssh_failure(error));
        }
        link.send(Item::EndOfOutput).await;
        Ok(())
    };
    // If a write fails, the user still gets what the host has sent.
    let input = async { Ok(copy_to_host(link, to_host).await) };
    let relaying = async {
        let ((), written) = tokio::try_join!(output, input)?;
        written.map_err(connection_lost)?;
        link.send(Item::Exit(0)).await;
        Ok(())
    };

    let user_has_gone = async {
        let ending = link.ended().await;
        if ending == Ending::Closed(None) {
            tokio::time::sleep(LINGER).await;
        }
        ending
    };
    tokio::select! {
        outcome = relaying => outcome,
        ending = user_has_gone => outcome_of(ending),
    }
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

/// Copies the user's bytes until their end, and passes that on.
async fn copy_to_host(link: &Link, mut to_host: impl AsyncWrite + Unpin) -> io::Result<()> {
    loop {
        match link.receive().await {
            Ok(Item::Data(bytes)) => to_host.write_all(&bytes).await?,
            Ok(Item::EndOfInput) => break,
            Ok(_) => {}
            Err(_) => return Ok(()),
        }
    }
    // It fails if the host has closed the connection, which is no fault at this point.
    let _ = to_host.shutdown().await;
    Ok(())
}

fn connection_lost(error: io::Error) -> Failure {
    Failure::new(
        Code::SSH_LOST,
        format!("the connection from the site's agent to the host was lost: {error}"),
        "check that the host is up, and connect again",
    )
}
