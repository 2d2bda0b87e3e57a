//! Kubeconfigs for a kubelet's first contact with its cluster.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::json::items;

/// The name of a [`Standalone`] kubeconfig's cluster, user and context.
const ENTRY_NAME: &str = "bootstrap";

/// A kubeconfig with one cluster, one user, and no reference to another file.
#[non_exhaustive]
pub struct Standalone {
    /// The kubeconfig, as JSON.
    pub text: String,
    /// The cluster's CA, in PEM.
    pub ca: String,
}

impl Standalone {
    /// Makes a kubeconfig that authenticates with a token.
    pub fn with_token(server: &str, ca: &str, token: &str) -> Self {
        let cluster = json!({
            "server": server,
            "certificate-authority-data": BASE64_STANDARD.encode(ca),
        });
        Self::new(&cluster, &json!({"token": token}), ca.to_owned())
    }

    /// Extracts the current context of a kubeconfig, and embeds the files that it names.
    ///
    /// Relative paths start at `directory`. The error says what is wrong with the kubeconfig.
    pub fn extract(text: &str, directory: &Path) -> Result<Self, String> {
        // The parser's message quotes the file, which holds keys.
        let config: Value =
            serde_saphyr::from_str(text).map_err(|_| "it is not a valid kubeconfig")?;

        let context = entry(&config, "context", &config["current-context"]).unwrap_or_default();
        let mut cluster = entry(&config, "cluster", &context["cluster"])?;
        let mut user = entry(&config, "user", &context["user"])?;
        if user.get("exec").is_some() || user.get("auth-provider").is_some() {
            let reason = "its user authenticates with an exec plugin or auth provider, which the \
                          machine does not have; use a token";
            return Err(reason.to_owned());
        }

        embed_file(&mut cluster, "certificate-authority", directory)?;
        embed_file(&mut user, "client-certificate", directory)?;
        embed_file(&mut user, "client-key", directory)?;
        embed_token(&mut user, directory)?;

        let ca = embedded_ca(&cluster).ok_or("its cluster has no CA")?;
        Ok(Self::new(&cluster, &user, ca))
    }

    fn new(cluster: &Value, user: &Value, ca: String) -> Self {
        let context = json!({"cluster": ENTRY_NAME, "user": ENTRY_NAME});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": ENTRY_NAME, "cluster": cluster}],
            "users": [{"name": ENTRY_NAME, "user": user}],
            "contexts": [{"name": ENTRY_NAME, "context": context}],
            "current-context": ENTRY_NAME,
        });
        Self {
            text: format!("{config:#}\n"),
            ca,
        }
    }
}

/// Returns the context, cluster or user with this name. With no name, returns the only one.
fn entry(config: &Value, kind: &str, name: &Value) -> Result<Value, String> {
    let entries = items(&config[format!("{kind}s")]);
    let name = name.as_str().filter(|name| !name.is_empty());
    let found = match (name, entries) {
        (Some(name), _) => entries.iter().find(|entry| entry["name"] == name),
        (None, [only]) => Some(only),
        (None, _) => None,
    };

    found
        .map(|entry| entry[kind].clone())
        .filter(Value::is_object)
        .ok_or_else(|| format!("it does not select exactly one {kind}; set its current-context"))
}

/// Replaces the path under `key` with the file's content under `KEY-data`.
fn embed_file(entry: &mut Value, key: &str, directory: &Path) -> Result<(), String> {
    if let Some(path) = take_path(entry, key) {
        let bytes = read_file(key, directory, &path)?;
        entry[format!("{key}-data")] = BASE64_STANDARD.encode(bytes).into();
    }
    Ok(())
}

/// Replaces a user's `tokenFile` with the token in it.
fn embed_token(user: &mut Value, directory: &Path) -> Result<(), String> {
    if let Some(path) = take_path(user, "tokenFile") {
        let bytes = read_file("tokenFile", directory, &path)?;
        let token = String::from_utf8(bytes)
            .map_err(|_| format!("its tokenFile {path} is not UTF-8 text; save it as UTF-8"))?;
        user["token"] = token.trim().into();
    }
    Ok(())
}

fn take_path(entry: &mut Value, key: &str) -> Option<String> {
    let path = entry.as_object_mut()?.remove(key)?;
    path.as_str().map(str::to_owned)
}

fn read_file(key: &str, directory: &Path, path: &str) -> Result<Vec<u8>, String> {
    std::fs::read(directory.join(path))
        .map_err(|error| format!("its {key} {path} can't be read: {error}"))
}

fn embedded_ca(cluster: &Value) -> Option<String> {
    let encoded = cluster["certificate-authority-data"].as_str()?;
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    String::from_utf8(bytes).ok().filter(|ca| !ca.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extract_with_token_file(content: &[u8]) -> Result<Standalone, String> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("token"), content).unwrap();

        let text = "clusters: [{name: c, cluster: {certificate-authority-data: Q0E=}}]\n\
                    users: [{name: u, user: {tokenFile: token}}]";
        Standalone::extract(text, directory.path())
    }

    #[test]
    fn a_token_file_is_embedded() {
        let standalone = extract_with_token_file(b"abc.def\n").unwrap();

        let config: Value = serde_json::from_str(&standalone.text).unwrap();
        assert_eq!(config["users"][0]["user"], json!({"token": "abc.def"}));
        assert_eq!(standalone.ca, "CA");
    }

    #[test]
    fn a_token_file_that_is_not_text_is_refused_by_name() {
        let error = extract_with_token_file(b"caf\xe9").err().unwrap();
        assert_eq!(
            error,
            "its tokenFile token is not UTF-8 text; save it as UTF-8"
        );
    }
}
