//! The objects and events that concern a job's machines.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use muster_cluster::kube::api::DynamicObject;
use muster_cluster::{Cluster, Error, Filter};
use muster_messages::failure::describe;
use muster_messages::value::Managed;
use serde_json::Value;

use super::Collection;
use crate::claim::Stop;

/// Logs are wanted most when a cluster is down, so none is waited for.
const PATIENCE: Duration = Duration::ZERO;

type Listed = Result<Option<Vec<DynamicObject>>, Error>;

impl Collection<'_> {
    pub(super) async fn objects(&mut self, own: &Cluster) -> Result<(), Stop> {
        let (own, managed) = (
            own.with_patience(PATIENCE),
            self.claim.task.managed.as_ref(),
        );
        if let Some(Managed::Workload(workload)) = managed {
            let ((namespace, name), mut concerned) = (workload.parts(), HashSet::new());
            for (kind, file) in [
                ("Cluster", "cluster"),
                ("Machine", "machines"),
                ("MachinePool", "machine-pools"),
            ] {
                self.add_objects(
                    file,
                    own.parts_of(namespace, name, kind).await,
                    &mut concerned,
                )
                .await?;
            }
            self.add_events("management-events", &own, Some(namespace), &concerned)
                .await?;
        }
        let cluster = match crate::reach(&own, managed).await {
            Ok(cluster) => cluster,
            Err(error) => return self.add_whole("nodes", Err(describe(&error))).await,
        };
        let read = async |node: &str| {
            let only = |field| Filter {
                fields: Some(format!("{field}={node}")),
                ..Filter::default()
            };
            (
                node.to_owned(),
                cluster.list("", "Node", &only("metadata.name")).await,
                cluster.list("", "Pod", &only("spec.nodeName")).await,
            )
        };
        let reads: Vec<_> = self.order.nodes.iter().map(|node| read(node)).collect();
        let (mut reads, mut concerned) = (stream::iter(reads).buffered(8), HashSet::new());
        while let Some((name, node, pods)) = reads.next().await {
            self.add_objects(&format!("nodes/{name}"), node, &mut concerned)
                .await?;
            self.add_objects(&format!("pods/{name}"), pods, &mut concerned)
                .await?;
        }
        self.add_events("events", &cluster, None, &concerned).await
    }

    async fn add_events(
        &mut self,
        file: &str,
        cluster: &Cluster,
        namespace: Option<&str>,
        concerned: &HashSet<String>,
    ) -> Result<(), Stop> {
        let mut events = cluster
            .list(
                "",
                "Event",
                &Filter {
                    namespace: namespace.map(str::to_owned),
                    ..Filter::default()
                },
            )
            .await;
        if let Ok(Some(events)) = &mut events {
            let text = |event: &DynamicObject, field| {
                event.data["involvedObject"][field]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned()
            };
            events.retain(|event| {
                concerned.contains(
                    &["kind", "namespace", "name"]
                        .map(|field| text(event, field))
                        .join("/"),
                )
            });
        }
        self.add_objects(file, events, &mut HashSet::new()).await
    }

    async fn add_objects(
        &mut self,
        file: &str,
        listed: Listed,
        concerned: &mut HashSet<String>,
    ) -> Result<(), Stop> {
        let objects = listed
            .map_err(|error| describe(&error))
            .and_then(|all| all.ok_or("the cluster does not serve that kind".to_owned()));
        let documents = objects.map(|objects| {
            let documents = objects.into_iter().map(|mut object| {
                let kind = object.types.as_ref().map(|types| &types.kind);
                let key = [
                    kind,
                    object.metadata.namespace.as_ref(),
                    object.metadata.name.as_ref(),
                ];
                concerned.insert(key.map(|part| part.map_or("", String::as_str)).join("/"));
                object.metadata.managed_fields = None;
                let mut value = serde_json::to_value(object).unwrap_or_default();
                blank_values(&mut value);
                format!(
                    "---\n{}",
                    serde_saphyr::to_string(&value).unwrap_or_default()
                )
            });
            documents.collect::<String>()
        });
        let content = documents.map(|text| {
            if text.is_empty() {
                "# none\n".to_owned()
            } else {
                text
            }
        });
        self.add_whole(&format!("{file}.yaml"), content).await
    }
}

/// People put secrets in pods' variables and in a Cluster's, and tools copy whole objects into annotations.
fn blank_values(value: &mut Value) {
    match value {
        Value::Array(items) => {
            let mut is_secret = false;
            for item in items {
                let follows_a_flag = is_secret;
                is_secret = item.as_str().is_some_and(|flag| {
                    flag.starts_with('-')
                        && ["password", "token", "secret", "key"]
                            .iter()
                            .any(|end| flag.ends_with(end))
                });
                if follows_a_flag {
                    *item = crate::host::HIDDEN.into()
                } else {
                    blank_values(item)
                }
            }
        }
        Value::Object(fields) => {
            if let Some(Value::Object(annotations)) = fields.get_mut("annotations") {
                annotations.retain(|_, text| {
                    !text
                        .as_str()
                        .is_some_and(|text| text.trim_start().starts_with('{'))
                });
            }
            if fields.contains_key("name") {
                fields
                    .get_mut("value")
                    .into_iter()
                    .for_each(|value| *value = crate::host::HIDDEN.into());
            }
            fields.values_mut().for_each(blank_values);
        }
        _ => {}
    }
}
