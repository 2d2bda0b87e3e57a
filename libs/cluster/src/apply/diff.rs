//! Showing how an apply changes an object. There is no I/O here.

use std::time::Duration;

use kube::api::DynamicObject;
use serde_json::Value;
use similar::TextDiff;

use super::secret;

/// After this long, a diff that is not the shortest will do.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// The annotation in which kubectl keeps a copy of the whole object.
const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

const SERVER_METADATA: [&str; 5] = [
    "managedFields",
    "resourceVersion",
    "uid",
    "creationTimestamp",
    "generation",
];

/// Returns a unified diff of two objects as YAML. It is empty if nothing changes.
pub(super) fn between(
    before: Option<&DynamicObject>,
    after: &DynamicObject,
    is_secret: bool,
) -> String {
    let before = before.map_or(Value::Null, without_server_fields);
    let after = without_server_fields(after);

    if is_secret {
        let masked_before = secret::mask(&before, &after, "before");
        let masked_after = secret::mask(&after, &before, "after");
        unified_diff(&masked_before, &masked_after)
    } else {
        unified_diff(&before, &after)
    }
}

/// Returns an object without the fields that its manifest does not set.
fn without_server_fields(object: &DynamicObject) -> Value {
    let mut value = serde_json::to_value(object).unwrap_or_default();
    remove_keys(&mut value, "", &["status"]);
    remove_keys(&mut value, "/metadata", &SERVER_METADATA);
    remove_keys(
        &mut value,
        "/metadata/annotations",
        &[LAST_APPLIED_ANNOTATION],
    );
    value
}

fn remove_keys(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn unified_diff(before: &Value, after: &Value) -> String {
    let before = to_yaml(before);
    let after = to_yaml(after);

    TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(&before, &after)
        .unified_diff()
        .to_string()
}

/// Formats an object. One that does not exist is null, and has no lines.
fn to_yaml(value: &Value) -> String {
    if value.is_null() {
        return String::new();
    }
    serde_saphyr::to_string(value).unwrap_or_default()
}
