//! One object of a manifest, checked and made ready to send. There is no I/O here.

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::secret;
use crate::text::truncate;

/// The longest `generateName` prefix that, with its suffix, fits a name of 63 characters.
const MAX_PREFIX_CHARS: usize = 55;
const SUFFIX_BYTES: usize = 4;

/// The metadata that is not sent. Most of it is what `kubectl get` adds, which would tie the
/// object to one cluster and one moment. The namespace goes in the URL.
const UNSENT_METADATA: [&str; 5] = [
    "managedFields",
    "resourceVersion",
    "uid",
    "creationTimestamp",
    "namespace",
];

/// The type and name of an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// The group and version, such as `apps/v1`.
    pub api_version: String,
    /// The kind, such as `Deployment`.
    pub kind: String,
    /// The namespace, if the kind is namespaced.
    pub namespace: Option<String>,
    /// The name, which may have been made from `generateName`.
    pub name: String,
}

/// The phases of an apply, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Namespaces and CRDs, without which other objects can't exist.
    Definitions,
    /// What other objects may refer to.
    Dependencies,
    Main,
    /// Webhooks and aggregated APIs, which could refuse the objects that they need to run.
    Extensions,
}

impl Identity {
    /// Returns the API group. The core group's name is empty.
    pub(super) fn group(&self) -> &str {
        self.api_version
            .rsplit_once('/')
            .map_or("", |(group, _)| group)
    }

    pub(super) fn is_secret(&self) -> bool {
        self.group().is_empty() && self.kind == "Secret"
    }

    pub(super) fn phase(&self) -> Phase {
        match (self.group(), self.kind.as_str()) {
            ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                Phase::Definitions
            }
            ("", "ServiceAccount" | "Secret" | "ConfigMap" | "Service")
            | ("", "LimitRange" | "ResourceQuota")
            | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
            | ("scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io", _) => Phase::Dependencies,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Phase::Extensions,
            _ => Phase::Main,
        }
    }

    fn check_required_fields(&self) -> Result<(), String> {
        for (field, value) in [
            ("apiVersion", &self.api_version),
            ("kind", &self.kind),
            ("metadata.name", &self.name),
        ] {
            if value.is_empty() {
                return Err(format!("its {field} is missing, or is not a string"));
            }
        }
        Ok(())
    }

    /// Checks the fields that become parts of a URL.
    fn check_path_segments(&self) -> Result<(), String> {
        let mut segments: Vec<_> = self.api_version.splitn(2, '/').collect();
        segments.push(&self.name);
        segments.extend(self.namespace.as_deref());

        match segments
            .into_iter()
            .find(|segment| !is_safe_path_segment(segment))
        {
            Some(segment) => Err(format!("{segment:?} is not a valid name")),
            None => Ok(()),
        }
    }
}

/// An object to apply.
pub(super) struct Object {
    /// Its position among the objects that were given.
    pub(super) position: usize,
    pub(super) id: Identity,
    pub(super) body: Value,
}

impl Object {
    /// Reads an object's identity. A generated name follows from `seed` and `position`.
    pub(super) fn new(body: Value, position: usize, seed: &str) -> Self {
        let metadata = &body["metadata"];
        let name = non_empty_text(&metadata["name"]).or_else(|| {
            let prefix = non_empty_text(&metadata["generateName"])?;
            Some(generate_name(&prefix, &format!("{seed}.{position}")))
        });

        let id = Identity {
            api_version: non_empty_text(&body["apiVersion"]).unwrap_or_default(),
            kind: non_empty_text(&body["kind"]).unwrap_or_default(),
            namespace: non_empty_text(&metadata["namespace"]),
            name: name.unwrap_or_default(),
        };
        Self { position, id, body }
    }

    pub(super) fn labels(&self) -> BTreeMap<String, String> {
        let labels = self.body["metadata"]["labels"].as_object();
        labels
            .into_iter()
            .flatten()
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect()
    }

    /// Makes the object ready to send, or says why it must not be sent.
    pub(super) fn prepare(&mut self) -> Result<(), String> {
        if self.id.group() == "kustomize.config.k8s.io" {
            let fix = "apply the output of `kubectl kustomize` instead";
            return Err(format!("it is a kustomize file; {fix}"));
        }
        self.id.check_required_fields()?;
        let namespace = &self.body["metadata"]["namespace"];
        if !namespace.is_null() && !namespace.is_string() {
            return Err("its namespace is not a string; put it in quotes".to_owned());
        }
        self.id.check_path_segments()?;

        if let Some(metadata) = self.body["metadata"].as_object_mut() {
            metadata.retain(|key, _| !UNSENT_METADATA.contains(&key.as_str()));
            metadata.insert("name".to_owned(), self.id.name.clone().into());
        }
        if self.id.is_secret() {
            secret::normalize(&mut self.body)?;
        }
        Ok(())
    }

    /// Removes a Secret's values from a message. An admission webhook may quote what it refuses.
    pub(super) fn redact(&self, message: String) -> String {
        if self.id.is_secret() {
            secret::redact(&self.body, message)
        } else {
            message
        }
    }
}

fn non_empty_text(value: &Value) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}

fn generate_name(prefix: &str, seed: &str) -> String {
    let hash = digest(&SHA256, seed.as_bytes());
    let suffix = hex::encode(&hash.as_ref()[..SUFFIX_BYTES]);
    truncate(prefix, MAX_PREFIX_CHARS) + &suffix
}

fn is_safe_path_segment(segment: &str) -> bool {
    let is_only_dots = segment.chars().all(|c| c == '.');
    let is_safe = |c: char| c.is_ascii_graphic() && !"/%?#".contains(c);
    !is_only_dots && segment.chars().all(is_safe)
}
