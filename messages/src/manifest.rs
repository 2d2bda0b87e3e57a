//! Kubernetes manifests, as kubectl reads them, and what became of their objects.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::{Problem, decode};
use crate::failure::Code;
use crate::value::display_as_serialized;

/// Of one job's manifests.
pub const LARGEST: usize = 64 << 20;

/// The objects in YAML or JSON documents, with every List taken apart.
pub fn read(bytes: &[u8]) -> Result<Vec<Value>, Problem> {
    let text = decode(bytes);
    let as_json = serde_json::Deserializer::from_str(&text)
        .into_iter()
        .collect::<Result<Vec<Value>, _>>();
    let mut objects = Vec::new();
    for (document, number) in as_json.or_else(|_| yaml(&text))?.into_iter().zip(1..) {
        add(document, &mut objects).ok_or_else(|| {
            Problem::new("", format!("document {number} is not a Kubernetes object"))
        })?;
    }
    Ok(objects)
}

/// YAML 1.1, where 0644 is octal and `yes` is true.
fn yaml(text: &str) -> Result<Vec<Value>, Problem> {
    let mut budget = serde_saphyr::Budget::default();
    (budget.max_documents, budget.max_nodes, budget.max_events) = (200_000, 4_000_000, 8_000_000);
    (budget.max_depth, budget.enforce_alias_anchor_ratio) = (100, false);
    let mut options = serde_saphyr::Options::default();
    (
        options.budget,
        options.legacy_octal_numbers,
        options.with_snippet,
    ) = (Some(budget), true, false);
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        // The rest of a parser's message may quote a Secret.
        let message = error.without_snippet().to_string();
        let cause = message
            .split(['`', '"', '\n', '*'])
            .next()
            .unwrap_or_default()
            .split(" at line")
            .next()
            .unwrap_or_default();
        Problem {
            line: error.location().map(|place| place.line() as usize),
            ..Problem::new("", format!("this is not YAML: {}", cause.trim()))
        }
    })
}

fn add(mut document: Value, objects: &mut Vec<Value>) -> Option<()> {
    let kind = document["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let is_list = document
        .get("items")
        .is_some_and(|items| items.is_array() || items.is_null());
    let Some(kind) = kind.filter(|_| is_list) else {
        return match document {
            Value::Null => Some(()),
            Value::Array(items) => items.into_iter().try_for_each(|item| add(item, objects)),
            object => object.is_object().then(|| objects.push(object)),
        };
    };
    let Value::Array(mut items) = document["items"].take() else {
        return Some(());
    };
    // The API server leaves the type out of a list's items.
    for item in items
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .filter(|_| !kind.is_empty())
    {
        item.entry("kind").or_insert_with(|| kind.clone().into());
        item.entry("apiVersion")
            .or_insert_with(|| document["apiVersion"].clone());
    }
    add(items.into(), objects)
}

/// What became of an object, or in a dry run what would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fate {
    /// It is new.
    Created,
    /// It has changed.
    Configured,
    /// It was so already.
    Unchanged,
    /// It was not sent.
    Skipped,
    /// It was refused.
    Failed,
}

display_as_serialized!(Fate);

/// One record of an `Apply` task's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The object's group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// What became of it.
    pub result: Fate,
    /// For one that failed: the stable code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// Why it failed or was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// In a dry run: a unified diff, with no Secret's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Applied {
    /// Such as `Deployment shop/till`.
    pub fn title(&self) -> String {
        let namespace = self
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        format!("{} {namespace}{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::read;

    #[test]
    fn documents_lists_and_json_give_their_objects_in_order() {
        let yaml = "---\n# none\n---\n{kind: A, mode: 0644, flag: yes, text: '0644'}\n---\nkind: List\nitems:\n- {apiVersion: v1, kind: PodList, items: [{}]}\n- {kind: AllowList}\n";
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
    fn a_mistake_is_given_by_its_line_and_never_quoted() {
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
