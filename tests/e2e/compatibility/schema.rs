//! `muster schema` describes the released kinds of job as the release did.

use serde_json::{Value, json};

use super::samples::read_json;
use crate::support::Muster;

/// Removes from `current` what a later release may add: definitions, optional properties, and
/// alternatives that follow the released ones. A new `required` entry or constraint stays.
fn remove_additions(current: &mut Value, released: &Value) {
    match (current, released) {
        (Value::Object(keywords), Value::Object(_)) => {
            for (keyword, value) in keywords {
                let released = &released[keyword];
                match (keyword.as_str(), &mut *value) {
                    ("$defs" | "properties", Value::Object(named)) => {
                        named.retain(|name, _| released.get(name).is_some());
                    }
                    ("oneOf", Value::Array(alternatives)) => {
                        alternatives.truncate(released.as_array().map_or(0, Vec::len));
                    }
                    _ => {}
                }
                remove_additions(value, released);
            }
        }
        (Value::Array(items), Value::Array(released)) => {
            for (item, released) in items.iter_mut().zip(released) {
                remove_additions(item, released);
            }
        }
        _ => {}
    }
}

/// Joins the lines of each description, since they break where the doc comment does.
fn unwrap_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => {
            if let Some(Value::String(text)) = keywords.get_mut("description") {
                *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            }
            for value in keywords.values_mut() {
                unwrap_descriptions(value);
            }
        }
        Value::Array(items) => {
            for item in items {
                unwrap_descriptions(item);
            }
        }
        _ => {}
    }
}

#[test]
fn the_schema_describes_every_released_kind_as_before() {
    let mut released: Value = read_json("schema.json");
    let mut current = Muster::new().run("schema").exits(0).json();
    unwrap_descriptions(&mut released);
    unwrap_descriptions(&mut current);

    remove_additions(&mut current, &released);

    // One definition at a time first, for a failure that is short enough to read.
    for (name, definition) in released["$defs"].as_object().unwrap() {
        assert_eq!(current["$defs"][name], *definition, "{name}");
    }
    assert_eq!(current, released);
}

#[test]
fn only_new_kinds_and_optional_fields_count_as_additions() {
    let released = json!({"oneOf": [{"properties": {"a": {"type": "string"}}}]});
    let is_compatible = |mut current| {
        remove_additions(&mut current, &released);
        current == released
    };

    let extended = json!({"a": {"type": "string"}, "b": {}});
    assert!(is_compatible(
        json!({"oneOf": [{"properties": extended}, {}]})
    ));
    assert!(!is_compatible(
        json!({"oneOf": [{"properties": extended, "required": ["b"]}]})
    ));
    assert!(!is_compatible(
        json!({"oneOf": [{"properties": {"a": {"type": "integer"}}}]})
    ));
    assert!(!is_compatible(json!({"oneOf": [{"properties": {}}]})));
}
