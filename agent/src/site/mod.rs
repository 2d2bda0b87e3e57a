//! The site role: claims tasks and runs them on hosts.

mod access;

use std::sync::Arc;
use std::time::Duration;

use muster_messages::call::{Heartbeat, Report};
use muster_messages::job::Host;
use muster_messages::task::{Role, Task, Work};
use muster_messages::value::SiteName;
use muster_ssh::Login;
use secrecy::ExposeSecret;

pub use access::{Access, Account};

use crate::claim::{self, Claim, Procedures, Stop};
use crate::host::{Remote, parse_key, ssh_failure};
use crate::join;
use crate::pull::{self, Disposal, Handler, Slot};
use crate::{Shared, leave, logs, probe};

/// The site role's configuration.
pub struct SiteConfig {
    /// The sites that it serves.
    pub sites: Vec<SiteName>,
    /// How it reaches their hosts.
    pub access: Access,

    /// How many hosts of each site it works on at once.
    pub capacity: usize,
}

pub(crate) struct SiteRole {
    pub(crate) shared: Arc<Shared>,
    access: Arc<Access>,
}

pub(crate) fn start(shared: &Arc<Shared>, config: SiteConfig) -> Vec<Heartbeat> {
    let SiteConfig {
        sites,
        access,
        capacity,
    } = config;
    let role = Arc::new(SiteRole {
        shared: shared.clone(),
        access: Arc::new(access),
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
        let Work::Probe { address } = task.work else {
            return claim::attend(&self.shared, self, task, slot).await;
        };
        // A probe mostly waits, and takes no working slot.
        drop(slot);
        let probe = probe::run(
            &self.shared.bus,
            &task,
            address.0,
            self.access.setup.allowed.as_deref(),
        );
        let ended = self
            .shared
            .draining
            .run_until_cancelled(Box::pin(probe))
            .await;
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
            Work::Scan { host, replace } => Box::pin(self.scan(claim, host, *replace)).await,
            _ => Err(claim::unsupported().into()),
        }
    }
}

impl SiteRole {
    /// On another thread, since ssh_config may run commands.
    async fn login(&self, claim: &Claim, host: &Host) -> Result<Login, Stop> {
        let (access, shared, host) = (self.access.clone(), self.shared.clone(), host.clone());
        let (record, pinned, sealed) = (
            claim.record.clone(),
            claim.pinned.clone(),
            claim.task.sealed_credential.clone(),
        );
        let login = tokio::task::spawn_blocking(move || {
            let sealed = sealed
                .as_deref()
                .map(|sealed| (sealed, &shared.sealing_key));
            access.login(&host, record.as_ref(), pinned.as_ref(), sealed)
        });
        Ok(login
            .await
            .map_err(|_| Report::Release("stopped".to_owned()))??)
    }

    async fn scan(&self, claim: &Claim, host: &Host, replace: bool) -> Result<(), Stop> {
        let shown = self
            .login(claim, host)
            .await?
            .scan(replace && host.host_key.is_none())
            .await
            .map_err(ssh_failure)?;
        Err(Report::Scanned(parse_key(&shown)?).into())
    }

    pub(crate) async fn connect(
        &self,
        claim: &Claim,
        host: &Host,
        accept_new_key: bool,
    ) -> Result<Remote, Stop> {
        let mut login = self.login(claim, host).await?;
        if accept_new_key {
            login.accept_new_host_key();
        }
        if let Some(password) = login.password() {
            claim.redactor.hide(password.expose_secret());
        }
        claim
            .in_time(async { Ok(Box::pin(Remote::connect(login)).await?) })
            .await
    }
}
