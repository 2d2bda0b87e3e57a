//! Brings the sites' records up to date with heartbeats, jobs and joins.
//!
//! Every coordinator does this. They hear the same, so the second to write finds nothing to change.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use muster_messages::failure::describe;
use muster_messages::value::JobId;
use tokio::time::Instant;

use super::Sites;
use crate::decide::site::{Census, SiteAgent, SiteRecord};
use crate::error::Error;
use crate::fleet::Fleet;
use crate::store::{JobStore, RoleKeys, SitesByName};

/// The longest time between two passes. An agent that comes or leaves starts one sooner.
const PASS_INTERVAL: Duration = Duration::from_secs(2);
/// The shortest time between two passes, so that a burst of agents shares one.
const PASS_GAP: Duration = Duration::from_millis(200);
/// How often heartbeats are looked at while no agent comes, changes or leaves. That takes a pass over all sites.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(10);

/// The loop that updates the records, with what it has already dealt with.
#[derive(Clone)]
pub(crate) struct Tracker {
    sites: Sites,
    jobs: JobStore,
    fleet: Fleet,
    role_keys: RoleKeys,
    has_adopted: bool,
    noted_jobs: HashSet<JobId>,
    /// The version of the agents whose heartbeats were last stored, and when that was.
    stored_heartbeats: Option<(u64, Instant)>,
    /// The revision of the nodes, and the sites, when enrolled hosts were last compared with them.
    compared: Option<(u64, SitesByName)>,
}

impl Tracker {
    pub(crate) fn new(sites: Sites, jobs: JobStore, fleet: Fleet, role_keys: RoleKeys) -> Self {
        Self {
            sites,
            jobs,
            fleet,
            role_keys,
            has_adopted: false,
            noted_jobs: HashSet::new(),
            stored_heartbeats: None,
            compared: None,
        }
    }

    /// Loads the sites. If the store fails, the coordinator still starts, and [`Self::run`] retries.
    pub(crate) async fn load(&mut self) {
        log_failure(self.adopt_role_keys().await);
    }

    pub(crate) async fn run(mut self) {
        loop {
            let results = [
                self.adopt_role_keys().await,
                self.store_heartbeats_if_due().await,
                self.note_running_jobs().await,
                self.forget_joined_hosts().await,
            ];
            if results.into_iter().any(log_failure) {
                tokio::time::sleep(RETRY_DELAY).await;
            }

            tokio::time::sleep(PASS_GAP).await;
            let change = self.sites.presence.site_agent_came_or_left();
            let _ = tokio::time::timeout(PASS_INTERVAL, change).await;
        }
    }

    /// Reads the records, and once adds the sites of which the first release stored only a key.
    async fn adopt_role_keys(&mut self) -> Result<(), Error> {
        let known = self.sites.records.read().await?;
        if self.has_adopted {
            return Ok(());
        }

        let lacks_agent = |site: &_| known.get(site).is_none_or(|record| record.agent.is_none());
        let keys = self.role_keys.of_sites(lacks_agent).await?;
        let adopt = |record: &mut SiteRecord| {
            let key = &keys[&record.site];
            record.needs_agent = true;
            let agent = || SiteAgent::with_only_key(key.value.clone(), key.at);
            record.agent.get_or_insert_with(agent);
        };
        let names = keys.keys().cloned().collect();
        self.sites.records.update(names, adopt).await?;

        self.has_adopted = true;
        Ok(())
    }

    async fn store_heartbeats_if_due(&mut self) -> Result<(), Error> {
        let version = self.sites.presence.version();
        let is_current =
            |(known, at): (u64, Instant)| known == version && at.elapsed() < HEARTBEAT_INTERVAL;
        if !self.stored_heartbeats.is_some_and(is_current) {
            self.sites.store_heartbeats().await?;
            self.stored_heartbeats = Some((version, Instant::now()));
        }
        Ok(())
    }

    /// Stores the sites of jobs whose submission did not get that far.
    async fn note_running_jobs(&mut self) -> Result<(), Error> {
        let running = self.jobs.running();
        for view in &running {
            if !self.noted_jobs.contains(&view.id) {
                self.sites.note_job(view).await?;
            }
        }
        self.noted_jobs = running.iter().map(|view| view.id.clone()).collect();
        Ok(())
    }

    /// Stops waiting for the enrolled hosts that are now nodes, so that one may leave for good.
    async fn forget_joined_hosts(&mut self) -> Result<(), Error> {
        let records = self.sites.records.last_read();
        let waiting = records
            .values()
            .filter(|site| !site.unjoined.value.is_empty());
        let names: Vec<_> = waiting.map(|record| record.site.clone()).collect();
        if names.is_empty() {
            return Ok(());
        }
        let compared = Some((self.fleet.stored_revision().await?, records));
        if compared == self.compared {
            return Ok(());
        }

        let mut census = Census::default();
        for stored in self.fleet.stored().await? {
            census.add(&stored.node);
        }
        let forget = |record: &mut SiteRecord| {
            let hosts = &mut record.unjoined.value;
            hosts.retain(|host| !census.has(&record.site, host));
        };
        self.sites.records.update(names, forget).await?;

        self.compared = compared;
        Ok(())
    }
}

impl Sites {
    /// Stores each site's last heartbeat, where that is worth a write.
    pub(crate) async fn store_heartbeats(&self) -> Result<(), Error> {
        let heard = self.all().into_iter().filter(|site| !site.heard.is_empty());
        let sites: BTreeMap<_, _> = heard.map(|it| (it.record.site.clone(), it)).collect();

        let note = |record: &mut SiteRecord| {
            let site = &sites[&record.site];
            if let Some(agent) = site.agent() {
                record.note_heartbeat(agent, site.is_online());
            }
            for heard in &site.heard {
                record.note_supervised(&heard.agent, heard.is_online);
            }
        };
        let names = sites.keys().cloned().collect();
        self.records.update(names, note).await?;
        Ok(())
    }
}

/// Returns whether the store has failed, and logs that. An unreadable record is logged elsewhere.
fn log_failure(result: Result<(), Error>) -> bool {
    let Err(Error::Unavailable(error)) = result else {
        return false;
    };
    tracing::warn!("could not update the list of sites: {}", describe(&error));
    true
}
