//! Karmada's member clusters, each reached through its Cluster object and the Secret that it names.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::handle::ConfigLoader;
use crate::json::condition;
use crate::source::{NamedConfig, resolve_current_context};
use crate::{Cluster, ConfigOrigin, Error, Filter};

const KARMADA_GROUP: &str = "cluster.karmada.io";

impl Cluster {
    /// Connects to a member of this Karmada control plane, which must report it Ready.
    ///
    /// The new handle has this one's settings, and shuts down with it.
    pub async fn member(&self, name: &str) -> Result<Self, Error> {
        let loader = MemberLoader {
            karmada: self.clone(),
            name: name.to_owned(),
        };
        Self::open(loader, self.settings.inherit()).await
    }

    /// Lists the names of the clusters that [`Cluster::member`] can be asked for.
    pub async fn members(&self) -> Result<Vec<String>, Error> {
        let members = self
            .list(KARMADA_GROUP, "Cluster", &Filter::default())
            .await?;
        let members = members.unwrap_or_default().into_iter();
        Ok(members.filter_map(|member| member.metadata.name).collect())
    }
}

struct MemberLoader {
    karmada: Cluster,
    name: String,
}

impl ConfigLoader for MemberLoader {
    fn load(&self) -> BoxFuture<'_, Result<NamedConfig, Error>> {
        Box::pin(async {
            let member = self.ready_member().await?;
            let kubeconfig = self.kubeconfig(&member["spec"]).await?;

            let kubeconfig = serde_json::from_value(kubeconfig)
                .map_err(|_| self.config_error("its spec is malformed"))?;
            resolve_current_context(kubeconfig).map_err(|cause| self.config_error(&cause))
        })
    }

    fn is_local(&self) -> bool {
        false
    }
}

impl MemberLoader {
    /// Reads the member's Cluster object, and fails unless it is Ready.
    async fn ready_member(&self) -> Result<Value, Error> {
        let Self { karmada, name } = self;
        let Some(member) = karmada.find(KARMADA_GROUP, "Cluster", None, name).await? else {
            let server = karmada.server();
            return Err(Error::Absent(format!(
                "{server} has no Karmada member {name}"
            )));
        };

        match why_not_ready(&member.data) {
            Some(reason) => Err(Error::NotReady(format!(
                "the member {name} is not Ready: {reason}"
            ))),
            None => Ok(member.data),
        }
    }

    /// Builds a kubeconfig from the member's spec and its Secret.
    async fn kubeconfig(&self, spec: &Value) -> Result<Value, Error> {
        let Self { karmada, name } = self;
        let namespace = spec["secretRef"]["namespace"].as_str();
        let secret = spec["secretRef"]["name"].as_str();
        let server = spec["apiEndpoint"].as_str();
        let (Some(namespace), Some(secret), Some(server)) = (namespace, secret, server) else {
            return Err(self.config_error(
                "it has no apiEndpoint and secretRef, so it may be in pull mode; use the member's \
                 own kubeconfig",
            ));
        };

        let Some(token) = karmada.secret_text(namespace, secret, &["token"]).await? else {
            return Err(self.config_error(&format!("the Secret {namespace}/{secret} has no token")));
        };
        let skips_verification = spec["insecureSkipTLSVerification"] == true;
        let ca = if skips_verification {
            None
        } else {
            karmada
                .secret_text(namespace, secret, &["caBundle"])
                .await?
        };

        let cluster = json!({
            "server": server,
            "certificate-authority-data": ca.map(|ca| BASE64_STANDARD.encode(ca.expose_secret())),
            "insecure-skip-tls-verify": skips_verification,
            "proxy-url": spec["proxyURL"],
        });
        Ok(json!({
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token.expose_secret().trim()}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }))
    }

    fn config_error(&self, cause: &str) -> Error {
        Error::config(
            ConfigOrigin::Member,
            format!("the member {}", self.name),
            cause,
        )
    }
}

fn why_not_ready(member: &Value) -> Option<String> {
    let Some(ready) = condition(member, "Ready") else {
        return Some("Karmada has not reported its status".to_owned());
    };
    if ready["status"] == "True" {
        return None;
    }

    let parts = [ready["reason"].as_str(), ready["message"].as_str()];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    Some(parts.join(": "))
}
