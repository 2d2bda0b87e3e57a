//! What `kubeadm join` needs of a cluster: its address, its CA, and a bootstrap token.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta};
use kube::config::Kubeconfig;
use reqwest::redirect::Policy;
use reqwest::tls::TlsInfo;
use ring::digest::{SHA256, digest};
use secrecy::SecretString;
use tokio::time::Instant;
use tower::BoxError;

use crate::certificate::Certificate;
use crate::request::request;
use crate::secrets::own_labels;
use crate::{Cluster, Error};

// A token has the form `ID.SECRET`.
const TOKEN_ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const TOKEN_ID_CHARS: usize = 6;
const TOKEN_SECRET_CHARS: usize = 16;

const TOKEN_NAMESPACE: &str = "kube-system";
pub(crate) const TOKEN_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
const SIGNATURE_TIMEOUT: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The content of a cluster's public ConfigMap, `cluster-info`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// The API server's URL.
    pub server: String,
    /// The certificate authorities, in PEM.
    pub pem: String,
    /// A summary of each certificate in [`ClusterInfo::pem`]. There is at least one.
    pub authorities: Vec<Certificate>,
}

impl ClusterInfo {
    /// Returns the certificate of the server at `url`, if one of this cluster's CAs has signed it.
    ///
    /// The certificate need not be valid for the URL's host. No credentials are sent.
    pub async fn serving_certificate(&self, url: &str) -> Result<Certificate, Error> {
        self.fetch_certificate(url)
            .await
            .map_err(|source| Error::Unavailable {
                operation: format!("get the API server's certificate from {url}"),
                source,
            })
    }

    async fn fetch_certificate(&self, url: &str) -> Result<Certificate, BoxError> {
        let client = reqwest::Client::builder()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(self.pem.as_bytes())?)
            .tls_danger_accept_invalid_hostnames(true)
            .tls_info(true)
            .no_proxy()
            .redirect(Policy::none())
            .timeout(PROBE_TIMEOUT)
            .build()?;
        let response = client.head(url).send().await?;

        let tls = response.extensions().get::<TlsInfo>();
        let certificate = tls
            .and_then(TlsInfo::peer_certificate)
            .and_then(Certificate::from_der);
        Ok(certificate.ok_or("the server presented no certificate")?)
    }

    fn parse(config_map: &ConfigMap) -> Option<Self> {
        let text = config_map.data.as_ref()?.get("kubeconfig")?;
        let kubeconfig = Kubeconfig::from_yaml(text).ok()?;
        let cluster = kubeconfig.clusters.into_iter().next()?.cluster?;

        let pem = BASE64_STANDARD
            .decode(cluster.certificate_authority_data?)
            .ok()?;
        let authorities = Certificate::all_in(&pem);
        if authorities.is_empty() {
            return None;
        }

        Some(Self {
            server: cluster.server?,
            pem: String::from_utf8(pem).ok()?,
            authorities,
        })
    }
}

impl Cluster {
    /// Reads `cluster-info`. Returns `None` if kubeadm did not set this cluster up.
    pub async fn kubeadm_info(&self) -> Result<Option<ClusterInfo>, Error> {
        let (cluster_info, kubeadm_config) = futures::try_join!(
            self.get::<ConfigMap>("kube-public", "cluster-info"),
            self.get::<ConfigMap>("kube-system", "kubeadm-config"),
        )?;
        let (Some(cluster_info), Some(_)) = (cluster_info, kubeadm_config) else {
            return Ok(None);
        };

        match ClusterInfo::parse(&cluster_info) {
            Some(info) => Ok(Some(info)),
            None => Err(Error::Bootstrap(
                "the ConfigMap kube-public/cluster-info has no server address and CA".to_owned(),
            )),
        }
    }

    /// Creates the token of `owner` in place of any that it had, and waits until kubeadm can use
    /// it.
    pub async fn mint_token(&self, owner: &str, expires: Timestamp) -> Result<SecretString, Error> {
        self.delete_token(owner).await?;

        let token = self.create_token(owner, expires).await?;
        token.ok_or_else(|| {
            Error::Bootstrap("a bootstrap token with the same id already exists".to_owned())
        })
    }

