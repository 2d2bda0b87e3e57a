//! The site role: claims tasks and runs them on hosts.

mod access;
mod claim;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_bus::SealingKey;
use muster_messages::call::{Heartbeat, LEASE, Report, Standing};
use muster_messages::failure::{Code, Failure};
use muster_messages::task::{Role, Task, Work};
use muster_messages::value::SiteName;

pub use access::{Access, Account};
pub(crate) use claim::{Claim, Stop};

use crate::Shared;
use crate::join::{self, KeadmCache, KeadmSource};
use crate::pull::{self, Disposal, Handler, Slot};

/// The site role's configuration.
pub struct SiteConfig {
    /// The sites that it serves.
    pub sites: Vec<SiteName>,
    /// How it reaches their hosts.
    pub access: Access,
    /// Opens the credentials that jobs carry for these sites.
    pub sealing_key: SealingKey,
    /// Where keadm comes from, unless a job names a mirror.
    pub keadm_from: KeadmSource,
    /// A folder for downloads.
    pub cache: PathBuf,
    /// How many hosts of each site it works on at once.
    pub capacity: usize,
}

pub(crate) struct SiteRole {
    shared: Arc<Shared>,
    pub(crate) access: Access,
    pub(crate) sealing_key: SealingKey,
    pub(crate) keadm: KeadmCache,
}

pub(crate) fn start(shared: &Arc<Shared>, config: SiteConfig) -> Vec<Heartbeat> {
    let SiteConfig { sites, access, sealing_key, keadm_from, cache, capacity } = config;
    let role =
        Arc::new(SiteRole { shared: shared.clone(), access, sealing_key, keadm: KeadmCache::new(keadm_from, cache) });
    let serve = |site| {
        let heartbeat =
            Heartbeat { sealing_key: Some(role.sealing_key.public()), ..shared.heartbeat(Role::Site(site)) };
        pull::start(shared, heartbeat.queue.clone(), capacity, role.clone());
        heartbeat
    };
    sites.into_iter().map(serve).collect()
}

impl Handler for SiteRole {
    async fn handle(&self, task: Task, slot: Slot) -> Disposal {
        if task.expires <= Timestamp::now() {
            tracing::warn!("refused a task that expired at {}", task.expires);
            return Disposal::Finished;
        }
        let stopping = &self.shared.stopping;
        let claim = match stopping.run_until_cancelled(Claim::take(&self.shared, task, slot)).await {
            Some(Ok(claim)) => claim,
            Some(Err(Standing::Deferred)) | None => return Disposal::GiveBack(Duration::from_secs(1)),
            Some(Err(_)) => return Disposal::Finished,
        };
        let ending = tokio::select! {
            result = self.run(&claim) => result.err(),
            () = claim.keep() => None,
            () = stopping.cancelled() => Some(Stop::Report(Box::new(Report::Release("stopped".to_owned())))),
        };
        if let Some(Stop::Report(report)) = ending {
            // A report that never arrives costs one more attempt, when the lease runs out.
            let _ = tokio::time::timeout(LEASE.duration(), claim.report(*report)).await;
        }
        Disposal::Finished
    }
}

impl SiteRole {
    async fn run(&self, claim: &Claim) -> Result<(), Stop> {
        match &claim.task.work {
            Work::Join(order) => join::run(self, claim, order).await,
            _ => {
                let message = format!("the agent {} does not know this kind of task", self.shared.name);
                Err(Failure::new(Code::TASK_UNSUPPORTED, message, "upgrade that agent").into())
            }
        }
    }
}
