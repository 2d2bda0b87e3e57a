//! One object of a manifest, made fit to send. No I/O.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

/// Which object a result is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if its kind has them.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

pub(super) struct Object {
    pub(super) id: Identity,
    pub(super) body: Value,
}

impl Identity {
    pub(super) fn group(&self) -> &str {
        self.api_version.rsplit_once('/').unwrap_or_default().0
    }

    pub(super) fn is_secret(&self) -> bool {
        self.group().is_empty() && self.kind == "Secret"
    }

    /// Objects go after those that they may need, and before the webhooks that could refuse them.
    pub(super) fn wave(&self) -> usize {
        match (self.group(), self.kind.as_str()) {
            ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => 0,
            (
                "",
                "ServiceAccount" | "Secret" | "ConfigMap" | "LimitRange" | "ResourceQuota"
                | "Service",
            )
            | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
            | ("scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io", _) => 1,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 3,
            _ => 2,
        }
    }
}

impl Object {
    /// A generated name follows from `seed`, so that applying again with it makes no second object.
    pub(super) fn new(body: Value, seed: &str) -> Self {
        let text = |pointer| {
            body.pointer(pointer)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let suffix = || {
            hex::encode(&ring::digest::digest(&ring::digest::SHA256, seed.as_bytes()).as_ref()[..4])
        };
        let generated = || {
            text("/metadata/generateName")
                .map(|prefix| prefix.chars().take(55).collect::<String>() + &suffix())
        };
        let id = Identity {
            api_version: text("/apiVersion").unwrap_or_default(),
            kind: text("/kind").unwrap_or_default(),
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name")
                .or_else(generated)
                .unwrap_or_default(),
        };
        Self { id, body }
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        let labels = self.body["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        labels
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect()
    }

    /// Makes it fit to send, or says why it must not be sent.
    pub(super) fn prepare(&mut self) -> Result<(), String> {
        let Identity {
            api_version,
            kind,
            name,
            namespace,
        } = &self.id.clone();
        let fields = [
            ("apiVersion", api_version),
            ("kind", kind),
            ("metadata.name", name),
        ];
        if let Some((field, _)) = fields.iter().find(|(_, value)| value.is_empty()) {
            return Err(format!("it has no {field}, or one that is not text"));
        }
        if !matches!(
            self.body["metadata"]["namespace"],
            Value::Null | Value::String(_)
        ) {
            return Err("its namespace is not text; put it in quotes".to_owned());
        }
        // These become parts of a URL.
        let is_odd = |c: char| "/%?#".contains(c) || !c.is_ascii_graphic();
        let mut parts = api_version
            .splitn(2, '/')
            .chain([name.as_str()])
            .chain(namespace.as_deref());
        if let Some(part) =
            parts.find(|part| part.contains(is_odd) || part.trim_matches('.').is_empty())
        {
            return Err(format!("{part:?} can't be a name"));
        }
        if let Some(metadata) = self.body["metadata"].as_object_mut() {
            // What `kubectl get` adds would tie the object to one cluster and one moment.
            metadata.retain(|key, _| {
                ![
                    "managedFields",
                    "resourceVersion",
                    "uid",
                    "creationTimestamp",
                    "namespace",
                ]
                .contains(&key.as_str())
            });
            metadata.insert("name".to_owned(), name.clone().into());
        }
        if self.id.is_secret() {
            self.encode_secret()
        } else {
            Ok(())
        }
    }

    /// Server-side apply would not own what `stringData` becomes, and its errors quote a malformed value.
    fn encode_secret(&mut self) -> Result<(), String> {
        for field in ["data", "stringData"] {
            let values = match self
                .body
                .as_object_mut()
                .and_then(|body| body.remove(field))
            {
                None | Some(Value::Null) => continue,
                Some(Value::Object(values)) => values,
                Some(_) => return Err(format!("its {field} is not a mapping")),
            };
            for (key, value) in values {
                let text = value.as_str().or(value.is_null().then_some(""));
                let text =
                    text.ok_or(format!("its {field}.{key} is not text; put it in quotes"))?;
                let bytes = if field == "data" {
                    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
                } else {
                    Some(text.into())
                };
                let bytes = bytes.ok_or(format!(
                    "its data.{key} is not base64; plain text goes in stringData"
                ))?;
                self.body["data"][key] = BASE64_STANDARD.encode(bytes).into();
            }
        }
        Ok(())
    }

    /// An admission webhook may quote what it refuses.
    pub(super) fn without_secrets(&self, message: String) -> String {
        let values = self.body["data"]
            .as_object()
            .filter(|_| self.id.is_secret())
            .into_iter()
            .flatten();
        let forms = values
            .filter_map(|(_, value)| value.as_str())
            .flat_map(|encoded| {
                [
                    encoded.to_owned(),
                    String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default())
                        .trim()
                        .to_owned(),
                ]
            });
        forms
            .filter(|form| form.len() >= 4)
            .fold(message, |message, form| {
                message.replace(&form, "[redacted]")
            })
    }
}
