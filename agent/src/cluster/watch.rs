//! The durable watch: the only source of the word that a host has joined.

use std::time::Duration;

use jiff::Timestamp;
use muster_cluster::Error;
use muster_cluster::nodes::NodeSummary;
use muster_messages::call::{Say, Standing};
use muster_messages::failure::describe;
use muster_messages::task::{Attempt, Task, Work};

use super::{ClusterRole, node_state};
use crate::line::Line;
use crate::pull::Disposal;

const RETRY: Duration = Duration::from_secs(5);

impl ClusterRole {
    pub(super) async fn watch(&self, task: Task) -> Disposal {
        let expired = task.expires <= Timestamp::now();
        let (Work::Watch { node, tokens }, Ok(())) = (&task.work, self.check_pin(&task)) else {
            tracing::warn!("refused a task that is for another cluster");
            return if expired { Disposal::Finished } else { Disposal::GiveBack(RETRY) };
        };
        let mut watch = Watch { role: self, line: self.line(task.attempt.clone()), node, has_tokens: *tokens };
        if !expired && self.shared.stopping.run_until_cancelled(watch.follow()).await.is_none() {
            return Disposal::GiveBack(Duration::ZERO);
        }
        watch.has_tokens = *tokens;
        match watch.delete_tokens().await {
            Ok(()) | Err(Error::Forbidden { .. }) => Disposal::Finished,
            Err(_) => Disposal::GiveBack(RETRY),
        }
    }
}

struct Watch<'a> {
    role: &'a ClusterRole,
    line: Line,
    node: &'a str,
    has_tokens: bool,
}

impl Watch<'_> {
    /// Reports the Node each time that it or the task's standing changes, until the task ends.
    async fn follow(&mut self) {
        let (mut standing, mut cached) = (Standing::Working, None::<Option<NodeSummary>>);
        while standing.is_live() {
            let before = cached.clone();
            let is_news = |node: Option<&NodeSummary>| before.as_ref().is_none_or(|before| before.as_ref() != node);
            tokio::select! {
                node = self.role.nodes.wait_for(self.node, is_news) => cached = Some(node),
                answer = self.line.say(Say::Hold(standing)) => standing = answer.standing,
            }
            if let Some(node) = cached.clone().filter(|_| standing.is_live())
                && let Ok(node) = self.confirmed(node).await
            {
                standing = self.line.say(Say::Observe(node.map(node_state))).await.standing;
            }
        }
    }

    /// A cache can go stale unnoticed, so Ready is read again from the API server before anyone is told.
    async fn confirmed(&mut self, cached: Option<NodeSummary>) -> Result<Option<NodeSummary>, Error> {
        let is_ready = |node: &Option<NodeSummary>| node.as_ref().is_some_and(|node| node.not_ready.is_none());
        if !is_ready(&cached) {
            return Ok(cached);
        }
        let node =
            self.role.cluster.node(self.node).await.inspect_err(|error| tracing::warn!("{}", describe(error)))?;
        if is_ready(&node) {
            // Now, so that no token outlives the report of success. A failure here is retried at the end.
            let _ = self.delete_tokens().await;
        }
        Ok(node)
    }

    /// Covers earlier attempts too, whose own watches may never run.
    async fn delete_tokens(&mut self) -> Result<(), Error> {
        let Attempt { task, number } = &self.line.attempt;
        for number in (1..=*number).filter(|_| self.has_tokens) {
            let owner = Attempt { task: task.clone(), number }.to_string();
            self.role.cluster.delete_token(&owner).await.inspect_err(|error| tracing::warn!("{}", describe(error)))?;
        }
        self.has_tokens = false;
        Ok(())
    }
}
