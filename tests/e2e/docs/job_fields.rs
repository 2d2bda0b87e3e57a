//! The reference of job files lists the fields of `muster schema`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::table::{self, Row, code};
use crate::support::Muster;

const PAGE: &str = "docs/reference/job-files.md";

/// The fields that only Muster itself fills in.
const INTERNAL: [&str; 10] = [
    "commandId",
    "gzip",
    "recipient",
    "renewals",
    "sealedCommand",
    "sealedCredentials",
    "sealedInputs",
    "sealedSettings",
    "sources",
    "uploads",
];

/// Turns the objects of a JSON Schema into rows.
struct Fields<'a> {
    schema: &'a Value,
    /// The definitions whose fields have been listed. The page lists each only once.
    listed: BTreeSet<&'a str>,
}

impl<'a> Fields<'a> {
    /// Returns the rows of those fields of `object` that `is_wanted` accepts.
    fn rows(
        &mut self,
        object: &'a Value,
        prefix: &str,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Vec<Row> {
        let required = object["required"].as_array();
        let mut rows = Vec::new();

        for (name, field) in object["properties"].as_object().unwrap() {
            if !is_wanted(name) || INTERNAL.contains(&name.as_str()) {
                continue;
            }
            let path = format!("{prefix}{name}");

            // `defaults` repeats the fields of a target.
            let children = match name.as_str() {
                "defaults" => Vec::new(),
                _ => self.rows_inside(field, &path),
            };
            if children.is_empty() || field["type"] == "array" {
                let mut type_name = self.type_name(field);
                if required.is_some_and(|names| names.contains(&name.as_str().into())) {
                    type_name += ", required";
                }
                rows.push(vec![code(path), type_name]);
            }
            rows.extend(children);
        }
        rows
    }

    /// Returns the rows of the object, or list of objects, in `field`, unless they are listed.
    fn rows_inside(&mut self, field: &'a Value, path: &str) -> Vec<Row> {
        let (inner, prefix) = match field.get("items") {
            Some(item) => (item, format!("{path}[].")),
            None => (field, format!("{path}.")),
        };
        let Some(reference) = without_null(inner)["$ref"].as_str() else {
            return Vec::new();
        };

        let object = self.resolve(inner);
        if object.get("properties").is_none() || !self.listed.insert(reference) {
            return Vec::new();
        }
        self.rows(object, &prefix, &|_| true)
    }

    /// Follows a field's reference, if it has one.
    fn resolve(&self, field: &'a Value) -> &'a Value {
        let field = without_null(field);
        match field["$ref"].as_str() {
            Some(reference) => self.schema.pointer(&reference[1..]).unwrap(),
            None => field,
        }
    }

    fn type_name(&self, field: &'a Value) -> String {
        let field = self.resolve(field);
        // A field that accepts several types is named after the first.
        let json_type = field["type"].get(0).unwrap_or(&field["type"]);
        match json_type.as_str() {
            Some("array") => "list",
            Some("object") => "map",
            Some(name) => name,
            None => "string",
        }
        .to_owned()
    }
}

/// Returns the schema of an optional field's value.
fn without_null(field: &Value) -> &Value {
    field["anyOf"].get(0).unwrap_or(field)
}

#[test]
fn every_field_is_listed_with_its_type() {
    let schema = Muster::new().run("schema").exits(0).json();
    let kinds = schema["oneOf"].as_array().unwrap();
    let is_common = |name: &str| {
        kinds
            .iter()
            .all(|kind| kind["properties"].get(name).is_some())
    };
    let mut fields = Fields {
        schema: &schema,
        listed: BTreeSet::new(),
    };

    table::check(
        PAGE,
        "## Every kind",
        &fields.rows(&kinds[0], "", &is_common),
    );
    for kind in kinds {
        let name = kind["properties"]["kind"]["const"].as_str().unwrap();
        let rows = fields.rows(kind, "", &|field| !is_common(field));
        table::check(PAGE, &format!("## {name}"), &rows);
    }
}
