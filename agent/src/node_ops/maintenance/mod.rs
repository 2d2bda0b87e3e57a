//! The one procedure of the jobs that take a node out of service for a while.
//!
//! It proves that the host is the Node, checks, downloads, waits for its turn, drains, acts, verifies
//! and uncordons. A kind of job supplies only its [`Operation`].

mod context;
mod health;
mod operation;
mod user_check;
mod verify;

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::MaintenanceOrder;

pub(crate) use self::context::NodeContext;
pub(crate) use self::health::Expectation;
pub(crate) use self::operation::{Assessment, Operation, Plan};
use super::drain::{self, DrainOptions};
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// Runs one attempt at one node.
pub(crate) async fn run<S: Sync>(
    site: &Site,
    claim: &Claim,
    order: &MaintenanceOrder<S>,
    operation: impl Operation,
) -> Result<Outcome, Abort> {
    let opening = NodeContext::open(site, claim, &order.node, &order.maintenance);
    let mut pipeline = Pipeline {
        cx: claim.with_deadline(Box::pin(opening)).await?,
        operation,
    };

    let result = claim.with_deadline(Box::pin(pipeline.steps())).await;
    pipeline.cx.host.close().await;
    result
}

/// One attempt at one node.
struct Pipeline<'a, O> {
    cx: NodeContext<'a>,
    operation: O,
}

