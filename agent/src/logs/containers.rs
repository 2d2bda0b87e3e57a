//! Logs from the containers of a Docker-based cluster.

use muster_cluster::{Cluster, docker};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Means;
use muster_messages::value::Managed;
use serde_json::Value;

use super::{Collection, Flow};
use crate::claim::Stop;
use crate::cluster::failure;

fn unreadable(cause: impl Into<String>) -> Failure {
    Failure::new(
        Code::LOGS_NONE,
        cause,
        "check that the cluster's agent can use the Docker engine that runs it",
    )
}

impl Collection<'_> {
    /// The management cluster says which container it is, so that a job can't name any other.
    pub(super) async fn container(&mut self, management: &Cluster) -> Result<(), Stop> {
        let subjects = match &self.claim.task.managed {
            Some(Managed::Workload(workload)) => {
                let (namespace, name) = workload.parts();
                management
                    .log_subjects(namespace, name)
                    .await
                    .map_err(failure)?
            }
            _ => Vec::new(),
        };
        let subject = subjects
            .into_iter()
            .find(|subject| subject.folder == *self.order.source.folder);
        let name = subject
            .and_then(|subject| subject.container)
            .ok_or_else(|| unreadable("the cluster has no such container"))?;
        let mut details = docker::inspect(&name).await.map_err(unreadable)?;
        let start = |command: &mut tokio::process::Command| {
            command
                .spawn()
                .map(|child| Flow::Docker(Box::new(child)))
                .map_err(|error| unreadable(error.to_string()))
        };
        if self.order.source.means == Means::Docker {
            if details["State"]["Running"] != true {
                return Err(unreadable(format!("the container {name} is not running")).into());
            }
            let mut shell = docker::command(&[
                "exec",
                "--user",
                "0",
                &name,
                "sh",
                "-c",
                &self.script().text(),
            ]);
            return self
                .sift(start(shell.stderr(std::process::Stdio::null()))?, "")
                .await;
        }
        details.pointer_mut("/Config/Env").map(Value::take);
        let file = format!("{name}.log");
        self.add_whole(&file, Ok(format!("{details:#}\n"))).await?;
        // Both of its streams are the container's log.
        let (lines, mut shell) = (
            super::sifter::most_lines(&self.order.settings),
            tokio::process::Command::new("sh"),
        );
        shell.args([
            "-c",
            r#"exec docker logs --tail "$0" "$1" 2>&1"#,
            &lines.to_string(),
            &name,
        ]);
        self.sift(
            start(
                shell
                    .stdout(std::process::Stdio::piped())
                    .kill_on_drop(true),
            )?,
            &file,
        )
        .await
    }
}
