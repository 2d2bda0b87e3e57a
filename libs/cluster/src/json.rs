//! Reading objects whose kind has no Rust type.

use serde_json::Value;

/// Returns the items of a JSON array, or none if the value is not an array.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Finds the condition of this type in the `status` of an untyped object.
pub(crate) fn condition<'a>(object: &'a Value, condition_type: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == condition_type)
}
