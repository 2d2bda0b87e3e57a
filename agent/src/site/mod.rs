//! The site role: claims tasks and runs them on hosts.

mod access;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_messages::call::Heartbeat;
use muster_messages::job::Host;
use muster_messages::task::{Role, Task, Work};
use muster_messages::value::SiteName;
use secrecy::ExposeSecret;

pub use access::{Access, Account};

use crate::claim::{self, Claim, Procedures, Stop};
use crate::host::Remote;
use crate::join::{self, ImageFolder, KeadmCache, KeadmSource};
use crate::pull::{self, Disposal, Handler, Slot};
use crate::{Shared, leave, logs, probe};

/// The site role's configuration.
pub struct SiteConfig {
    /// The sites that it serves.
    pub sites: Vec<SiteName>,
    /// How it reaches their hosts.
    pub access: Access,
    /// Where keadm comes from, unless a job names a mirror.
    pub keadm_from: KeadmSource,
    /// A folder of image archives for hosts to import.
    pub images_from: Option<PathBuf>,
    /// A folder for downloads.
    pub cache: PathBuf,
    /// How many hosts of each site it works on at once.
    pub capacity: usize,
}

pub(crate) struct SiteRole {
    shared: Arc<Shared>,
    access: Access,
    pub(crate) keadm: KeadmCache,
    pub(crate) images: Option<ImageFolder>,
}

pub(crate) fn start(shared: &Arc<Shared>, config: SiteConfig) -> Vec<Heartbeat> {
    let SiteConfig { sites, access, keadm_from, images_from, cache, capacity } = config;
    let role = Arc::new(SiteRole {
        shared: shared.clone(),
        access,
        keadm: KeadmCache::new(keadm_from, cache),
        images: images_from.map(ImageFolder::new),
    });
    let serve = |site| {
        let heartbeat = shared.heartbeat(Role::Site(site));
        pull::start(shared, heartbeat.queue.clone(), capacity, role.clone());
        heartbeat
    };
    sites.into_iter().map(serve).collect()
}

impl Handler for SiteRole {
    async fn handle(&self, task: Task, slot: Slot) -> Disposal {
        let Work::Probe { address } = task.work else { return claim::attend(&self.shared, self, task, slot).await };
        // A probe mostly waits, and takes no working slot.
        drop(slot);
        let probe = probe::run(&self.shared.bus, &task, address.0, self.access.setup.allowed.as_deref());
        let ended = self.shared.draining.run_until_cancelled(Box::pin(probe)).await;
        ended.map_or(Disposal::GiveBack(Duration::ZERO), |()| Disposal::Finished)
    }
}

impl Procedures for SiteRole {
    async fn run(&self, claim: &Claim) -> Result<(), Stop> {
        // Boxed, since an unoptimised build copies a future on the stack at each level that wraps it.
        match &claim.task.work {
            Work::Join(order) => Box::pin(join::run(self, claim, order)).await,
            Work::Leave(order) => Box::pin(leave::run(Some(self), claim, order)).await,
            Work::Logs(order) => Box::pin(logs::over_ssh(self, claim, order)).await,
            _ => Err(claim::unsupported().into()),
        }
    }
}

impl SiteRole {
    pub(crate) async fn connect(&self, claim: &Claim, host: &Host, accept_new_key: bool) -> Result<Remote, Stop> {
        let sealed = claim.task.sealed_credential.as_deref().map(|sealed| (sealed, &self.shared.sealing_key));
        let mut login = self.access.login(host, claim.record.as_ref(), sealed)?;
        if accept_new_key {
            login.accept_new_host_key();
        }
        if let Some(password) = login.password() {
            claim.redactor.hide(password.expose_secret());
        }
        claim.in_time(async { Ok(Box::pin(Remote::connect(login)).await?) }).await
    }
}
