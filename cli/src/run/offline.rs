//! Finds out which of the agents that a job needs are offline.

use std::collections::BTreeSet;

use muster_client::Client;
use muster_messages::api::{JobDetail, JobInfo};
use muster_messages::job::{Completion, Job};
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::SiteName;

use crate::display::OfflineRoles;

/// The roles that each task of a job needs online.
pub(super) struct NeededRoles {
    scope: QueueScope,
    /// The job's roles, as if all of them were offline.
    roles: OfflineRoles,
}

impl NeededRoles {
    /// Works out the roles from the job's kind, since a status does not have the job itself.
    ///
    /// There are none if the kind is unknown, or if its tasks differ in what they need.
    pub(super) fn of(job: &JobDetail) -> Self {
        let info = &job.summary;
        let sites = job.tasks.iter().map(|task| task.site.clone());

        Self {
            scope: info.lane.clone().unwrap_or_else(QueueScope::shared),
            roles: roles_of_kind(info, sites.collect()).unwrap_or_default(),
        }
    }

    /// Returns those that have no agent online, or none if the agents can't all be listed.
    pub(super) async fn offline(&self, client: &Client) -> OfflineRoles {
        let listed = client.agents_of(&self.scope).await;
        let Ok(agents) = listed.and_then(|agents| agents.complete()) else {
            return OfflineRoles::default();
        };

        let mut offline = self.roles.clone();
        offline
            .cluster
            .take_if(|cluster| agents.is_online(&Role::Cluster(cluster.clone())));
        offline
            .sites
            .retain(|site| !agents.is_online(&Role::Site(site.clone())));
        offline
    }
}

fn roles_of_kind(job: &JobInfo, sites: BTreeSet<SiteName>) -> Option<OfflineRoles> {
    let example = Job::example(&job.kind)?;
    let policy = example.spec().policy();
    let placement = example.spec().placement(0)?;
    if policy.placement_varies {
        return None;
    }

    let mut roles = OfflineRoles::default();
    if placement.cluster.is_some() {
        roles.cluster = Some(job.cluster.clone());
    }
    if placement.runs_at_site && policy.completion != Completion::Observed {
        roles.sites = sites;
    }
    Some(roles)
}
