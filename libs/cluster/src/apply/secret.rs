//! Sending Secrets, and keeping their values out of messages and diffs. There is no I/O here.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

/// A shorter value is not redacted, since it would match ordinary words.
const MIN_REDACTED_BYTES: usize = 4;

/// Checks a Secret's `data`, and moves its `stringData` there.
///
/// Server-side apply would not own what `stringData` becomes, and its errors quote a malformed
/// value.
pub(super) fn normalize(secret: &mut Value) -> Result<(), String> {
    for (key, value) in take_mapping(secret, "data")? {
        let encoded = as_text("data", &key, &value)?.replace(['\r', '\n'], "");
        if BASE64_STANDARD.decode(&encoded).is_err() {
            return Err(format!(
                "its data.{key} is not base64; use stringData for plain text"
            ));
        }
        secret["data"][key] = encoded.into();
    }

    for (key, value) in take_mapping(secret, "stringData")? {
        let text = as_text("stringData", &key, &value)?;
        secret["data"][key] = BASE64_STANDARD.encode(text).into();
    }
    Ok(())
}

fn take_mapping(secret: &mut Value, field: &str) -> Result<Map<String, Value>, String> {
    match secret
        .as_object_mut()
        .and_then(|fields| fields.remove(field))
    {
        None | Some(Value::Null) => Ok(Map::new()),
        Some(Value::Object(mapping)) => Ok(mapping),
        Some(_) => Err(format!("its {field} is not a mapping")),
    }
}

fn as_text<'a>(field: &str, key: &str, value: &'a Value) -> Result<&'a str, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Null => Ok(""),
        _ => Err(format!(
            "its {field}.{key} is not a string; put it in quotes"
        )),
    }
}

/// Removes from a message each value of a [normalized](normalize) Secret, in base64 and as text.
pub(super) fn redact(secret: &Value, mut message: String) -> String {
    let values = secret["data"].as_object().into_iter().flat_map(Map::values);
    for encoded in values.filter_map(Value::as_str) {
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let decoded = String::from_utf8_lossy(&bytes);

        for form in [encoded, decoded.trim()] {
            if form.len() >= MIN_REDACTED_BYTES {
                message = message.replace(form, "[redacted]");
            }
        }
    }
    message
}

/// Returns a Secret with placeholders for its values, for one side of a diff.
///
/// The placeholder of a value that differs in `other` names the `side`, so the diff shows it.
pub(super) fn mask(secret: &Value, other: &Value, side: &str) -> Value {
    let mut masked = secret.clone();

    // Annotations are masked too, since some tools copy the whole object into one.
    for pointer in ["/data", "/metadata/annotations"] {
        let Some(Value::Object(values)) = masked.pointer_mut(pointer) else {
            continue;
        };
        for (key, value) in values {
            let is_unchanged = other
                .pointer(pointer)
                .is_some_and(|others| others[key] == *value);
            *value = if is_unchanged {
                "(hidden)".into()
            } else {
                format!("(hidden, {side})").into()
            };
        }
    }
    masked
}
