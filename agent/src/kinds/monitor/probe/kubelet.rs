//! Checks whether a kubelet is running on a machine.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::kubelet::DEFAULT_PORT;

const TIMEOUT: Duration = Duration::from_secs(2);

// A TLS record starts with its content type and the protocol's major version.
const TLS_ALERT: u8 = 21;
const TLS_HANDSHAKE: u8 = 22;
const TLS_MAJOR_VERSION: u8 = 3;

/// Returns whether something answers with TLS on the kubelet's port.
///
/// Any TLS answer counts: a kubelet that has no certificate yet sends an alert, and the site can't
/// verify the certificate of one that has.
pub(super) async fn is_listening(address: IpAddr) -> bool {
    let reply = tokio::time::timeout(TIMEOUT, first_bytes_of_reply(address)).await;
    matches!(
        reply,
        Ok(Some([TLS_ALERT | TLS_HANDSHAKE, TLS_MAJOR_VERSION]))
    )
}

async fn first_bytes_of_reply(address: IpAddr) -> Option<[u8; 2]> {
    let mut stream = TcpStream::connect((address, DEFAULT_PORT)).await.ok()?;
    stream.write_all(&client_hello(address)?).await.ok()?;

    let mut reply = [0; 2];
    stream.read_exact(&mut reply).await.ok()?;
    Some(reply)
}

fn client_hello(address: IpAddr) -> Option<Vec<u8>> {
    let provider = CryptoProvider::get_default()?.clone();
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .ok()?
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let mut connection = ClientConnection::new(Arc::new(config), address.into()).ok()?;

    let mut hello = Vec::new();
    connection.write_tls(&mut hello).ok()?;
    Some(hello)
}
