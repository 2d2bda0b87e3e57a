//! Collects logs from the containers of a Docker-based Cluster API cluster.

use std::process::Stdio;

use muster_cluster::{Cluster, docker};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::LogTransport;
use muster_messages::value::Managed;
use serde_json::Value;
use tokio::process::Command;

use super::collection::{Collection, CommandOutput};
use super::demux;
use crate::roles::cluster::cluster_failure;
use crate::runtime::Abort;

/// Collects from the container of a node, or from that of the cluster's load balancer.
pub(super) async fn collect(
    collection: &mut Collection<'_>,
    manager: &Cluster,
) -> Result<(), Abort> {
    let name = find_container(collection, manager)
        .await?
        .ok_or_else(|| unreadable("the cluster has no such container"))?;
    let details = docker::inspect(&name).await.map_err(unreadable)?;

    if collection.order.source.means == LogTransport::Docker {
        collect_node(collection, &name, &details).await
    } else {
        collect_load_balancer(collection, &name, details).await
    }
}

/// Asks the management cluster which container the source is, so that a job can't name any other.
async fn find_container(
    collection: &Collection<'_>,
    manager: &Cluster,
) -> Result<Option<String>, Failure> {
    let Some(Managed::Workload(workload)) = &collection.claim.task.managed else {
        return Ok(None);
    };
    let (namespace, name) = workload.parts();
    let subjects = manager.log_subjects(namespace, name).await;

    let directory = &collection.order.source.folder;
    let subject = subjects
        .map_err(cluster_failure)?
        .into_iter()
        .find(|subject| subject.folder == **directory);
    Ok(subject.and_then(|subject| subject.container))
}

/// Runs the collecting script inside a node's container.
async fn collect_node(
    collection: &mut Collection<'_>,
    name: &str,
    details: &Value,
) -> Result<(), Abort> {
    if details["State"]["Running"] != true {
        return Err(unreadable(format!("the container {name} is not running")).into());
    }

    let script = collection.script().text();
    let mut command = docker::command(&["exec", "--user", "0", name, "sh", "-c", &script]);
    let output = spawn(command.stderr(Stdio::null()))?;
    collection.add_script_output(output).await
}

/// Collects a container's configuration and its log, as one file.
async fn collect_load_balancer(
    collection: &mut Collection<'_>,
    name: &str,
    mut details: Value,
) -> Result<(), Abort> {
    // The environment may hold secrets.
    if let Some(environment) = details.pointer_mut("/Config/Env") {
        *environment = Value::Null;
    }
    let file = format!("{name}.log");
    collection
        .add_text(&file, &format!("{details:#}\n"))
        .await?;

    // The log comes on both of docker's streams, so a shell merges them.
    let lines = demux::max_lines(&collection.order.settings).to_string();
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            r#"exec docker logs --tail "$0" "$1" 2>&1"#,
            &lines,
            name,
        ])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    collection.add_output_as(&file, spawn(&mut command)?).await
}

fn spawn(command: &mut Command) -> Result<CommandOutput, Failure> {
    match command.spawn() {
        Ok(child) => Ok(CommandOutput::Docker(Box::new(child))),
        Err(error) => Err(unreadable(error.to_string())),
    }
}

fn unreadable(cause: impl Into<String>) -> Failure {
    Failure::new(
        Code::LOGS_NONE,
        cause,
        "check that the cluster agent has access to the Docker engine that runs the container",
    )
}
