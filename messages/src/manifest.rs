//! Reads Kubernetes manifests as kubectl does, and describes the result of applying them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::compat::manifest::*;
use crate::document::{Problem, decode_unicode};
use crate::failure::Code;
use crate::value::display_as_serialized;

/// The maximum size of one job's manifests, in bytes.
pub const LARGEST: usize = 64 << 20;

/// Returns the objects in a stream of YAML or JSON documents, with every List expanded.
///
/// The bytes must be Unicode, as [`decode_unicode`] describes. A problem never quotes them, since
/// they may hold a Secret.
pub fn read(bytes: &[u8]) -> Result<Vec<Value>, Problem> {
    let text = decode_unicode(bytes)?;
    let documents = parse_json(&text).or_else(|_| parse_yaml(&text))?;

    let mut objects = Vec::new();
    for (number, document) in (1..).zip(documents) {
        collect_objects(document, &mut objects).map_err(|NotAnObject| {
            Problem::new("", format!("document {number} is not a Kubernetes object"))
        })?;
    }
    Ok(objects)
}

fn parse_json(text: &str) -> serde_json::Result<Vec<Value>> {
    serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect()
}

/// Parses YAML 1.1, as kubectl does: `0644` is octal and `yes` is true.
fn parse_yaml(text: &str) -> Result<Vec<Value>, Problem> {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_documents = 200_000;
    budget.max_nodes = 4_000_000;
    budget.max_events = 8_000_000;
    budget.max_depth = 100;
    budget.enforce_alias_anchor_ratio = false;

    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.legacy_octal_numbers = true;
    options.with_snippet = false;

    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| yaml_problem(&error))
}

/// Describes a syntax error by its line and the start of the parser's message. The rest of the
/// message may quote a Secret.
fn yaml_problem(error: &serde_saphyr::Error) -> Problem {
    let message = error.without_snippet().to_string();
    let unquoted = message.split(['`', '"', '\n', '*']).next().unwrap_or("");
    let cause = unquoted.split(" at line").next().unwrap_or("");
    Problem {
        line: error.location().map(|location| location.line() as usize),
        ..Problem::new("", format!("invalid YAML: {}", cause.trim()))
    }
}

/// A document holds a scalar where an object should be.
struct NotAnObject;

/// Appends the objects in `document`, which may be empty, an object, an array or a List.
fn collect_objects(document: Value, objects: &mut Vec<Value>) -> Result<(), NotAnObject> {
    match expand_list(document) {
        Value::Null => {}
        Value::Array(items) => {
            for item in items {
                collect_objects(item, objects)?;
            }
        }
        object @ Value::Object(_) => objects.push(object),
        Value::Bool(_) | Value::Number(_) | Value::String(_) => return Err(NotAnObject),
    }
    Ok(())
}

/// Replaces a List, such as a `PodList`, with its items. Any other value is returned unchanged.
fn expand_list(mut document: Value) -> Value {
    let Some(item_kind) = list_item_kind(&document) else {
        return document;
    };

    let mut items = document["items"].take();
    if item_kind.is_empty() {
        return items;
    }

    // The API server leaves the type out of the items of a typed list.
    let array = items.as_array_mut().into_iter().flatten();
    for item in array.filter_map(Value::as_object_mut) {
        item.entry("kind")
            .or_insert_with(|| item_kind.clone().into());
        item.entry("apiVersion")
            .or_insert_with(|| document["apiVersion"].clone());
    }
    items
}

/// Returns the kind of a List's items: `Pod` for a `PodList`, and empty for a plain `List`. An
/// object without `items` is not a List, whatever its kind is called.
fn list_item_kind(document: &Value) -> Option<String> {
    let item_kind = document["kind"].as_str()?.strip_suffix("List")?;
    match document.get("items")? {
        Value::Array(_) | Value::Null => Some(item_kind.to_owned()),
        _ => None,
    }
}

