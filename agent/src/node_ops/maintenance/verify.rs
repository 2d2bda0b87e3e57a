//! Watches a changed node, on its host and in the cluster, until it has passed or failed.

use std::time::Duration;

use muster_messages::cluster_op::ClusterOp;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::value::Period;
use tokio::time::Instant;

use super::context::NodeContext;
use super::health::{Expectation, Judge, Observation, ServiceRun, Verdict};
use crate::host::{Script, cause_of_exit};
use crate::runtime::Abort;

const MIN_PAUSE: Duration = Duration::from_millis(150);
const MAX_PAUSE: Duration = Duration::from_secs(2);

impl NodeContext<'_> {
    /// Fails unless the node becomes healthy, stays so for the soak time, and passes the check.
    pub(super) async fn verify(&mut self, expectation: &Expectation) -> Result<(), Abort> {
        let mut judge = self.judge(expectation);
        self.wait_for(&mut judge).await?;

        if let Some(soak) = self.maintenance.soak() {
            self.soak(&mut judge, soak).await?;
        }
        if let Some(check) = self.check.clone() {
            self.run_check(&check).await?;
            self.require_healthy(&mut judge).await?;
        }
        Ok(())
    }

    /// Waits until the Node is Ready and as expected, for at most the job's ready timeout.
    pub(crate) async fn wait_until_healthy(&mut self, expected: &Expectation) -> Result<(), Abort> {
        self.wait_for(&mut self.judge(expected)).await
    }

    /// Returns whether the Node is Ready at this moment, with its service and its runtime running.
    pub(crate) async fn is_healthy_now(&mut self) -> bool {
        let mut judge = self.judge(&Expectation::default());
        let observed = self.observe().await;
        observed.is_ok_and(|it| judge.decide(&it, Duration::ZERO) == Verdict::Healthy)
            && !self.has_runtime_stopped().await
    }

    /// A kubelet takes half a minute to report that its container runtime has stopped.
    async fn has_runtime_stopped(&mut self) -> bool {
        let units: Vec<_> = self
            .facts
            .runtimes
            .iter()
            .map(|it| it.kind.unit())
            .collect();
        let script = Script::new("read the runtime's state", include_str!("runtime.sh"));
        let script = script.with("units", &units.join(" "));

        let reply = self.host.run(&script).await;
        reply.is_ok_and(|reply| reply.has("stopped") && !reply.has("running"))
    }

    fn judge(&self, expectation: &Expectation) -> Judge {
        Judge::new(&self.node.state, self.method.service(), expectation)
    }

    async fn wait_for(&mut self, judge: &mut Judge) -> Result<(), Abort> {
        let timeout = self.maintenance.ready_timeout();
        let started = Instant::now();

        loop {
            let observation = self.observe().await?;
            match judge.decide(&observation, started.elapsed()) {
                Verdict::Healthy => return Ok(()),
                Verdict::Failed(problem) => return Err(self.unhealthy(problem).await),
                Verdict::Waiting(problem) if started.elapsed() >= timeout.duration() => {
                    return Err(self.unhealthy(format!("after {timeout}, {problem}")).await);
                }
                Verdict::Waiting(_) => {}
            }
            // The longer it has taken, the less often it is worth asking.
            tokio::time::sleep((started.elapsed() / 16).clamp(MIN_PAUSE, MAX_PAUSE)).await;
        }
    }

    async fn soak(&mut self, judge: &mut Judge, soak: Period) -> Result<(), Abort> {
        let message = format!("the Node is Ready; watching it for {soak}");
        self.claim.step(Step::Soak, message).await?;

        let end = Instant::now() + soak.duration();
        while Instant::now() < end {
            tokio::time::sleep_until(end.min(Instant::now() + MAX_PAUSE)).await;
            self.require_healthy(judge).await?;
        }
        Ok(())
    }

    /// Fails unless a node that has been healthy still is.
    async fn require_healthy(&mut self, judge: &mut Judge) -> Result<(), Abort> {
        match judge.relapse(&self.observe().await?) {
            Some(problem) => Err(self.unhealthy(problem).await),
            None => Ok(()),
        }
    }

    async fn observe(&mut self) -> Result<Observation, Failure> {
        let script = Script::new("read the service's state", include_str!("service.sh"));
        let script = script.with("service", self.method.service());

        let (reply, node) = futures::join!(
            self.host.run(&script),
            self.claim.request(ClusterOp::Health {})
        );
        Ok(Observation {
            service: ServiceRun::read(&reply?),
            node: node?,
        })
    }

    /// Returns the failure for `problem`, with what the service's journal says about it.
    async fn unhealthy(&mut self, mut problem: String) -> Abort {
        let service = self.method.service();
        let is_down = self
            .observe()
            .await
            .is_ok_and(|it| !it.service.is_settled());
        let journal = self.host.journal(service).await;

        if is_down && let Some(cause) = cause_of_exit(&journal) {
            problem = format!("{problem}: {cause}");
        }
        let fix = format!(
            "read the {service}'s journal with `muster logs {} --out logs`",
            self.name
        );
        let failure = Failure::new(Code::NODE_UNHEALTHY, problem, fix);
        failure.with_evidence(journal).into()
    }
}
