//! One kept connection to a kubelet.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Request, Response, Uri, header};
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use kube::Config;
use kube::client::ConfigExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_util::task::AbortOnDropHandle;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::{Error, PATH, Summary, read, unreachable};
use crate::certificate::Certificate;
use crate::{Cluster, ConfigOrigin, Source};

/// Each kept connection holds on to its buffer, which would otherwise grow to a whole summary.
const BUFFER: usize = 16 * 1024;
/// How long an address has to accept a connection, if there is another.
const BEFORE_THE_NEXT: Duration = Duration::from_secs(2);

/// Whose word is taken for a kubelet's certificate.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Trust {
    /// The cluster's CA.
    #[default]
    Cluster,
    /// The certificates in this PEM file.
    File(PathBuf),
    /// Anyone's.
    Anyone,
}

/// A kubeconfig's or a pod's token or client certificate, for use with kubelets.
#[derive(Clone)]
pub struct Credentials {
    tls: TlsConnector,
    /// Gives the headers that kube would send, so that tokens are refreshed as they are for the API server.
    headers: BoxCloneSyncService<Request<String>, Response<HeaderMap>, BoxError>,
}

impl Credentials {
    /// Asks the API server nothing.
    pub fn load(source: &Source, trust: &Trust) -> Result<Self, crate::Error> {
        Self::new(source.load()?.1, trust)
    }

    fn new(mut config: Config, trust: &Trust) -> Result<Self, crate::Error> {
        config.accept_invalid_certs = *trust == Trust::Anyone;
        if let Trust::File(path) = trust {
            let unusable = |cause: BoxError| {
                let name = format!("the kubelets' CA {}", path.display());
                crate::Error::config(ConfigOrigin::KubeletCa, name, cause)
            };
            let all =
                CertificateDer::pem_file_iter(path).map_err(|error| unusable(error.into()))?;
            let roots: Vec<_> = all
                .flatten()
                .map(|certificate| certificate.to_vec())
                .collect();
            roots
                .first()
                .ok_or_else(|| unusable("it holds no certificate in PEM".into()))?;
            (config.root_cert, config.root_cert_file) = (Some(roots), None);
        }
        let unusable = |error: kube::Error| {
            crate::Error::config(
                ConfigOrigin::Credentials,
                "the credentials for kubelets",
                error,
            )
        };
        let echo = async |request: Request<String>| {
            Ok::<_, BoxError>(Response::new(request.into_parts().0.headers))
        };
        let headers = ServiceBuilder::new()
            .option_layer(config.auth_layer().map_err(unusable)?)
            .service_fn(echo);
        let tls = Arc::new(config.rustls_client_config().map_err(unusable)?);
        Ok(Self {
            tls: tls.into(),
            headers: BoxCloneSyncService::new(headers),
        })
    }
}

impl Cluster {
    /// This client's own credentials.
    pub fn kubelet_credentials(&self, trust: &Trust) -> Result<Credentials, crate::Error> {
        Credentials::new((*self.config()).clone(), trust)
    }
}

/// Where a kubelet listens.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// A name or an IP address, with no brackets.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// The name that its certificate must have; `None` for plain HTTP, over which no credential is sent.
    pub tls_name: Option<String>,
}

impl Endpoint {
    fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}://{}",
            if self.tls_name.is_some() {
                "https"
            } else {
                "http"
            },
            self.authority()
        )
    }
}

impl std::str::FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FIX: &str = "write it as in https://10.0.0.5:10250";
        let uri = text
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.path() == "/" && !text.contains('@'))
            .ok_or(FIX)?;
        let host = uri.host().ok_or(FIX)?.trim_matches(['[', ']']).to_owned();
        match (uri.scheme_str(), uri.port_u16()) {
            (Some("https"), Some(port)) => Ok(Self {
                tls_name: Some(host.clone()),
                host,
                port,
            }),
            (Some("http"), Some(port)) => Ok(Self {
                tls_name: None,
                host,
                port,
            }),
            _ => Err(FIX),
        }
    }
}

/// Keeps the connection between readings, since a handshake costs more than a summary.
#[derive(Default)]
pub struct Link {
    kept: Option<Connection>,
    certificate_expires: Option<Timestamp>,
}

