//! The credentials and the CAs that are used for direct connections to kubelets.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use http::{HeaderMap, Request, Response};
use kube::Config;
use kube::client::ConfigExt;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::{Cluster, ConfigOrigin, Error, Source, tls};

/// The CAs against which a kubelet's certificate is verified.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Trust {
    /// The cluster's CA.
    #[default]
    Cluster,
    /// The certificates in this PEM file.
    File(PathBuf),
    /// None: any certificate is accepted.
    Anyone,
}

/// A kubeconfig's or a pod's token or client certificate, for use with kubelets.
#[derive(Clone)]
pub struct Credentials {
    pub(super) tls: TlsConnector,
    /// kube's authentication layer around a service that returns each request's headers. This way
    /// a token is refreshed just as it is for the API server.
    header_source: BoxCloneSyncService<Request<String>, Response<HeaderMap>, BoxError>,
}

impl Credentials {
    /// Loads the credentials of a kubeconfig or service account, without asking the API server.
    pub fn load(source: &Source, trust: &Trust) -> Result<Self, Error> {
        Self::new(source.read()?.config, trust)
    }

    fn new(mut config: Config, trust: &Trust) -> Result<Self, Error> {
        config.accept_invalid_certs = *trust == Trust::Anyone;
        if let Trust::File(path) = trust {
            config.root_cert = Some(read_authorities(path)?);
            config.root_cert_file = None;
        }

        let auth_layer = config.auth_layer().map_err(credentials_error)?;
        let header_source = ServiceBuilder::new()
            .option_layer(auth_layer)
            .service_fn(echo_headers);
        let tls = tls::client_config(&config).map_err(credentials_error)?;

        Ok(Self {
            tls: Arc::new(tls).into(),
            header_source: BoxCloneSyncService::new(header_source),
        })
    }

    /// Returns the headers that authenticate a request.
    pub(super) async fn headers(&self) -> Result<HeaderMap, BoxError> {
        let response = self
            .header_source
            .clone()
            .oneshot(Request::default())
            .await?;
        Ok(response.into_body())
    }
}

impl Cluster {
    /// Returns this client's own credentials, for use with kubelets.
    pub fn kubelet_credentials(&self, trust: &Trust) -> Result<Credentials, Error> {
        Credentials::new(Config::clone(&self.config()), trust)
    }
}

async fn echo_headers(request: Request<String>) -> Result<Response<HeaderMap>, BoxError> {
    let (head, _) = request.into_parts();
    Ok(Response::new(head.headers))
}

fn credentials_error(error: impl Into<BoxError>) -> Error {
    Error::config(
        ConfigOrigin::Credentials,
        "the credentials for connecting to kubelets",
        error,
    )
}

/// Reads the certificates in a PEM file, as DER. There must be at least one.
fn read_authorities(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let ca_error = |cause: BoxError| {
        let name = format!("the kubelet CA {}", path.display());
        Error::config(ConfigOrigin::KubeletCa, name, cause)
    };

    let authorities: Vec<_> = CertificateDer::pem_file_iter(path)
        .map_err(|error| ca_error(error.into()))?
        .flatten()
        .map(|certificate| certificate.to_vec())
        .collect();
    if authorities.is_empty() {
        return Err(ca_error("it contains no PEM-encoded certificate".into()));
    }
    Ok(authorities)
}