    /// Creates a token that is left to expire, and waits until kubeadm can use it.
    ///
    /// Among thousands of tokens two may get the same id, so this never replaces one.
    pub async fn mint_lasting_token(
        &self,
        owner: &str,
        expires: Timestamp,
    ) -> Result<SecretString, Error> {
        loop {
            let unique_owner = format!("{owner} ({:08x})", rand::random::<u32>());
            if let Some(token) = self.create_token(&unique_owner, expires).await? {
                return Ok(token);
            }
        }
    }

    /// Deletes the token that [`Cluster::mint_token`] made for `owner`, if there is one.
    pub async fn delete_token(&self, owner: &str) -> Result<(), Error> {
        self.revoke_token(&token_id(owner)).await
    }

    /// Deletes a token, given whole or by its id, if it exists.
    pub async fn revoke_token(&self, token: &str) -> Result<(), Error> {
        let id = token.split('.').next().unwrap_or_default();
        let api = Api::<Secret>::namespaced(self.client(), TOKEN_NAMESPACE);

        request("delete a bootstrap token", async {
            match api.delete(&secret_name(id), &DeleteParams::default()).await {
                Ok(_) => Ok(()),
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Creates the token of `owner`. Returns `None` if its id is taken.
    async fn create_token(
        &self,
        owner: &str,
        expires: Timestamp,
    ) -> Result<Option<SecretString>, Error> {
        let id = token_id(owner);
        let secret = random_token_secret();

        let object = token_object(&id, &secret, owner, expires);
        if !self.create_secret(TOKEN_NAMESPACE, &object).await? {
            return Ok(None);
        }

        self.wait_for_signature(&id).await?;
        Ok(Some(format!("{id}.{secret}").into()))
    }

    /// Waits until the controller manager has signed `cluster-info` for a token. kubeadm sleeps
    /// five seconds if it looks before that.
    async fn wait_for_signature(&self, id: &str) -> Result<(), Error> {
        let signature_key = format!("jws-kubeconfig-{id}");
        let started = Instant::now();

        while started.elapsed() < SIGNATURE_TIMEOUT {
            tokio::time::sleep(Duration::from_millis(20) + started.elapsed() / 2).await;

            let info = self.get::<ConfigMap>("kube-public", "cluster-info").await?;
            let data = info.and_then(|info| info.data).unwrap_or_default();
            if data.contains_key(&signature_key) {
                return Ok(());
            }
        }

        let reason = "the bootstrapsigner controller in kube-controller-manager did not sign \
                      cluster-info for the token";
        Err(Error::Bootstrap(reason.to_owned()))
    }
}

/// Returns the user name under which the token of `owner` authenticates.
pub fn token_user(owner: &str) -> String {
    format!("system:bootstrap:{}", token_id(owner))
}

/// Derives a token's id from its owner, so that deleting it needs no right to list Secrets.
fn token_id(owner: &str) -> String {
    let hash = digest(&SHA256, owner.as_bytes());
    hash.as_ref()[..TOKEN_ID_CHARS]
        .iter()
        .map(|&byte| char::from(TOKEN_ALPHABET[usize::from(byte) % TOKEN_ALPHABET.len()]))
        .collect()
}

fn random_token_secret() -> String {
    (0..TOKEN_SECRET_CHARS)
        .map(|_| char::from(TOKEN_ALPHABET[rand::random_range(0..TOKEN_ALPHABET.len())]))
        .collect()
}

fn secret_name(token_id: &str) -> String {
    format!("bootstrap-token-{token_id}")
}

/// Builds the Secret that makes a token valid.
fn token_object(id: &str, secret: &str, owner: &str, expires: Timestamp) -> Secret {
    let expiration = expires.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let description = format!("Muster, for the task {owner}");
    let data = [
        ("token-id", id),
        ("token-secret", secret),
        ("expiration", &expiration),
        ("description", &description),
        ("usage-bootstrap-authentication", "true"),
        ("usage-bootstrap-signing", "true"),
        ("auth-extra-groups", TOKEN_GROUP),
    ];
    let data = data.map(|(key, value)| (key.to_owned(), value.to_owned()));

    Secret {
        metadata: ObjectMeta {
            name: Some(secret_name(id)),
            labels: Some(own_labels()),
            ..ObjectMeta::default()
        },
        type_: Some("bootstrap.kubernetes.io/token".to_owned()),
        string_data: Some(data.into()),
        ..Secret::default()
    }
}