struct Connection {
    endpoint: Endpoint,
    sender: SendRequest<Empty<Bytes>>,
    certificate_expires: Option<Timestamp>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

impl Link {
    /// When the last certificate that was seen expires. It is still known once that has happened.
    pub fn certificate_expires(&self) -> Option<Timestamp> {
        self.certificate_expires
    }

    /// Tries the endpoint that answered last, then each in turn. It fails with the most telling error.
    pub async fn summary(
        &mut self,
        endpoints: &[Endpoint],
        credentials: Option<&Credentials>,
    ) -> Result<Summary, Error> {
        // A kubelet renews its certificate long before that expires, and only a new connection shows it.
        let kept = self
            .kept
            .take()
            .filter(|kept| endpoints.contains(&kept.endpoint) && !rand::random_ratio(1, 240));
        if let Some(mut kept) = kept {
            match kept.summary(credentials).await {
                Err(Error::Unreachable(_)) => {}
                answered => return answered.inspect(|_| self.kept = Some(kept)),
            }
        }
        let mut failures = Vec::new();
        for endpoint in endpoints {
            let attempt = async {
                let limit = if endpoints.last() == Some(endpoint) {
                    Duration::MAX
                } else {
                    BEFORE_THE_NEXT
                };
                let mut connection =
                    tokio::time::timeout(limit, Connection::open(endpoint, credentials))
                        .await
                        .map_err(|_| Error::Unreachable("no answer".to_owned()))??;
                self.certificate_expires = connection.certificate_expires;
                Ok((connection.summary(credentials).await?, connection))
            };
            match attempt.await {
                Ok((summary, connection)) => {
                    self.kept = Some(connection);
                    return Ok(summary);
                }
                Err(Error::Unreachable(cause)) => {
                    failures.push(Error::Unreachable(format!("{endpoint}: {cause}")))
                }
                Err(other) => failures.push(other),
            }
        }
        let telling = failures
            .into_iter()
            .min_by_key(|failure| matches!(failure, Error::Unreachable(_)));
        Err(telling.unwrap_or_else(|| Error::Unreachable("the Node has no IP address".to_owned())))
    }
}

impl Connection {
    async fn open(endpoint: &Endpoint, credentials: Option<&Credentials>) -> Result<Self, Error> {
        let tcp = TcpStream::connect((&*endpoint.host, endpoint.port))
            .await
            .map_err(unreachable)?;
        let _ = tcp.set_nodelay(true);
        let Some(name) = &endpoint.tls_name else {
            return Self::over(tcp, endpoint, None).await;
        };
        let credentials = credentials.ok_or(Error::NoCredentials)?;
        let name =
            ServerName::try_from(name.clone()).map_err(|error| Error::Tls(error.to_string()))?;
        let tls = credentials
            .tls
            .connect(name, tcp)
            .await
            .map_err(|error| match error.kind() {
                std::io::ErrorKind::InvalidData => Error::Tls(error.to_string()),
                _ => unreachable(error),
            })?;
        let leaf = tls
            .get_ref()
            .1
            .peer_certificates()
            .and_then(|chain| Certificate::from_der(chain.first()?));
        Self::over(tls, endpoint, leaf.map(|leaf| leaf.expires)).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        endpoint: &Endpoint,
        certificate_expires: Option<Timestamp>,
    ) -> Result<Self, Error> {
        let handshake = http1::Builder::new()
            .max_buf_size(BUFFER)
            .handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(unreachable)?;
        Ok(Self {
            endpoint: endpoint.clone(),
            sender,
            certificate_expires,
            _task: AbortOnDropHandle::new(tokio::spawn(driver)),
        })
    }

    async fn summary(&mut self, credentials: Option<&Credentials>) -> Result<Summary, Error> {
        let request = Request::get(PATH)
            .header(header::HOST, self.endpoint.authority())
            .body(Empty::new());
        let mut request = request.map_err(unreachable)?;
        if let Some(credentials) = credentials.filter(|_| self.endpoint.tls_name.is_some()) {
            let headers = credentials
                .headers
                .clone()
                .oneshot(Request::default())
                .await;
            request.headers_mut().extend(
                headers
                    .map_err(|error| Error::Forbidden(format!("no token: {error}")))?
                    .into_body(),
            );
        }
        self.sender.ready().await.map_err(unreachable)?;
        read(
            self.sender
                .send_request(request)
                .await
                .map_err(unreachable)?,
        )
        .await
    }
}