impl<O: Operation> Pipeline<'_, O> {
    async fn steps(&mut self) -> Result<Outcome, Abort> {
        if let Some(refusal) = check_no_other_upgrade(&self.cx) {
            self.report(vec![refusal]).await?;
        }

        let Assessment { checks, plan } = self.operation.assess(&mut self.cx).await?;
        match plan {
            Plan::Nothing(reason) => return self.skip(checks, reason).await,
            Plan::Start(steps) => {
                let checks = self.check(checks).await?;
                if self.cx.claim.is_dry_run() {
                    return Ok(Outcome::Planned(self.describe(steps)));
                }
                self.download(checks).await?;
                self.wait_for_turn().await?;
                self.drain().await?;
            }
            Plan::Resume => self.wait_for_turn().await?,
        }

        let message = match Box::pin(self.change()).await {
            Ok(message) => message,
            // An outage says nothing about the change. The next attempt judges it, as after a crash.
            Err(Abort::Failed(cause)) if cause.code == Code::CLUSTER_UNREACHABLE => {
                return Err(cause.into());
            }
            Err(Abort::Failed(cause)) => return Err(self.recover(cause).await?.into()),
            Err(other) => return Err(other),
        };
        self.uncordon().await?;
        Ok(Outcome::done(message))
    }

    /// Ends the task for a node that needs no change.
    async fn skip(&mut self, checks: Vec<Check>, reason: String) -> Result<Outcome, Abort> {
        self.report(checks).await?;
        if self.cx.claim.is_dry_run() {
            return Ok(Outcome::Planned(vec![format!("do nothing: {reason}")]));
        }

        // An earlier job may have ended before it could lift its cordon.
        if self.cx.health.is_cordoned && self.cx.health.state.not_ready.is_none() {
            drain::uncordon(self.cx.claim, &self.cx.node).await?;
        }
        Ok(Outcome::done(reason))
    }

    /// Adds the checks that every operation shares, reports them all, and stops if one fails.
    async fn check(&self, mut checks: Vec<Check>) -> Result<Vec<Check>, Abort> {
        let cx = &self.cx;
        checks.extend(check_ready(cx, O::NEEDS_READY_NODE));
        if let Some(options) = self.drain_options() {
            checks.extend(drain::checks(cx.claim, &cx.node, &options, O::COMMAND).await?);
        }

        self.report(checks.clone()).await?;
        Ok(checks)
    }

    async fn download(&mut self, mut checks: Vec<Check>) -> Result<(), Abort> {
        let later_checks = self.operation.download(&mut self.cx).await?;
        if later_checks.is_empty() {
            return Ok(());
        }

        // A report replaces the one before it.
        checks.extend(later_checks);
        self.report(checks).await
    }

    async fn wait_for_turn(&self) -> Result<(), Abort> {
        self.cx.claim.permit_disruption(self.cx.hosts_agent).await
    }

    /// Drains the Node. If that fails and its host is still unchanged, the Node is uncordoned.
    async fn drain(&mut self) -> Result<(), Abort> {
        let Some(options) = self.drain_options() else {
            return Ok(());
        };
        let NodeContext { claim, node, .. } = &self.cx;
        let result = match drain::check_possible(claim, node, &options).await {
            Ok(()) => drain::drain(claim, node, &options).await,
            Err(failure) => Err(failure.into()),
        };

        match result {
            Err(Abort::Failed(cause)) if claim.has_acted => Err(self.recover(cause).await?.into()),
            Err(Abort::Failed(cause)) => {
                self.try_uncordon().await;
                Err(cause.into())
            }
            other => other,
        }
    }

    /// Changes the node, sees that it works, and makes the change final.
    async fn change(&mut self) -> Result<String, Abort> {
        let expectation = self.operation.act(&mut self.cx).await?;
        self.cx.verify(&expectation).await?;
        self.operation.confirm(&mut self.cx).await
    }

    /// Lets the operation undo what it can, and returns the task's failure.
    async fn recover(&mut self, cause: Failure) -> Result<Failure, Abort> {
        let mut failure = self.operation.recover(&mut self.cx, cause).await?;

        let is_back = self.cx.is_healthy_now().await && self.try_uncordon().await;
        if !is_back && !self.cx.maintenance.no_drain {
            failure.fix += "; the Node stays cordoned until it is Ready";
        }
        Ok(failure)
    }

    async fn uncordon(&self) -> Result<(), Abort> {
        let cx = &self.cx;
        if !cx.maintenance.no_drain {
            cx.claim
                .step(Step::Uncordon, "uncordoning the Node")
                .await?;
        }
        Ok(drain::uncordon(cx.claim, &cx.node).await?)
    }

    /// Uncordons the Node of a task that has failed. The error must not hide the task's own.
    async fn try_uncordon(&self) -> bool {
        let result = drain::uncordon(self.cx.claim, &self.cx.node).await;
        if let Err(failure) = &result {
            tracing::warn!("could not uncordon the Node: {failure}");
        }
        result.is_ok()
    }

    async fn report(&self, checks: Vec<Check>) -> Result<(), Abort> {
        let name = self.cx.name.clone();
        self.cx.claim.report_checks(Some(name), checks).await
    }

    fn drain_options(&self) -> Option<DrainOptions> {
        let settings = self.cx.maintenance;
        (!settings.no_drain).then(|| DrainOptions {
            timeout: settings.drain_timeout(),
            wait_for_pods: true,
        })
    }

    /// Returns the steps of a real run. They name no node, so that equal plans are shown together.
    fn describe(&self, own_steps: Vec<String>) -> Vec<String> {
        let settings = self.cx.maintenance;
        let mut steps = self.operation.describe_download();

        if self.cx.hosts_agent {
            steps.push("wait for the site's other nodes, since this host runs its agent".into());
        }
        if !settings.no_drain {
            steps.push("cordon the Node, and evict its pods".to_owned());
        }
        steps.extend(own_steps);
        steps.push(match settings.soak() {
            Some(soak) => format!("wait until the Node is Ready, and has stayed so for {soak}"),
            None => "wait until the Node is Ready".to_owned(),
        });
        if settings.has_check() {
            steps.push("run the check on the host".to_owned());
        }
        if !settings.no_drain {
            steps.push("uncordon the Node, unless someone else has cordoned it".to_owned());
        }
        steps
    }
}

/// Returns a failed check if the host may still roll back another run's upgrade.
fn check_no_other_upgrade(cx: &NodeContext<'_>) -> Option<Check> {
    let upgrade = cx.facts.history.unconfirmed_upgrade.as_ref()?;
    if upgrade.starts_with(&format!("{}-", cx.claim.run_id())) {
        return None;
    }
    Some(Check::failed(
        Code::UPGRADE_IN_PROGRESS,
        "an earlier upgrade of the host is neither confirmed nor rolled back yet",
        "wait until the host has rolled it back, or run `sh /var/lib/muster/upgrade/rollback.sh now` \
         there; then run the job again",
    ))
}

/// Returns a check for a Node that is not Ready before the change.
fn check_ready(cx: &NodeContext<'_>, is_required: bool) -> Option<Check> {
    let reason = cx.node.state.not_ready.as_ref()?;
    let message = format!("the Node is not Ready: {reason}");

    Some(if is_required {
        let fix = "repair the node first, since a rollback could not make it Ready";
        Check::failed(Code::NODE_UNHEALTHY, message, fix)
    } else {
        let fix = "the task fails unless the Node is Ready afterward";
        Check::warning(Code::NODE_UNHEALTHY, message, fix)
    })
}
