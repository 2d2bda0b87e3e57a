//! Kubeconfigs for a kubelet's first contact: one cluster, one user, and no reference to another file.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

/// Such a kubeconfig.
#[non_exhaustive]
pub struct Standalone {
    /// Its text.
    pub text: String,
    /// Its cluster's CA.
    pub ca: String,
}

impl Standalone {
    /// One that signs in with a token.
    pub fn with_token(server: &str, ca: &str, token: &str) -> Self {
        let cluster =
            json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)});
        Self::new(&cluster, &json!({"token": token}), ca.to_owned())
    }

    /// Takes the current context of a kubeconfig whose relative paths start at `folder`, and nothing else of it.
    pub fn extract(text: &str, folder: &Path) -> Result<Self, String> {
        // A parser's message quotes the file, which holds keys.
        let config: Value =
            serde_saphyr::from_str(text).map_err(|_| "it is not a kubeconfig in YAML")?;
        let context =
            entry(&config, "context", Some(&config["current-context"])).unwrap_or_default();
        let (mut cluster, mut user) = (
            entry(&config, "cluster", context.get("cluster"))?,
            entry(&config, "user", context.get("user"))?,
        );
        if user.get("exec").or(user.get("auth-provider")).is_some() {
            return Err(
                "its user signs in through a program, which the machine does not have; use a token"
                    .to_owned(),
            );
        }
        inline(&mut cluster, "certificate-authority", folder)?;
        ["client-certificate", "client-key", "tokenFile"]
            .into_iter()
            .try_for_each(|key| inline(&mut user, key, folder))?;
        let ca = cluster["certificate-authority-data"]
            .as_str()
            .and_then(|data| BASE64_STANDARD.decode(data).ok());
        let ca = ca
            .and_then(|ca| String::from_utf8(ca).ok())
            .filter(|ca| !ca.is_empty())
            .ok_or("its cluster has no CA")?;
        Ok(Self::new(&cluster, &user, ca))
    }

    fn new(cluster: &Value, user: &Value, ca: String) -> Self {
        const NAME: &str = "bootstrap";
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": NAME, "cluster": cluster}],
            "users": [{"name": NAME, "user": user}],
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
            "current-context": NAME,
        });
        Self {
            text: format!("{config:#}\n"),
            ca,
        }
    }
}

/// The entry of this name, or with no name the only one.
fn entry(config: &Value, kind: &str, name: Option<&Value>) -> Result<Value, String> {
    let all = config[format!("{kind}s")]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let found = match (
        name.filter(|name| name.as_str().is_some_and(|name| !name.is_empty())),
        all,
    ) {
        (Some(name), _) => all.iter().find(|entry| entry["name"] == *name),
        (None, [only]) => Some(only),
        (None, _) => None,
    };
    let unsettled = || format!("it does not settle on one {kind}; set its current-context");
    found
        .map(|entry| entry[kind].clone())
        .filter(Value::is_object)
        .ok_or_else(unsettled)
}

fn inline(entry: &mut Value, key: &str, folder: &Path) -> Result<(), String> {
    let Some(Value::String(path)) = entry.as_object_mut().and_then(|fields| fields.remove(key))
    else {
        return Ok(());
    };
    let bytes = std::fs::read(folder.join(&path))
        .map_err(|error| format!("its {key} {path} can't be read: {error}"))?;
    match key {
        "tokenFile" => entry["token"] = String::from_utf8_lossy(&bytes).trim().into(),
        _ => entry[format!("{key}-data")] = BASE64_STANDARD.encode(bytes).into(),
    }
    Ok(())
}
