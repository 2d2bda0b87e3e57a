//! What an apply changes. No I/O.

use kube::api::{DynamicObject, ObjectMeta};
use serde_json::Value;

use super::MANAGER;

/// kubectl keeps a copy of the whole object in it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A controller may have written the status between the two readings.
pub(super) fn is_same(before: &ObjectMeta, after: &ObjectMeta) -> bool {
    let gist = |metadata: &ObjectMeta| {
        let ours = metadata
            .managed_fields
            .iter()
            .flatten()
            .find(|entry| entry.manager.as_deref() == Some(MANAGER));
        (
            metadata.generation,
            ours.cloned(),
            metadata.labels.clone(),
            metadata.annotations.clone(),
        )
    };
    // The API server also rewrites the managers of an object in which we own nothing, such as a bare Namespace.
    let is_gist_enough = before.generation.is_some() || gist(after).1.is_none();
    before.resource_version == after.resource_version
        || is_gist_enough && gist(before) == gist(after)
}

fn essence(object: &DynamicObject) -> Value {
    let mut value = serde_json::to_value(object).unwrap_or_default();
    let noise = [
        "managedFields",
        "resourceVersion",
        "uid",
        "creationTimestamp",
        "generation",
    ];
    for (parent, keys) in [
        ("", &["status"][..]),
        ("/metadata", &noise),
        ("/metadata/annotations", &[LAST_APPLIED]),
    ] {
        if let Some(Value::Object(fields)) = value.pointer_mut(parent) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }
    value
}

/// Shows which of a Secret's values change, and none of them.
fn masked(mut secret: Value, other: &Value, when: &str) -> Value {
    // Tools copy the whole object into an annotation.
    for place in ["/data", "/metadata/annotations"] {
        for (key, value) in secret
            .pointer_mut(place)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            let is_same = other
                .pointer(place)
                .is_some_and(|others| others[key] == *value);
            *value = if is_same {
                "(hidden)".into()
            } else {
                format!("(hidden, {when})").into()
            };
        }
    }
    secret
}

/// A unified diff; empty if nothing changes.
pub(super) fn between(
    before: Option<&DynamicObject>,
    after: &DynamicObject,
    is_secret: bool,
) -> String {
    let (mut old, mut new) = (before.map(essence).unwrap_or_default(), essence(after));
    if is_secret {
        (old, new) = (
            masked(old.clone(), &new, "before"),
            masked(new, &old, "after"),
        );
    }
    let [old, new] = [old, new].map(|value| {
        serde_saphyr::to_string(&value)
            .ok()
            .filter(|_| !value.is_null())
            .unwrap_or_default()
    });
    similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(&old, &new)
        .unified_diff()
        .to_string()
}
