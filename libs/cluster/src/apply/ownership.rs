//! Tells whether an apply has changed an object. There is no I/O here.
//!
//! Controllers write to an object between the read and the apply, so neither its version nor its
//! whole content can tell. Only the fields that Muster manages, before or after, are compared.

use kube::api::DynamicObject;
use serde_json::{Map, Value};

use super::FIELD_MANAGER;

/// Returns whether the fields that Muster manages have the same values in both objects.
pub(super) fn is_unchanged(before: &DynamicObject, after: &DynamicObject) -> bool {
    let mut owners = Owners::default();
    for object in [before, after] {
        for entry in object.metadata.managed_fields.iter().flatten() {
            let sets = match entry.manager.as_deref() {
                Some(FIELD_MANAGER) => &mut owners.ours,
                _ => &mut owners.theirs,
            };
            let fields = entry.fields_v1.as_ref().and_then(|it| it.0.as_object());
            sets.extend(fields.filter(|fields| !fields.is_empty()));
        }
    }

    let managed = |object| owners.our_part(serde_json::to_value(object).unwrap_or_default());
    managed(before) == managed(after)
}

/// The managers' field sets at one place in an object.
///
/// A set has the key `f:NAME` for a field, `k:JSON` for the list item with these key fields, and
/// `v:JSON` for the list item with this value. An empty set stands for the whole value.
#[derive(Default)]
struct Owners<'a> {
    ours: Vec<&'a Map<String, Value>>,
    theirs: Vec<&'a Map<String, Value>>,
}

impl<'a> Owners<'a> {
    /// Returns the part of a value that Muster manages, if there is any. Lists keep their order.
    fn our_part(&self, value: Value) -> Option<Value> {
        if self.ours.is_empty() {
            return None;
        }
        let is_whole = |sets: &[&Map<String, Value>]| sets.iter().all(|set| set.is_empty());
        if is_whole(&self.ours) && is_whole(&self.theirs) {
            return Some(value);
        }

        // A map or list that only others have filled counts as absent.
        match value {
            Value::Object(fields) => {
                let kept: Map<_, _> = fields
                    .into_iter()
                    .filter_map(|(name, field)| {
                        let part = self.of_field(&name).our_part(field)?;
                        Some((name, part))
                    })
                    .collect();
                (!kept.is_empty()).then(|| kept.into())
            }
            Value::Array(items) => {
                let kept: Vec<_> = items
                    .into_iter()
                    .filter_map(|item| self.of_item(&item).our_part(item))
                    .collect();
                (!kept.is_empty()).then(|| kept.into())
            }
            scalar => Some(scalar),
        }
    }

    fn of_field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        self.descend(|set| set.get(&key))
    }

    fn of_item(&self, item: &Value) -> Self {
        self.descend(|set| {
            let (_, fields) = set.iter().find(|(key, _)| names_item(key, item))?;
            Some(fields)
        })
    }

    fn descend(&self, child: impl Fn(&'a Map<String, Value>) -> Option<&'a Value>) -> Self {
        let children = |sets: &[&'a Map<String, Value>]| {
            sets.iter()
                .filter_map(|&set| child(set)?.as_object())
                .collect()
        };
        Self {
            ours: children(&self.ours),
            theirs: children(&self.theirs),
        }
    }
}

/// Returns whether a key of a field set stands for this list item.
fn names_item(key: &str, item: &Value) -> bool {
    let Some((prefix, json)) = key.split_once(':') else {
        return false;
    };
    match (prefix, serde_json::from_str::<Value>(json)) {
        ("k", Ok(Value::Object(keys))) => keys.iter().all(|(name, value)| item[name] == *value),
        ("v", Ok(value)) => value == *item,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns a workload whose container `c` and `annotations: null` are Muster's.
    fn workload(edit: impl FnOnce(&mut Value)) -> DynamicObject {
        let variable = json!({".": {}, "f:name": {}});
        let env = json!({r#"k:{"name":"A"}"#: variable, r#"k:{"name":"B"}"#: variable});
        let container = json!({".": {}, "f:name": {}, "f:image": {}, "f:env": env});
        let ours = json!({
            "f:metadata": {"f:annotations": {}},
            "f:spec": {"f:containers": {r#"k:{"name":"c"}"#: container}},
        });

        let mut object = json!({
            "metadata": {"managedFields": [{"manager": "muster", "fieldsV1": ours}]},
            "spec": {
                "containers": [{"name": "c", "image": "v1", "env": [{"name": "A"}, {"name": "B"}]}],
            },
        });
        edit(&mut object);
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn what_others_write_meanwhile_is_no_change() {
        let after = workload(|object| {
            let theirs = json!({"f:metadata": {"f:annotations": {".": {}, "f:revision": {}}}});
            let managers = object["metadata"]["managedFields"].as_array_mut().unwrap();
            managers.push(json!({"manager": "controller", "fieldsV1": theirs}));

            object["metadata"]["annotations"] = json!({"revision": "1"});
            object["metadata"]["generation"] = json!(2);
            object["spec"]["replicas"] = json!(5);
            let containers = object["spec"]["containers"].as_array_mut().unwrap();
            containers.insert(0, json!({"name": "sidecar"}));
        });

        assert!(is_unchanged(&workload(|_| ()), &after));
    }

    #[test]
    fn a_new_value_a_new_order_and_a_removal_are_changes() {
        for (field, value) in [
            ("image", json!("v2")),
            ("env", json!([{"name": "B"}, {"name": "A"}])),
            ("env", json!([{"name": "A"}])),
        ] {
            let after = workload(|object| object["spec"]["containers"][0][field] = value);
            assert!(!is_unchanged(&workload(|_| ()), &after), "{field}");
        }
    }
}