/// What applying an object did, or in a dry run would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ApplyResult {
    /// The object did not exist and was created.
    Created,
    /// The object existed and was changed.
    Configured,
    /// The object already matched its manifest.
    Unchanged,
    /// The object was not sent to the cluster.
    Skipped,
    /// The object could not be applied.
    Failed,
}

display_as_serialized!(ApplyResult);

/// The result for one object: one record of an `Apply` task's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The object's group and version, such as `apps/v1`.
    pub api_version: String,
    /// The object's kind, such as `Deployment`.
    pub kind: String,
    /// The object's namespace, unless it is cluster-scoped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The object's `metadata.name`.
    pub name: String,
    /// What applying the object did.
    pub result: ApplyResult,
    /// The failure code, if the object failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// Why the object failed or was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// In a dry run, a unified diff of the change. It never holds a Secret's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Applied {
    /// Names the object for people, such as `Deployment shop/web`.
    pub fn title(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{} {namespace}/{}", self.kind, self.name),
            None => format!("{} {}", self.kind, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::read;
    use crate::job::Job;

    #[test]
    fn a_stray_byte_is_refused_instead_of_garbling_the_other_characters() {
        let manifest = "kind: ConfigMap\ndata: {menu: café}\n".as_bytes();
        assert_eq!(read(manifest).unwrap()[0]["data"]["menu"], "café");

        let problem = read(&[manifest, b"# 20 \xb0C"].concat()).unwrap_err();
        assert_eq!(problem.line, Some(3));
        assert!(problem.message.contains("save the file as UTF-8"));
    }

    #[test]
    fn manifests_in_a_windows_1252_job_file_must_be_ascii() {
        let job_file = |menu: &str, comment: &[u8]| {
            let job = format!("apiVersion: muster/v1\nkind: Apply\nmanifests: 'menu: {menu}'\n");
            crate::document::read::<Job>(&[job.as_bytes(), comment].concat())
        };

        assert!(job_file("café", "# 20 °C".as_bytes()).is_ok());
        assert!(job_file("tea", b"# 20 \xb0C").is_ok());
        assert_eq!(
            job_file("café", b"# 20 \xb0C").unwrap_err()[0].to_string(),
            "line 4: manifests: this is not UTF-8 text; save the file as UTF-8"
        );
    }

    #[test]
    fn documents_lists_and_json_give_their_objects_in_order() {
        let yaml = "---\n\
            # none\n\
            ---\n\
            {kind: A, mode: 0644, flag: yes, text: '0644'}\n\
            ---\n\
            kind: List\n\
            items:\n\
            - {apiVersion: v1, kind: PodList, items: [{}]}\n\
            - {kind: AllowList}\n";
        let expected = [
            json!({"kind": "A", "mode": 420, "flag": true, "text": "0644"}),
            json!({"kind": "Pod", "apiVersion": "v1"}),
            json!({"kind": "AllowList"}),
        ];
        assert_eq!(read(yaml.as_bytes()).unwrap(), expected);
        assert_eq!(
            read(b"{\"kind\": \"A\"}\n{\"kind\": \"List\", \"items\": null}[{}]").unwrap(),
            [json!({"kind": "A"}), json!({})]
        );
        assert_eq!(
            read(b"{}\n---\nwords").unwrap_err().message,
            "document 2 is not a Kubernetes object"
        );
    }

    #[test]
    fn a_syntax_error_is_reported_by_line_and_never_quoted() {
        for value in [
            "'hunter2",
            "*hunter2",
            "!!int hunter2",
            "!!binary hunter2!",
            "[hunter2",
            "\"\\hunter2\"",
            "!hunter2 {a",
        ] {
            let problem = read(format!("kind: Secret\npassword: {value}").as_bytes()).unwrap_err();
            assert!(
                problem.line.is_some() && !problem.message.contains("unter2"),
                "{problem}"
            );
        }
    }
}
