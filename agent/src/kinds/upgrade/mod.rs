//! `Upgrade`: moves a node to another version, under a rollback that its host runs by itself.
//!
//! The node's join method says what to save and how to install, as an [`UpgradeMethod`].

mod failures;
mod rollback;

use std::time::Duration;

use muster_messages::check::{self, Check};
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{MaintenanceOrder, UpgradeSettings};

use self::failures::FailedUpgrade;
use self::rollback::{Phase, Record, Rollback};
use crate::host::TaskResult;
use crate::methods::{self, Change, UpgradeMethod, UpgradeNode};
use crate::node_ops::connect::may_be_booting;
use crate::node_ops::maintenance::{self, Assessment, Expectation, NodeContext, Operation, Plan};
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};
use crate::version;

/// What the host's timer allows beyond the verification: time for another attempt to take over.
const TIMER_MARGIN: Duration = Duration::from_secs(60);

/// Runs one attempt at upgrading one node.
pub(crate) async fn run(
    site: &Site,
    claim: &Claim,
    order: &MaintenanceOrder<UpgradeSettings>,
) -> Result<Outcome, Abort> {
    let upgrade = Upgrade {
        settings: &order.settings,
        method: None,
        download_steps: Vec::new(),
        change: None,
    };
    maintenance::run(site, claim, order, upgrade).await
}

struct Upgrade<'a> {
    settings: &'a UpgradeSettings,
    /// The method that has assessed the node in this attempt.
    method: Option<Box<dyn UpgradeMethod>>,
    download_steps: Vec<String>,
    /// What this attempt has staged. `None` if an earlier attempt has begun the upgrade.
    change: Option<Change>,
}

impl Operation for Upgrade<'_> {
    const COMMAND: &'static str = "upgrade";
    const NEEDS_READY_NODE: bool = true;

    async fn assess(&mut self, cx: &mut NodeContext<'_>) -> Result<Assessment, Abort> {
        let unchecked = |plan| Assessment {
            checks: Vec::new(),
            plan,
        };
        if rollback_of(cx).read(&mut cx.host).await?.is_some() {
            return Ok(unchecked(Plan::Resume));
        }
        let from = old_version(cx);
        if from == *self.settings.to {
            return Ok(Assessment {
                checks: check_still_runs(cx, &from).await.into_iter().collect(),
                plan: Plan::Nothing(format!("the node already runs {from}")),
            });
        }

        let method = self.method.insert(methods::upgrade_method(cx.method));
        let mut forecast = method.assess(node(cx, self.settings, &from)).await?;
        refuse_downgrade(&mut forecast.checks, &from, &self.settings.to);

        self.download_steps = forecast.download_steps;
        forecast.steps.push(format!(
            "have the host restore {from} by itself, unless the upgrade is confirmed in time"
        ));
        Ok(Assessment {
            checks: forecast.checks,
            plan: Plan::Start(forecast.steps),
        })
    }

    fn describe_download(&self) -> Vec<String> {
        self.download_steps.clone()
    }

    async fn download(&mut self, cx: &mut NodeContext<'_>) -> Result<Vec<Check>, Abort> {
        let Some(method) = &mut self.method else {
            return Ok(Vec::new());
        };
        let from = old_version(cx);
        let mut staged = method.stage(node(cx, self.settings, &from)).await?;

        self.change = Some(staged.change);
        staged
            .checks
            .retain(|it| it.outcome != check::Outcome::Passed);
        Ok(staged.checks)
    }

    async fn act(&mut self, cx: &mut NodeContext<'_>) -> Result<Expectation, Abort> {
        let to = &self.settings.to;
        let rollback = rollback_of(cx);

        let is_installed = if let Some(change) = &self.change {
            let from = old_version(cx);
            let message = format!("upgrading the {} from {from} to {to}", rollback.service);
            cx.claim.step(Step::Upgrade, message).await?;

            match rollback.arm_and_apply(&mut cx.host, &from, change).await? {
                TaskResult::Exited { status, .. } => status == 0,
                TaskResult::Unknown => false,
                TaskResult::Preempted => return Err(failures::preempted().into()),
            }
        } else {
            let message = "an earlier attempt has begun the upgrade; reading its result";
            cx.claim.step(Step::Upgrade, message).await?;

            let record = rollback.extend(&mut cx.host).await?;
            record.is_some_and(|record| record.is_installed())
        };

        if !is_installed {
            return Err(failures::unfinished(to).into());
        }
        Ok(expect_version(to))
    }

    async fn confirm(&mut self, cx: &mut NodeContext<'_>) -> Result<String, Abort> {
        let to = &self.settings.to;
        match rollback_of(cx).confirm(&mut cx.host).await? {
            Some(record) if record.phase == Phase::Confirmed => {
                Ok(format!("upgraded from {} to {to}", record.from))
            }
            _ => Err(failures::unfinished(to).into()),
        }
    }

    async fn recover(
        &mut self,
        cx: &mut NodeContext<'_>,
        cause: Failure,
    ) -> Result<Failure, Abort> {
        let message = format!("rolling back: {}", cause.message);
        cx.claim.step(Step::Rollback, message).await?;

        let mut record = match roll_back(cx).await {
            Ok(Some(record)) if record.phase != Phase::Confirmed => record,
            // The upgrade has not begun, or is final.
            Ok(_) => return Ok(cause),
            Err(Abort::Failed(error)) => return Ok(failures::not_reached(cause, &error)),
            Err(other) => return Err(other),
        };
        if record.from.is_empty() {
            record.from = old_version(cx);
        }

        let failed = FailedUpgrade {
            record: &record,
            service: cx.method.service(),
            to: &self.settings.to,
            cause,
        };
        if matches!(record.phase, Phase::Armed | Phase::Restoring) {
            let journal = cx.host.journal(rollback::SERVICE).await;
            return Ok(failed.still_restoring(journal));
        }
        match cx.wait_until_healthy(&expect_version(&record.from)).await {
            Ok(()) => Ok(failed.back_on_old_version()),
            Err(Abort::Failed(problem)) => Ok(failed.not_healthy(problem)),
            Err(other) => Err(other),
        }
    }
}

