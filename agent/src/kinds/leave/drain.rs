//! Has the cluster role evict the Node's pods, until none is left or the time is up.

use std::time::Duration;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::ticket::{Drain, Want};
use tokio::time::Instant;

use super::Leave;
use crate::runtime::Abort;

pub(super) const MAKE_ROOM: &str =
    "make room for the pods on other nodes, or relax their disruption budget";

impl Leave<'_> {
    pub(super) async fn drain(&self) -> Result<(), Abort> {
        let Some(node) = &self.node else {
            return Ok(());
        };
        let (limit, started) = (self.order.settings.drain_timeout(), Instant::now());
        self.claim.step(Step::Drain, "cordoning the Node").await?;
        loop {
            let Drain {
                refused,
                mut stopping,
            } = self
                .claim
                .request(Want::Drain(node.state.uid.clone()))
                .await?;
            stopping.retain(|_| !self.order.settings.unreachable);
            let (state, fix) = match refused.first() {
                Some(first) => (format!("an eviction is refused: {first}"), MAKE_ROOM),
                None if stopping.is_empty() => return Ok(()),
                None => (
                    format!("pods are still stopping: {}", some_of(&stopping)),
                    "give a longer --drain-timeout",
                ),
            };
            if started.elapsed() >= limit.duration() {
                let fix = format!(
                    "{fix}, and run the job again; to keep the node, run `kubectl uncordon {}`",
                    self.order.member.name
                );
                let failure =
                    Failure::new(Code::DRAIN_BLOCKED, format!("after {limit}, {state}"), fix);
                return Err(failure.with_evidence(refused.into_iter().skip(1)).into());
            }
            self.claim.step(Step::Drain, state).await?;
            tokio::time::sleep(
                (started.elapsed() / 4).clamp(Duration::from_millis(250), Duration::from_secs(5)),
            )
            .await;
        }
    }
}

pub(super) fn some_of(pods: &[String]) -> String {
    const SHOWN: usize = 5;
    match pods.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => pods.join(", "),
    }
}
