//! What a joining node needs of a cluster: its address, its CA, and a token.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta};
use kube::config::Kubeconfig;
use rand::seq::IndexedRandom;
use ring::digest::{SHA256, digest};
use secrecy::SecretString;

use crate::Cluster;
use crate::certificate::Certificate;
use crate::error::{Error, request};

const ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const SIGNING_LIMIT: Duration = Duration::from_secs(20);

/// The cluster as its public cluster-info ConfigMap presents it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// The API server's URL.
    pub server: String,
    /// The certificate authorities, in PEM.
    pub pem: String,
    /// The same, in brief.
    pub authorities: Vec<Certificate>,
}

impl Cluster {
    /// Reads cluster-info; `None` if kubeadm did not set this cluster up.
    pub async fn kubeadm_info(&self) -> Result<Option<ClusterInfo>, Error> {
        let (info, config) = futures::try_join!(
            self.get::<ConfigMap>("kube-public", "cluster-info"),
            self.get::<ConfigMap>("kube-system", "kubeadm-config"),
        )?;
        let Some((info, _)) = info.zip(config) else {
            return Ok(None);
        };
        let unusable = || {
            Error::Bootstrap("kube-public/cluster-info holds no server address and CA".to_owned())
        };
        parse_info(&info).map(Some).ok_or_else(unusable)
    }

    /// Makes the token of `owner`, in place of any that it had, and waits until kubeadm can use it.
    pub async fn mint_token(&self, owner: &str, expires: Timestamp) -> Result<SecretString, Error> {
        self.delete_token(owner).await?;
        let taken = || Error::Bootstrap("a bootstrap token with the same id exists".to_owned());
        self.create_token(owner, expires).await?.ok_or_else(taken)
    }

    /// Makes a token that is left to expire. Among thousands, two ids may be the same, so none is ever replaced.
    pub async fn mint_lasting_token(
        &self,
        owner: &str,
        expires: Timestamp,
    ) -> Result<SecretString, Error> {
        loop {
            if let Some(token) = self
                .create_token(&format!("{owner} ({:08x})", rand::random::<u32>()), expires)
                .await?
            {
                return Ok(token);
            }
        }
    }

    /// `None` if its id is taken.
    async fn create_token(
        &self,
        owner: &str,
        expires: Timestamp,
    ) -> Result<Option<SecretString>, Error> {
        let id = token_id(owner);
        let secret: String = (0..16)
            .filter_map(|_| ALPHABET.choose(&mut rand::rng()))
            .map(|&c| char::from(c))
            .collect();
        let data = [
            ("token-id", id.clone()),
            ("token-secret", secret.clone()),
            (
                "expiration",
                expires.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            ),
            ("description", format!("Muster, for the task {owner}")),
            ("usage-bootstrap-authentication", "true".to_owned()),
            ("usage-bootstrap-signing", "true".to_owned()),
            (
                "auth-extra-groups",
                "system:bootstrappers:kubeadm:default-node-token".to_owned(),
            ),
        ];
        let object = Secret {
            metadata: ObjectMeta {
                name: Some(format!("bootstrap-token-{id}")),
                labels: Some([crate::secrets::own_label()].into()),
                ..ObjectMeta::default()
            },
            type_: Some("bootstrap.kubernetes.io/token".to_owned()),
            string_data: Some(
                data.into_iter()
                    .map(|(key, value)| (key.to_owned(), value))
                    .collect(),
            ),
            ..Secret::default()
        };
        if !self.create_secret("kube-system", &object).await? {
            return Ok(None);
        }
        self.await_signature(&id).await?;
        Ok(Some(format!("{id}.{secret}").into()))
    }

    /// Deletes the token of `owner`, if there is one.
    pub async fn delete_token(&self, owner: &str) -> Result<(), Error> {
        self.revoke_token(&token_id(owner)).await
    }

    /// Deletes a token, given whole or by its id.
    pub async fn revoke_token(&self, token: &str) -> Result<(), Error> {
        let name = format!(
            "bootstrap-token-{}",
            token.split('.').next().unwrap_or_default()
        );
        request("delete a bootstrap token", async {
            match self.tokens().delete(&name, &DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                other => other.map(drop),
            }
        })
        .await
    }

    /// kubeadm sleeps five seconds if it looks before the controller manager has signed cluster-info.
    async fn await_signature(&self, id: &str) -> Result<(), Error> {
        let started = tokio::time::Instant::now();
        let key = format!("jws-kubeconfig-{id}");
        while started.elapsed() < SIGNING_LIMIT {
            tokio::time::sleep(Duration::from_millis(20) + started.elapsed() / 2).await;
            let info = self.get::<ConfigMap>("kube-public", "cluster-info").await?;
            if info
                .and_then(|info| info.data)
                .is_some_and(|data| data.contains_key(&key))
            {
                return Ok(());
            }
        }
        Err(Error::Bootstrap(
            "the controller manager's bootstrapsigner did not sign cluster-info for the token"
                .to_owned(),
        ))
    }

    fn tokens(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), "kube-system")
    }
}

/// The user as whom the token of `owner` signs in.
pub fn token_user(owner: &str) -> String {
    format!("system:bootstrap:{}", token_id(owner))
}

/// A token's public half follows from its owner, so that it can be deleted with no right to list Secrets.
fn token_id(owner: &str) -> String {
    let hash = digest(&SHA256, owner.as_bytes());
    hash.as_ref()
        .iter()
        .take(6)
        .map(|&byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]))
        .collect()
}

fn parse_info(info: &ConfigMap) -> Option<ClusterInfo> {
    let kubeconfig = Kubeconfig::from_yaml(info.data.as_ref()?.get("kubeconfig")?).ok()?;
    let cluster = kubeconfig.clusters.into_iter().next()?.cluster?;
    let pem = String::from_utf8(
        BASE64_STANDARD
            .decode(cluster.certificate_authority_data?)
            .ok()?,
    )
    .ok()?;
    let authorities = Certificate::all_in(pem.as_bytes());
    (!authorities.is_empty()).then_some(ClusterInfo {
        server: cluster.server?,
        pem,
        authorities,
    })
}
