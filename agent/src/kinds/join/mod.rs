//! Joins one host. Each step checks before it acts, so any attempt may follow any other.

mod boot;
mod describe;
mod execute;
mod images;
mod inspect;
pub(crate) mod keadm;
pub(crate) mod kubeadm;
mod plan;
mod preflight;
mod prepare;
mod runtime;
mod verify;

use muster_messages::call::Intent;
use muster_messages::job::Method;
use muster_messages::task::JoinOrder;

pub(crate) use boot::FirstBoot;

use crate::host::Remote;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// One attempt at one host.
struct Join<'a> {
    site: &'a Site,
    claim: &'a Claim,
    order: &'a JoinOrder,
    host: Remote,
    /// Known once the host has been inspected.
    method: Option<Method>,
    /// The API server's version, likewise.
    kubernetes: String,
    /// Whether what the host lacks is yet to be installed.
    will_install: bool,
}

pub(crate) async fn run(site: &Site, claim: &Claim, order: &JoinOrder) -> Result<Outcome, Abort> {
    let host = site
        .connect(claim, &order.host, order.settings.accept_new_host_keys)
        .await?;
    let mut join = Join {
        site,
        claim,
        order,
        host,
        method: None,
        kubernetes: String::new(),
        will_install: order.settings.install,
    };
    let result = match tokio::time::timeout(claim.time_left(), join.steps()).await {
        Ok(result) => result,
        Err(_) => Err(join.timed_out().await),
    };
    join.host.close().await;
    result
}

impl Join<'_> {
    async fn steps(&mut self) -> Result<Outcome, Abort> {
        let mut plan = self.inspect().await?;
        if self.claim.task.dry_run {
            return Ok(Outcome::Planned(self.describe(&plan).await?));
        }
        if self.will_install && plan.intent != Intent::Keep {
            self.prepare(&plan).await?;
            self.will_install = false;
            plan = self.inspect().await?;
        }
        self.reserve(&plan).await?;
        if plan.intent != Intent::Keep {
            self.install_keadm(&plan).await?;
            self.import_images(&plan).await?;
            self.execute(&plan).await?;
        }
        self.verify().await
    }
}
