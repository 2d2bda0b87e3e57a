//! `muster console`: serves the web console.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_client::Client;
use muster_messages::task::QueueScope;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use url::Url;

use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::run::cluster_query::{EmbeddedClusterAgent, with_any_cluster_agent_or};
use crate::{display, input, process, service};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Address to listen on. Port 0 picks a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8642")]
    listen: SocketAddr,
    /// URL at which browsers reach the console, such as https://fleet.example.com [default: that of --listen]
    #[arg(long, value_name = "URL", value_parser = parse_public_url)]
    url: Option<Url>,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "https_key")]
    https_cert: Option<PathBuf>,
    /// Private key for --https-cert
    #[arg(long, value_name = "FILE", requires = "https_cert")]
    https_key: Option<PathBuf>,
    /// Allow plain HTTP on an address other than loopback, as behind a proxy that adds TLS
    #[arg(long, conflicts_with = "https_cert")]
    insecure_http: bool,
}

fn parse_public_url(text: &str) -> std::result::Result<Url, &'static str> {
    let is_web_root = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == url.origin().ascii_serialization() + "/"
    };
    let url = Url::parse(text).ok().filter(is_web_root);
    url.ok_or("use http:// or https://, a host, and no path, as in https://fleet.example.com")
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let tls = match (&args.https_cert, &args.https_key) {
        (Some(certificate), Some(key)) => Some(read_tls_files(certificate, key)?),
        _ => None,
    };
    if tls.is_some() && args.url.as_ref().is_some_and(|url| url.scheme() == "http") {
        return Err(Error::bad_input(
            "with --https-cert, --url must start with https://",
        ));
    }
    if tls.is_none() && !args.listen.ip().is_loopback() {
        allow_plain_http(&args)?;
    }
    service::announce_mode(global)?;

    let serve = async |client: &Client, scope: &QueueScope| {
        let listener = listen(args.listen).await?;
        let mut options = muster_console::Options::default();
        options.tls.clone_from(&tls);
        options.public_url.clone_from(&args.url);

        let interruption = process::interruption();
        display::note(&format!(
            "open this link to act as {}; it works once, and the next one then appears here",
            client.author()
        ));
        let announce = |url: &Url| display::result(url.as_str());
        tokio::select! {
            result = muster_console::serve(client.clone(), scope.clone(), listener, options, announce) => {
                result.map_err(|error| Error::unreachable(format!("the console has stopped: {error}")))?;
            }
            () = interruption => {}
        }
        Ok(Status::Success)
    };

    let mut agent = EmbeddedClusterAgent::new(global.cluster.name());
    agent.stats = muster_agent::StatsConfig::default();
    with_any_cluster_agent_or(agent, global, serve).await
}

fn allow_plain_http(args: &Args) -> Result<()> {
    let address = args.listen;
    if !args.insecure_http {
        return Err(Error::bad_input(format!(
            "on {address}, anyone on the network could read the session's cookie and act as you; pass \
             --https-cert and --https-key, or --insecure-http if a proxy or a tunnel adds TLS"
        )));
    }
    display::note(&format!("warning: serving plain HTTP on {address}"));
    Ok(())
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        Error::bad_input(format!(
            "could not listen on {address}: {error}; choose another address with --listen"
        ))
    })
}

fn read_tls_files(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let unusable = |path: &Path, what: &str| {
        Error::bad_input(format!(
            "{} has no {what} in PEM; pass a file that has one",
            path.display()
        ))
    };
    let chain = Vec::from_iter(
        CertificateDer::pem_slice_iter(input::read_text(certificate)?.as_bytes()).flatten(),
    );
    if chain.is_empty() {
        return Err(unusable(certificate, "certificate"));
    }
    let private_key = PrivateKeyDer::from_pem_slice(input::read_text(key)?.as_bytes());
    let private_key = private_key.map_err(|_| unusable(key, "unencrypted private key"))?;

    let config = ServerConfig::builder_with_provider(process::tls_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| {
            builder
                .with_no_client_auth()
                .with_single_cert(chain, private_key)
        });
    config.map(Arc::new).map_err(|error| {
        Error::bad_input(format!(
            "could not use {} with the key {}: {error}; pass a certificate and its own key",
            certificate.display(),
            key.display()
        ))
    })
}
