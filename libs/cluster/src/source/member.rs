//! A member of Karmada, from its Cluster object and the Secret that it names.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::local::select;
use crate::{Cluster, ConfigOrigin, Error};

pub(super) const GROUP: &str = "cluster.karmada.io";

pub(super) async fn load(karmada: &Cluster, name: &str) -> Result<Config, Error> {
    let absent = || Error::Absent(format!("{} has no Karmada member {name}", karmada.server()));
    let member = karmada
        .find(GROUP, "Cluster", None, name)
        .await?
        .ok_or_else(absent)?
        .data;
    if let Some(reason) = why_not_ready(&member) {
        return Err(Error::NotReady(format!(
            "the member {name} is not Ready: {reason}"
        )));
    }
    let unusable =
        |cause: String| Error::config(ConfigOrigin::Member, format!("the member {name}"), cause);
    let spec = &member["spec"];
    let (Some(namespace), Some(secret), Some(server)) = (
        spec["secretRef"]["namespace"].as_str(),
        spec["secretRef"]["name"].as_str(),
        spec["apiEndpoint"].as_str(),
    ) else {
        return Err(unusable(
            "it has no apiEndpoint and secretRef, as in pull mode; use its own kubeconfig"
                .to_owned(),
        ));
    };
    let token = karmada.secret_text(namespace, secret, &["token"]).await?;
    let token =
        token.ok_or_else(|| unusable(format!("the Secret {namespace}/{secret} has no token")))?;
    let is_unverified = spec["insecureSkipTLSVerification"] == true;
    let ca = karmada
        .secret_text(namespace, secret, &["caBundle"])
        .await?
        .filter(|_| !is_unverified);
    let cluster = json!({
        "server": server,
        "certificate-authority-data": ca.map(|ca| BASE64_STANDARD.encode(ca.expose_secret())),
        "insecure-skip-tls-verify": is_unverified,
        "proxy-url": spec["proxyURL"],
    });
    let kubeconfig = json!({
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token.expose_secret().trim()}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    });
    let kubeconfig = serde_json::from_value(kubeconfig)
        .map_err(|_| unusable("its spec is malformed".to_owned()))?;
    Ok(select(kubeconfig).map_err(unusable)?.1)
}

fn why_not_ready(member: &Value) -> Option<String> {
    let mut conditions = member["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    let Some(ready) = conditions.find(|condition| condition["type"] == "Ready") else {
        return Some("Karmada has not reported on it".to_owned());
    };
    let words: Vec<_> = ["reason", "message"]
        .iter()
        .filter_map(|field| ready[field].as_str())
        .collect();
    (ready["status"] != "True").then(|| words.join(": "))
}
