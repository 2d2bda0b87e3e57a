//! Collects the objects and events that concern a job's machines, as YAML files.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use muster_cluster::kube::api::DynamicObject;
use muster_cluster::{Cluster, Error, Filter};
use muster_messages::failure::describe;
use muster_messages::value::Managed;
use serde_json::{Map, Value};

use super::collection::Collection;
use crate::roles::cluster::reach;
use crate::runtime::{Abort, HIDDEN};

/// How many nodes' objects are read at once.
const CONCURRENCY: usize = 8;

/// The Cluster API kinds that describe a workload cluster, each with the name of its file.
const CLUSTER_API_KINDS: [(&str, &str); 3] = [
    ("Cluster", "cluster"),
    ("Machine", "machines"),
    ("MachinePool", "machine-pools"),
];

/// The result of listing a kind. It is `Ok(None)` if the cluster does not serve that kind.
type Listed = Result<Option<Vec<DynamicObject>>, Error>;

/// Identifies an object in the way that events refer to it.
#[derive(PartialEq, Eq, Hash)]
struct ObjectRef {
    kind: String,
    namespace: String,
    name: String,
}

impl ObjectRef {
    fn to(object: &DynamicObject) -> Self {
        let kind = object.types.as_ref().map(|types| types.kind.clone());
        Self {
            kind: kind.unwrap_or_default(),
            namespace: object.metadata.namespace.clone().unwrap_or_default(),
            name: object.metadata.name.clone().unwrap_or_default(),
        }
    }

    fn involved_in(event: &DynamicObject) -> Self {
        let object = &event.data["involvedObject"];
        let field = |name: &str| object[name].as_str().unwrap_or_default().to_owned();
        Self {
            kind: field("kind"),
            namespace: field("namespace"),
            name: field("name"),
        }
    }
}

/// Collects a workload cluster's objects from its manager, and then the Nodes and their pods.
pub(super) async fn collect(collection: &mut Collection<'_>, own: &Cluster) -> Result<(), Abort> {
    // Logs are wanted most when a cluster is down, so no request is retried.
    let own = own.with_patience(Duration::ZERO);
    let managed = collection.claim.task.managed.as_ref();

    if let Some(Managed::Workload(workload)) = managed {
        let (namespace, name) = workload.parts();
        collect_cluster_api(collection, &own, namespace, name).await?;
    }
    match reach(&own, managed).await {
        Ok(api) => collect_nodes(collection, &api).await,
        Err(error) => collection.add_missing("nodes", &describe(&error)).await,
    }
}

async fn collect_cluster_api(
    collection: &mut Collection<'_>,
    manager: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<(), Abort> {
    let mut collected = HashSet::new();
    for (kind, file) in CLUSTER_API_KINDS {
        let objects = manager.parts_of(namespace, name, kind).await;
        collected.extend(add_objects(collection, file, objects).await?);
    }

    let events = events_about(&collected, manager, Some(namespace)).await;
    add_objects(collection, "management-events", events).await?;
    Ok(())
}

async fn collect_nodes(collection: &mut Collection<'_>, api: &Cluster) -> Result<(), Abort> {
    let names = &collection.order.nodes;
    let reads: Vec<_> = names.iter().map(|name| read_node(api, name)).collect();
    let mut reads = stream::iter(reads).buffered(CONCURRENCY);

    let mut collected = HashSet::new();
    while let Some(NodeObjects { name, node, pods }) = reads.next().await {
        collected.extend(add_objects(collection, &format!("nodes/{name}"), node).await?);
        collected.extend(add_objects(collection, &format!("pods/{name}"), pods).await?);
    }

    let events = events_about(&collected, api, None).await;
    add_objects(collection, "events", events).await?;
    Ok(())
}

/// A Node and the pods on it.
struct NodeObjects<'a> {
    name: &'a str,
    node: Listed,
    pods: Listed,
}

async fn read_node<'a>(api: &Cluster, name: &'a str) -> NodeObjects<'a> {
    let by_field = |field: &str| Filter {
        fields: Some(format!("{field}={name}")),
        ..Filter::default()
    };
    NodeObjects {
        name,
        node: api.list("", "Node", &by_field("metadata.name")).await,
        pods: api.list("", "Pod", &by_field("spec.nodeName")).await,
    }
}

async fn events_about(
    objects: &HashSet<ObjectRef>,
    api: &Cluster,
    namespace: Option<&str>,
) -> Listed {
    let filter = Filter {
        namespace: namespace.map(str::to_owned),
        ..Filter::default()
    };

    let mut events = api.list("", "Event", &filter).await?;
    if let Some(events) = &mut events {
        events.retain(|event| objects.contains(&ObjectRef::involved_in(event)));
    }
    Ok(events)
}

/// Adds the file `NAME.yaml`, or why there is none, and returns the objects in it.
async fn add_objects(
    collection: &mut Collection<'_>,
    name: &str,
    listed: Listed,
) -> Result<Vec<ObjectRef>, Abort> {
    let file = format!("{name}.yaml");
    let reason = match listed {
        Ok(Some(objects)) => {
            let added = objects.iter().map(ObjectRef::to).collect();
            collection.add_text(&file, &to_yaml(objects)).await?;
            return Ok(added);
        }
        Ok(None) => "the API server does not serve this kind".to_owned(),
        Err(error) => describe(&error),
    };

    collection.add_missing(&file, &reason).await?;
    Ok(Vec::new())
}

/// Returns the objects as YAML documents, without the values that may be secret.
fn to_yaml(objects: Vec<DynamicObject>) -> String {
    if objects.is_empty() {
        return "# none\n".to_owned();
    }

    let mut yaml = String::new();
    for mut object in objects {
        object.metadata.managed_fields = None;
        let mut value = serde_json::to_value(object).unwrap_or_default();
        hide_secrets(&mut value);

        yaml += "---\n";
        yaml += &serde_saphyr::to_string(&value).unwrap_or_default();
    }
    yaml
}

/// Hides the values in an object that people use for secrets, at any depth.
fn hide_secrets(value: &mut Value) {
    match value {
        Value::Array(items) => hide_secret_arguments(items),
        Value::Object(fields) => hide_secret_fields(fields),
        _ => {}
    }
}

/// Hides each item that follows a flag such as `--token`.
fn hide_secret_arguments(items: &mut [Value]) {
    let mut follows_secret_flag = false;
    for item in items {
        let is_flag = item.as_str().is_some_and(is_secret_flag);
        if follows_secret_flag {
            *item = HIDDEN.into();
        } else {
            hide_secrets(item);
        }
        follows_secret_flag = is_flag;
    }
}

fn is_secret_flag(argument: &str) -> bool {
    let suffixes = ["password", "token", "secret", "key"];
    argument.starts_with('-') && suffixes.iter().any(|suffix| argument.ends_with(suffix))
}

fn hide_secret_fields(fields: &mut Map<String, Value>) {
    // Tools copy whole objects into annotations, as JSON.
    if let Some(Value::Object(annotations)) = fields.get_mut("annotations") {
        annotations.retain(|_, text| !text.as_str().is_some_and(is_json_object));
    }
    // The variables of a pod, and those of a Cluster, have a name and a value.
    if fields.contains_key("name")
        && let Some(value) = fields.get_mut("value")
    {
        *value = HIDDEN.into();
    }

    for value in fields.values_mut() {
        hide_secrets(value);
    }
}

fn is_json_object(text: &str) -> bool {
    text.trim_start().starts_with('{')
}
