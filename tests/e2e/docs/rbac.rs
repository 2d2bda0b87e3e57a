//! The reference of RBAC lists the rules that the Helm chart grants.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::table::{self, code};
use crate::support::{repository, sh};

const PAGE: &str = "docs/reference/rbac.md";

/// A rule of a Role or a ClusterRole.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl Rule {
    /// Describes the rule, with resources named as for `kubectl create role`.
    fn describe(&self, namespace: Option<&str>) -> String {
        let qualified = |resource: &String| match self.api_groups.concat().as_str() {
            "" => code(resource),
            group => match resource.split_once('/') {
                Some((resource, subresource)) => code(format!("{resource}.{group}/{subresource}")),
                None => code(format!("{resource}.{group}")),
            },
        };
        let resources: Vec<_> = self.resources.iter().map(qualified).collect();
        let names: Vec<_> = self.resource_names.iter().map(code).collect();

        let mut text = format!("{} on {}", self.verbs.join(", "), resources.join(", "));
        if !names.is_empty() {
            text += &format!(" named {}", names.join(", "));
        }
        if let Some(namespace) = namespace {
            text += &format!(" in {}", code(namespace));
        }
        text
    }
}

/// Runs a command in the chart's directory, and parses the YAML documents that it prints.
fn documents(command: &str) -> Vec<Value> {
    let to_json = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(sys.stdin))))";
    let chart = repository().join("deploy/helm/muster");
    let json = sh(&format!(
        "cd {}; {command} | python -c '{to_json}'",
        chart.display()
    ));
    serde_json::from_str(&json).unwrap()
}

/// Describes each rule that one of the chart's templates grants with these features.
fn rules(template: &str, features: &Map<String, Value>) -> BTreeSet<String> {
    let values = json!({"features": features});
    let command =
        format!("helm template muster . --show-only templates/{template} --values - <<<'{values}'");

    let mut descriptions = BTreeSet::new();
    for object in documents(&command) {
        let namespace = object["metadata"]["namespace"].as_str();
        for rule in object["rules"].as_array().into_iter().flatten() {
            descriptions.insert(Rule::deserialize(rule).unwrap().describe(namespace));
        }
    }
    descriptions
}

/// Returns the value that turns a feature on, given the one that turns it off.
fn turned_on(name: &str, off: &Value) -> Value {
    match off {
        Value::Bool(_) => json!(true),
        Value::String(_) => json!("NAMESPACE"),
        _ if name == "applyRules" => {
            json!([{"apiGroups": ["GROUP"], "resources": ["RESOURCE"], "verbs": ["VERBS"]}])
        }
        _ => json!(["NAMESPACE"]),
    }
}

fn cell<'a>(rules: impl IntoIterator<Item = &'a String>) -> String {
    let lines: Vec<_> = rules.into_iter().map(String::as_str).collect();
    lines.join("<br>")
}

#[test]
fn every_rule_of_the_chart_is_listed_under_its_feature() {
    const CLUSTER_AGENT: &str = "cluster-agent-rbac.yaml";

    // Helm is installed with the lab.
    needs_lab!();
    let values = documents("cat values.yaml");
    let mut all_off = values[0]["features"].as_object().unwrap().clone();
    for value in all_off.values_mut().filter(|value| value.is_boolean()) {
        *value = json!(false);
    }

    let always = rules(CLUSTER_AGENT, &all_off);
    let node_agent = rules("node-agent.yaml", &all_off);
    let agents = [
        vec!["Cluster agent".to_owned(), cell(&always)],
        vec!["Node agent".to_owned(), cell(&node_agent)],
    ];
    table::check(PAGE, "## Basic permissions", &agents);

    let mut rows = Vec::new();
    for (name, off) in &all_off {
        let mut features = all_off.clone();
        features[name] = turned_on(name, off);
        let granted = rules(CLUSTER_AGENT, &features);
        rows.push(vec![code(name), cell(granted.difference(&always))]);
    }
    table::check(PAGE, "## Permissions by feature", &rows);
}
