//! One HTTP connection to a kubelet.

use std::io;

use http::{Request, header};
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_util::task::AbortOnDropHandle;

use super::credentials::Credentials;
use super::endpoint::Endpoint;
use super::error::Error;
use super::response::{SUMMARY_PATH, read_summary};
use super::summary::Summary;
use crate::certificate::Certificate;

/// The limit on a connection's buffer, which would otherwise grow to a whole summary and stay so.
const MAX_BUFFER_BYTES: usize = 16 * 1024;

/// An open connection. It closes when it is dropped.
pub(super) struct Connection {
    pub(super) endpoint: Endpoint,
    /// When the kubelet's certificate expires; `None` over plain HTTP.
    pub(super) certificate_expires: Option<Timestamp>,
    sender: SendRequest<Empty<Bytes>>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

impl Connection {
    pub(super) async fn open(
        endpoint: &Endpoint,
        credentials: Option<&Credentials>,
    ) -> Result<Self, Error> {
        let address = (endpoint.host.as_str(), endpoint.port);
        let tcp = TcpStream::connect(address)
            .await
            .map_err(Error::unreachable)?;
        let _ = tcp.set_nodelay(true);
        let Some(tls_name) = &endpoint.tls_name else {
            return Self::start_http(tcp, endpoint, None).await;
        };

        let credentials = credentials.ok_or(Error::NoCredentials)?;
        let tls = start_tls(tcp, tls_name, credentials).await?;
        let certificate_expires = peer_certificate(&tls).map(|certificate| certificate.expires);
        Self::start_http(tls, endpoint, certificate_expires).await
    }

    async fn start_http(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        endpoint: &Endpoint,
        certificate_expires: Option<Timestamp>,
    ) -> Result<Self, Error> {
        let handshake = http1::Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            .handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(Error::unreachable)?;

        Ok(Self {
            endpoint: endpoint.clone(),
            certificate_expires,
            sender,
            _task: AbortOnDropHandle::new(tokio::spawn(driver)),
        })
    }

    /// Requests a summary. The credentials are sent only over TLS.
    pub(super) async fn summary(
        &mut self,
        credentials: Option<&Credentials>,
    ) -> Result<Summary, Error> {
        let mut request = Request::get(SUMMARY_PATH)
            .header(header::HOST, self.endpoint.authority())
            .body(Empty::new())
            .map_err(Error::unreachable)?;
        if self.endpoint.tls_name.is_some()
            && let Some(credentials) = credentials
        {
            let headers = credentials
                .headers()
                .await
                .map_err(|error| Error::Forbidden(format!("no token: {error}")))?;
            request.headers_mut().extend(headers);
        }

        self.sender.ready().await.map_err(Error::unreachable)?;
        let response = self.sender.send_request(request).await;
        read_summary(response.map_err(Error::unreachable)?).await
    }
}

async fn start_tls(
    tcp: TcpStream,
    name: &str,
    credentials: &Credentials,
) -> Result<TlsStream<TcpStream>, Error> {
    let name =
        ServerName::try_from(name.to_owned()).map_err(|error| Error::Tls(error.to_string()))?;

    let handshake = credentials.tls.connect(name, tcp).await;
    handshake.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => Error::Tls(error.to_string()),
        _ => Error::unreachable(error),
    })
}

fn peer_certificate(stream: &TlsStream<TcpStream>) -> Option<Certificate> {
    let (_, session) = stream.get_ref();
    Certificate::from_der(session.peer_certificates()?.first()?)
}
