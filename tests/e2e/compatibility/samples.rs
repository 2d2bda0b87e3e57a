//! Reads the golden samples in tests/formats/1, whose README describes each file.

use std::collections::BTreeMap;

use muster_messages::wire;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use crate::support::repository;

/// The key of the object that stands for MessagePack's binary type, which JSON lacks.
const BYTES: &str = "$bytes";

/// One sample of one type.
pub(super) struct Golden {
    pub(super) type_name: String,
    pub(super) name: String,
    pub(super) value: Value,
}

pub(super) fn read_text(file: &str) -> String {
    std::fs::read_to_string(repository().join("tests/formats/1").join(file)).unwrap()
}

pub(super) fn read_json<T: DeserializeOwned>(file: &str) -> T {
    serde_json::from_str(&read_text(file)).unwrap()
}

/// Reads a file in which each line is a label and a message in hex.
pub(super) fn read_hex_lines(file: &str) -> Vec<(String, Vec<u8>)> {
    read_text(file)
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(label, bytes)| (label.to_owned(), hex::decode(bytes).unwrap()))
        .collect()
}

/// Reads a file that has samples by type, and then by name.
pub(super) fn read_samples(file: &str) -> Vec<Golden> {
    let by_type: BTreeMap<String, BTreeMap<String, Value>> = read_json(file);
    let mut samples = Vec::new();
    for (type_name, by_name) in by_type {
        for (name, value) in by_name {
            samples.push(Golden {
                type_name: type_name.clone(),
                name,
                value,
            });
        }
    }
    assert!(!samples.is_empty(), "{file} has no samples");
    samples
}

/// Returns the bytes that a `{"$bytes": HEX}` object stands for.
pub(super) fn as_bytes(value: &Value) -> Option<Vec<u8>> {
    Some(hex::decode(value.get(BYTES)?.as_str()?).unwrap())
}

/// Encodes a sample in the wire format, without any of Muster's message types.
pub(super) fn to_wire(sample: &Value) -> Vec<u8> {
    wire::encode(&WithBytes(sample))
}

/// Decodes any message into the JSON form that samples have.
pub(super) fn from_wire(bytes: &[u8]) -> Value {
    wire::decode::<AnyMessage>(bytes).unwrap().into_json()
}

/// Serializes JSON, with each `$bytes` object as binary.
struct WithBytes<'a>(&'a Value);

impl Serialize for WithBytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(bytes) = as_bytes(self.0) {
            return serializer.serialize_bytes(&bytes);
        }
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(WithBytes)),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(key, value)| (key, WithBytes(value))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// Any MessagePack value. The first variant takes all that has no binary in it.
#[derive(Deserialize)]
#[serde(untagged)]
enum AnyMessage {
    Json(Value),
    List(Vec<AnyMessage>),
    Map(BTreeMap<String, AnyMessage>),
    Binary(ByteBuf),
}

impl AnyMessage {
    fn into_json(self) -> Value {
        match self {
            Self::Json(value) => value,
            Self::List(items) => items.into_iter().map(Self::into_json).collect(),
            Self::Map(fields) => fields
                .into_iter()
                .map(|(key, value)| (key, value.into_json()))
                .collect(),
            Self::Binary(bytes) => json!({ BYTES: hex::encode(bytes) }),
        }
    }
}

/// Asserts that `current` has all that `released` has. Its objects may have further fields.
#[track_caller]
pub(super) fn assert_covers(current: &Value, released: &Value, what: &str) {
    if let Some(path) = first_loss(current, released) {
        panic!("{what}: {path:?} differs\nreleased: {released}\ncurrent:  {current}");
    }
}

/// Returns the path of the first value in `released` that `current` lacks or has changed.
fn first_loss(current: &Value, released: &Value) -> Option<String> {
    match (current, released) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().find_map(|(key, value)| {
            first_loss(&current[key], value).map(|path| format!("/{key}{path}"))
        }),
        (Value::Array(items), Value::Array(expected)) if items.len() == expected.len() => {
            (0..items.len()).find_map(|index| {
                first_loss(&items[index], &expected[index]).map(|path| format!("/{index}{path}"))
            })
        }
        _ if current == released => None,
        _ => Some(String::new()),
    }
}

#[test]
fn a_lost_or_changed_value_is_noticed_and_a_new_field_is_not() {
    let released = json!({"a": [{"b": 1}], "c": {"$bytes": "00ff"}});
    let loss = |current| first_loss(&from_wire(&to_wire(&current)), &released);

    assert_eq!(
        loss(json!({"a": [{"b": 1, "new": 2}], "c": {"$bytes": "00ff"}})),
        None
    );
    assert_eq!(loss(json!({"a": [{}]})).unwrap(), "/a/0/b");
    assert_eq!(loss(json!({"a": []})).unwrap(), "/a");
    assert_eq!(loss(json!({"a": [{"b": 1}], "c": [0, 255]})).unwrap(), "/c");
}