/// Fails unless a Node's version is that of a service which runs now, and reaches the cluster.
///
/// A host that has rolled back while it was cut off has not told its Node.
async fn check_still_runs(cx: &mut NodeContext<'_>, version: &str) -> Option<Check> {
    if cx.is_healthy_now().await {
        return None;
    }
    Some(Check::failed(
        Code::NODE_UNHEALTHY,
        format!(
            "the Node last reported {version}, but the node is not healthy, so that may be stale"
        ),
        "repair the node or its connection to the cluster, and run the job again",
    ))
}

/// Has the host roll back now. A host that has lost power may be back at another address.
async fn roll_back(cx: &mut NodeContext<'_>) -> Result<Option<Record>, Abort> {
    let rollback = rollback_of(cx);
    match rollback.run_now(&mut cx.host).await {
        Err(failure) if may_be_booting(&failure) => {
            cx.log_in_again().await?;
            Ok(rollback.run_now(&mut cx.host).await?)
        }
        result => Ok(result?),
    }
}

fn rollback_of(cx: &NodeContext<'_>) -> Rollback {
    Rollback {
        id: format!("{}-upgrade", cx.claim.run_id()),
        service: cx.method.service(),
        marker: cx.facts.history.marker.clone(),
        timer: cx.maintenance.verification_limit().duration() + TIMER_MARGIN,
        discard: methods::upgrade_method(cx.method).discard(),
    }
}

/// Returns the version that the Node reported when this attempt began.
fn old_version(cx: &NodeContext<'_>) -> String {
    let method = methods::upgrade_method(cx.method);
    method.version(&cx.health.kubelet_version).to_owned()
}

fn node<'a>(
    cx: &'a mut NodeContext<'_>,
    settings: &'a UpgradeSettings,
    from: &'a str,
) -> UpgradeNode<'a> {
    UpgradeNode {
        site: cx.site,
        claim: cx.claim,
        host: &mut cx.host,
        name: cx.name,
        facts: &cx.facts,
        survey: &cx.survey,
        settings,
        from,
        to: &settings.to,
    }
}

fn expect_version(version: &str) -> Expectation {
    Expectation {
        version: Some(version.to_owned()),
        boot: None,
    }
}

/// Puts a refusal first if `to` is the older version, unless the method has refused that version.
fn refuse_downgrade(checks: &mut Vec<Check>, from: &str, to: &str) {
    let mut failures = checks.iter().filter_map(Check::failure);
    let is_refused = failures.any(|failure| failure.code == Code::UPGRADE_SKEW);
    if is_refused || version::numbers(to) >= version::numbers(from) {
        return;
    }

    let refusal = Check::failed(
        Code::UPGRADE_SKEW,
        format!("the node runs {from}, and Muster does not downgrade it to {to}"),
        "pass a newer version, or leave this node out of the selection",
    );
    checks.retain(|check| check.code != Code::UPGRADE_SKEW);
    checks.insert(0, refusal);
}
