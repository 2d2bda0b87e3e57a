//! Whether a kubelet is running.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PORT: u16 = 10250;
const LIMIT: Duration = Duration::from_secs(2);

/// Any TLS answer counts: a kubelet that has no certificate yet sends an alert, and others' can't be verified.
pub(super) async fn answers(address: IpAddr) -> bool {
    const ALERT: u8 = 21;
    const HANDSHAKE: u8 = 22;
    matches!(
        tokio::time::timeout(LIMIT, first_bytes(address)).await,
        Ok(Some([ALERT | HANDSHAKE, 3]))
    )
}

async fn first_bytes(address: IpAddr) -> Option<[u8; 2]> {
    let mut stream = TcpStream::connect((address, PORT)).await.ok()?;
    let config = ClientConfig::builder_with_provider(CryptoProvider::get_default()?.clone())
        .with_safe_default_protocol_versions()
        .ok()?;
    let config = config
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let (mut hello, mut first) = (Vec::new(), [0; 2]);
    ClientConnection::new(Arc::new(config), address.into())
        .ok()?
        .write_tls(&mut hello)
        .ok()?;
    stream.write_all(&hello).await.ok()?;
    stream.read_exact(&mut first).await.ok().map(|_| first)
}
