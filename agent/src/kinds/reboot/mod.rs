//! Reboots the host of one node.

use muster_messages::job::{MaintenanceOrder, RebootSettings};

use crate::node_ops::maintenance::{self, Assessment, Expectation, NodeContext, Operation, Plan};
use crate::node_ops::reboot::{RebootOnce, check_next_boot, required_because};
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// Runs one attempt.
pub(crate) async fn run(
    site: &Site,
    claim: &Claim,
    order: &MaintenanceOrder<RebootSettings>,
) -> Result<Outcome, Abort> {
    let operation = Reboot {
        if_required: order.settings.if_required,
        reboot: RebootOnce {
            // Unlike the run id, this stays the same when a user retries the job.
            id: order.since.as_nanosecond().to_string(),
            timeout: order.settings.reboot_timeout(),
        },
    };
    maintenance::run(site, claim, order, operation).await
}

struct Reboot {
    if_required: bool,
    reboot: RebootOnce,
}

impl Operation for Reboot {
    const COMMAND: &'static str = "reboot";

    async fn assess(&mut self, cx: &mut NodeContext<'_>) -> Result<Assessment, Abort> {
        let plan = if self.reboot.has_happened(&mut cx.host).await? {
            Plan::Resume
        } else if !self.if_required {
            Plan::Start(vec!["reboot the host".to_owned()])
        } else if let Some(reason) = required_because(&mut cx.host).await? {
            Plan::Start(vec![format!("reboot the host, since {reason}")])
        } else {
            Plan::Nothing("no reboot is required".to_owned())
        };

        let checks = match plan {
            Plan::Start(_) => check_next_boot(cx).await?,
            Plan::Nothing(_) | Plan::Resume => Vec::new(),
        };
        Ok(Assessment { checks, plan })
    }

    async fn act(&mut self, cx: &mut NodeContext<'_>) -> Result<Expectation, Abort> {
        Ok(Expectation {
            version: None,
            boot: Some(self.reboot.run(cx).await?),
        })
    }

    async fn confirm(&mut self, _cx: &mut NodeContext<'_>) -> Result<String, Abort> {
        Ok("rebooted; the Node is Ready".to_owned())
    }
}
