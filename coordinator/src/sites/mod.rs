//! The stored list of sites, and what keeps it up to date.
//!
//! A site gets its record from an enrollment, a heartbeat or a job. Whether it is online is never
//! stored: each coordinator hears every heartbeat.

mod census;
mod tracker;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use muster_messages::api::sites::{EnrolledSites, SiteState};
use muster_messages::api::{AgentInfo, ApiError};
use muster_messages::task::Role;
use muster_messages::value::SiteName;

pub(crate) use self::census::CensusTaker;
pub(crate) use self::tracker::Tracker;
use crate::agents::Presence;
use crate::decide::site::{SiteRecord, SiteView};
use crate::error::{Error, invalid};
use crate::store::{JobView, SiteRecords};

/// The sites' records, together with their agents' heartbeats.
#[derive(Clone)]
pub(crate) struct Sites {
    pub(crate) records: SiteRecords,
    pub(crate) presence: Presence,
}

impl Sites {
    /// Returns every site by name, as the store was last read. That was at most seconds ago.
    pub(crate) fn all(&self) -> Vec<SiteView> {
        self.all_and([])
    }

    /// Does the same as [`Self::all`], and includes `others` even if they have no record.
    pub(crate) fn all_and<'a>(
        &self,
        others: impl IntoIterator<Item = &'a SiteName>,
    ) -> Vec<SiteView> {
        let mut heard = self.presence.site_agents();
        let mut records = BTreeMap::clone(&self.records.last_read());
        for site in others.into_iter().cloned().chain(heard.keys().cloned()) {
            let entry = records.entry(site);
            entry.or_insert_with_key(|site| Arc::new(SiteRecord::new(site.clone())));
        }

        let view = |(site, record)| SiteView {
            record,
            heard: heard.remove(&site).unwrap_or_default(),
        };
        records.into_iter().map(view).collect()
    }

    /// Lists the agents of all lanes by role and name, with a row for each site that is offline.
    ///
    /// The offline agents of a retired site are left out.
    pub(crate) fn agents(&self) -> Vec<AgentInfo> {
        let mut rows = HashMap::<_, Vec<_>>::new();
        for agent in self.presence.list() {
            let role = agent.status.role.clone();
            rows.entry(role).or_default().push(agent);
        }

        let now = Timestamp::now();
        for site in self.all() {
            let role = Role::Site(site.record.site.clone());
            let rows = rows.entry(role).or_default();
            if site.state() == SiteState::Retired {
                rows.retain(|row| row.status.online);
                continue;
            }

            rows.extend(site.unheard_agents());
            rows.retain(|row| !site.is_obsolete(row, now));
            if rows.iter().all(|row| row.status.embedded) {
                rows.extend(site.offline_agent());
            }
        }

        let mut agents: Vec<_> = rows.into_values().flatten().collect();
        agents.sort_by_cached_key(|agent| (agent.status.role.clone(), agent.status.agent.clone()));
        agents
    }

    /// Stores the sites that a deployment has enrolled, and returns those that are retired.
    pub(crate) async fn register(&self, list: &EnrolledSites) -> Result<Vec<SiteName>, ApiError> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for enrollment in &list.sites {
            by_name
                .entry(&enrollment.site)
                .or_default()
                .push(enrollment);
        }
        let mut names: Vec<_> = by_name.keys().copied().cloned().collect();
        self.check_room_for(&names).await?;

        let enroll = |record: &mut SiteRecord| {
            for enrollment in &by_name[&record.site] {
                record.enroll(enrollment);
            }
        };
        self.records.update(names.clone(), enroll).await?;

        let records = self.records.last_read();
        names.retain(|name| records.get(name).is_some_and(|site| site.is_retired()));
        Ok(names)
    }

    /// Fails if storing these sites would exceed the limit.
    pub(crate) async fn check_room_for(&self, sites: &[SiteName]) -> Result<(), ApiError> {
        let known = self.records.read().await?;
        let new = sites.iter().filter(|site| !known.contains_key(site));
        if known.len() + new.count() > SiteRecords::MAX_SITES {
            let limit = SiteRecords::MAX_SITES;
            let fix = format!("a service stores at most {limit} sites; set up a second service");
            return Err(invalid("sites", fix));
        }
        Ok(())
    }

    /// Stores the sites that a job uses. A dry run uses none.
    pub(crate) async fn note_job(&self, view: &JobView) -> Result<(), Error> {
        let job = view.record();
        if job.is_dry_run() {
            return Ok(());
        }
        let clusters = job.job.spec().clusters();
        let default_sites: Vec<_> = clusters.iter().map(SiteName::from).collect();

        // Every target has a site, even if its job names none and needs none.
        let mut needs_agent = HashMap::<_, bool>::new();
        for (index, target) in view.targets.iter().enumerate() {
            let runs_at_site = matches!(job.required_role(index, &target.site), Role::Site(_));
            if runs_at_site || !default_sites.contains(&target.site) {
                let entry = needs_agent.entry(&target.site).or_default();
                *entry |= runs_at_site && job.lane.is_shared();
            }
        }

        let names = needs_agent.keys().copied().cloned().collect();
        let note = |record: &mut SiteRecord| record.needs_agent |= needs_agent[&record.site];
        self.records.update(names, note).await?;
        Ok(())
    }
}
