//! Joins one host. Each step checks before it acts, so any attempt may follow any other.

mod execute;
mod inspect;
mod keadm;
mod kubeadm;
mod plan;
mod preflight;
mod verify;

use muster_messages::call::{Intent, Report};
use muster_messages::job::Method;
use muster_messages::task::JoinOrder;
use secrecy::ExposeSecret;

pub(crate) use keadm::KeadmCache;
pub use keadm::KeadmSource;

use crate::host::Remote;
use crate::site::{Claim, SiteRole, Stop};

/// One attempt at one host.
struct Join<'a> {
    site: &'a SiteRole,
    claim: &'a Claim,
    order: &'a JoinOrder,
    host: Remote,
    /// Known once the host has been inspected.
    method: Option<Method>,
}

pub(crate) async fn run(site: &SiteRole, claim: &Claim, order: &JoinOrder) -> Result<(), Stop> {
    let sealed = order.sealed_credential.as_deref().map(|sealed| (sealed, &site.sealing_key));
    let mut login = site.access.login(&order.target.host, claim.record.as_ref(), sealed)?;
    if order.settings.accept_new_host_keys {
        login.accept_new_host_key();
    }
    if let Some(password) = login.password() {
        claim.redactor.hide(password.expose_secret());
    }
    let connected = tokio::time::timeout(claim.time_left(), Remote::connect(login)).await;
    let host = connected.map_err(|_| Report::TimedOut { evidence: Vec::new() })??;

    let mut join = Join { site, claim, order, host, method: None };
    let result = match tokio::time::timeout(claim.time_left(), join.steps()).await {
        Ok(result) => result,
        Err(_) => Err(join.timed_out().await),
    };
    join.host.close().await;
    result
}

impl Join<'_> {
    async fn steps(&mut self) -> Result<(), Stop> {
        let plan = self.inspect().await?;
        self.reserve(&plan).await?;
        if plan.intent != Intent::Keep {
            self.install_keadm(&plan).await?;
            self.execute(&plan).await?;
        }
        self.verify().await
    }
}
