//! The site role's context: SSH access to the hosts of its sites.

mod access;
mod remote_access;

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Host, SecretSettings};
use muster_messages::relay::{SessionGrant, Start};
use muster_messages::site_stats::StatsTarget;
use muster_messages::task::Role;
use muster_messages::value::SiteName;
use secrecy::ExposeSecret;
use tokio::sync::Notify;

use self::access::TaskAccess;
pub use self::access::{Access, Account};
pub use self::remote_access::RemoteAccess;
use crate::artifacts::ArtifactStore;
use crate::host::{HostLogin, Remote};
use crate::runtime::{Abort, AgentContext, Claim, run_blocking};

/// The site role's configuration.
pub struct SiteConfig {
    /// The sites that the agent serves.
    pub sites: Vec<SiteName>,
    /// How it logs in to their hosts.
    pub access: Access,
    /// How many hosts of each site it works on at once.
    pub capacity: usize,
}

/// What a procedure needs to work on a site's hosts.
pub(crate) struct Site {
    pub(crate) agent: Arc<AgentContext>,
    pub(crate) artifacts: Arc<ArtifactStore>,
    access: Arc<Access>,
    denied: BTreeSet<RemoteAccess>,
    /// Notified when a task of each site ends.
    task_ends: HashMap<Role, Notify>,
}

impl Site {
    pub(crate) fn new(
        agent: &Arc<AgentContext>,
        artifacts: &Arc<ArtifactStore>,
        sites: &[SiteName],
        access: Access,
        denied: BTreeSet<RemoteAccess>,
    ) -> Self {
        let roles = sites.iter().cloned().map(Role::Site);
        Self {
            agent: agent.clone(),
            artifacts: artifacts.clone(),
            access: Arc::new(access),
            denied,
            task_ends: roles.map(|role| (role, Notify::new())).collect(),
        }
    }

    /// Notes that a task of `role` has ended.
    pub(crate) fn note_task_end(&self, role: &Role) {
        if let Some(ends) = self.task_ends.get(role) {
            ends.notify_one();
        }
    }

    /// Waits until a task of `site` has ended, since the last such wait.
    pub(crate) async fn task_ended(&self, site: &SiteName) {
        match self.task_ends.get(&Role::Site(site.clone())) {
            Some(ends) => ends.notified().await,
            None => std::future::pending().await,
        }
    }

    /// Fails if the agent was told to refuse this way of reaching a host.
    pub(crate) fn check_allowed(&self, access: RemoteAccess) -> Result<(), Failure> {
        if self.denied.contains(&access) {
            return Err(access.refusal(&self.agent.name));
        }
        Ok(())
    }

    /// Decrypts the settings that a job has encrypted to this site.
    pub(crate) fn open_settings(&self, sealed: &str) -> Result<SecretSettings, Failure> {
        self.agent.sealing_key.open(sealed).map_err(|error| {
            Failure::new(
                Code::SITE_CREDENTIAL,
                format!("the job's secret settings can't be decrypted: {error}"),
                "give every agent of the site the same site.key, and submit the job again",
            )
        })
    }

    /// Returns whether `address` is in the ranges that the agent may connect to.
    pub(crate) fn may_connect_to(&self, address: IpAddr) -> bool {
        match &self.access.setup.allowed {
            Some(ranges) => ranges.iter().any(|range| range.contains(&address)),
            None => true,
        }
    }

    /// Logs in to a host, and keeps its password out of the claim's reports.
    pub(crate) async fn connect(
        &self,
        claim: &Claim,
        host: &Host,
        accept_new_key: bool,
    ) -> Result<Remote, Abort> {
        let mut login = self.login(claim, host).await?;
        if accept_new_key {
            login.ssh.accept_new_host_key();
        }
        if let Some(password) = login.ssh.password() {
            claim.redactor.hide(password.expose_secret());
        }

        let connecting = async { Ok(Box::pin(Remote::connect(login)).await?) };
        claim.with_deadline(connecting).await
    }

    /// Works out the user, the credential and the expected key for a host, without connecting.
    pub(crate) async fn login(&self, claim: &Claim, host: &Host) -> Result<HostLogin, Abort> {
        let access = self.access.clone();
        let agent = self.agent.clone();
        let host = host.clone();
        let record = claim.record.clone();
        let pinned = claim.pinned.clone();
        let is_pin_dropped = claim.is_pin_dropped;
        let sealed = claim.task.sealed_credential.clone();
        let site = match &claim.task.queue.role {
            Role::Site(site) => Some(site.clone()),
            _ => None,
        };

        // ssh_config may run commands, which block.
        let resolving = run_blocking(move || {
            let task = TaskAccess {
                site: site.as_ref(),
                record: record.as_ref(),
                pinned: pinned.as_ref(),
                is_pin_dropped,
                sealed: sealed.as_deref().map(|text| (text, &agent.sealing_key)),
            };
            access.login(&host, &task)
        });
        Ok(resolving.await?)
    }

    /// Works out the login for the host of a session, with what the user adds in `start`.
    pub(crate) async fn session_login(
        &self,
        grant: &SessionGrant,
        start: &Start,
    ) -> Result<HostLogin, Failure> {
        let access = self.access.clone();
        let agent = self.agent.clone();
        let site = grant.session.site.clone();
        let sealed = start.sealed_credential.clone();
        let mut target = grant.target.clone();
        target.host.host_key = target.host.host_key.or_else(|| start.host_key.clone());

        let resolving = run_blocking(move || {
            let session = TaskAccess {
                site: Some(&site),
                record: target.record.as_ref(),
                pinned: target.pinned.as_ref(),
                is_pin_dropped: target.is_pin_dropped,
                sealed: sealed.as_deref().map(|text| (text, &agent.sealing_key)),
            };
            access.login(&target.host, &session)
        });
        let mut login = resolving.await?;
        if start.accept_new_host_key {
            login.ssh.accept_new_host_key();
        }
        Ok(login)
    }

    /// Works out the login for a host of `site` that is to be measured, outside any task.
    pub(crate) async fn stats_login(
        &self,
        site: &SiteName,
        target: &StatsTarget,
    ) -> Result<HostLogin, Failure> {
        let access = self.access.clone();
        let site = site.clone();
        let target = target.clone();
        run_blocking(move || access.stats_login(&site, &target)).await
    }
}
