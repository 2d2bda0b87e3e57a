//! Returns the nodes to service that no agent is working on: it lifts their cordons, and frees
//! their permits.
//!
//! The rules are in [`crate::decide::return_to_service`]. Every coordinator does this, from the
//! stored permits alone, so it goes on after any crash and after a job has ended.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use muster_messages::api::JobInfo;
use muster_messages::failure::{Failure, describe};
use muster_messages::query::{NodeQuery, ServiceStatus};
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, NodeName};
use serde::de::DeserializeOwned;

use crate::agents::{ClusterQueries, Presence};
use crate::decide::node_lease::Party;
use crate::decide::permit::{Permit, Permits};
use crate::decide::return_to_service::Absence;
use crate::error::Error;
use crate::store::{JobStore, JobView, MAX_IN_FLIGHT, PermitRecords};

const PASS_INTERVAL: Duration = Duration::from_secs(2);

/// The lane and the name under which a cluster's agent can be queried.
pub(crate) type ClusterAgent = (QueueScope, ClusterName);

/// A handle on the nodes that are out of service.
#[derive(Clone)]
pub(crate) struct Cordons {
    pub(crate) permits: PermitRecords,
    pub(crate) jobs: JobStore,
    pub(crate) presence: Presence,
    pub(crate) queries: ClusterQueries,
}

impl Cordons {
    /// Makes a pass at intervals. It never returns.
    pub(crate) async fn run(self) {
        loop {
            if let Err(error) = self.pass(None).await {
                tracing::debug!("{}", describe(&error));
            }
            tokio::time::sleep(PASS_INTERVAL).await;
        }
    }

    /// Looks at each node once, and returns those that stay cordoned with no agent at work.
    ///
    /// It asks `agent` if that is given, and otherwise any online agent of the node's cluster.
    pub(crate) async fn pass(&self, agent: Option<&ClusterAgent>) -> Result<Vec<NodeName>, Error> {
        let permits = self.permits.all().await?;
        let reviews: Vec<_> = permits.iter().map(|it| self.review(it, agent)).collect();
        let results: Vec<_> = stream::iter(reviews)
            .buffered(MAX_IN_FLIGHT)
            .collect()
            .await;

        let mut cordoned = Vec::new();
        for (permit, result) in permits.iter().zip(results) {
            match result {
                Ok(true) => cordoned.push(permit.node.clone()),
                Ok(false) => {}
                Err(failure) => tracing::debug!(node = %permit.node, "{failure}"),
            }
        }
        Ok(cordoned)
    }

    /// Returns the jobs whose nodes a pass would look at, if their commands have stopped.
    pub(crate) async fn jobs_to_review(&self) -> Result<Vec<JobInfo>, Error> {
        let mut jobs: Vec<JobInfo> = Vec::new();
        for permit in self.permits.all().await? {
            let Some(view) = self.jobs.find_job_of(&permit.lease.holder).await? else {
                continue;
            };
            let absence = self.read_absence(&permit, &view, true).await?;
            let is_due = absence.is_some_and(|it| it.needs_look(&permit, Timestamp::now()));
            if is_due && jobs.iter().all(|job| job.job != view.id) {
                jobs.push(view.summary());
            }
        }
        Ok(jobs)
    }

    /// Does what is due for one permit. Returns whether its node stays cordoned with no agent.
    async fn review(&self, permit: &Permit, agent: Option<&ClusterAgent>) -> Result<bool, Failure> {
        let Some(absence) = self.absence(permit).await? else {
            return Ok(false);
        };
        if !absence.needs_look(permit, Timestamp::now()) {
            return Ok(false);
        }
        let Some(agent) = agent.cloned().or_else(|| self.agent_for(permit)) else {
            return Ok(false);
        };

        // The time is taken first, since it says how much the answer can be trusted.
        let now = Timestamp::now();
        let query = NodeQuery::ServiceStatus {
            cluster_uid: permit.cluster_uid.clone(),
            node: permit.node.clone(),
            job: permit.lease.holder.job.clone(),
        };
        let node: Option<ServiceStatus> = self.ask(&agent, permit, query).await?;
        let verdict = absence.decide(permit, node.as_ref(), now);

        let owner = node.and_then(|node| node.cordon_owner);
        let stays_cordoned = owner.is_some() && !verdict.lifts_cordon;
        if !verdict.lifts_cordon && verdict.state == Some(permit.state) {
            return Ok(stays_cordoned);
        }
        // An agent that takes the node up after this check cordons under another owner, which stays.
        if !self.is_still_unused(permit).await? {
            return Ok(false);
        }

        if verdict.lifts_cordon
            && let Some(owner) = owner
        {
            self.lift(&agent, permit, owner).await?;
        }
        let update = |all: &mut Permits| all.update(permit, verdict.state);
        self.permits.change(&permit.cluster_uid, update).await?;
        Ok(stays_cordoned)
    }

    /// Returns whether no agent has taken the node up, under this permit or one that replaces it.
    async fn is_still_unused(&self, permit: &Permit) -> Result<bool, Error> {
        let current = self.permits.get(&permit.cluster_uid).await?;
        let is_stored = current.0.iter().any(|other| other.lease == permit.lease);
        Ok(is_stored && self.absence(permit).await?.is_some())
    }

    async fn lift(
        &self,
        agent: &ClusterAgent,
        permit: &Permit,
        owner: String,
    ) -> Result<(), Failure> {
        let query = NodeQuery::Uncordon {
            cluster_uid: permit.cluster_uid.clone(),
            node: permit.node.clone(),
            owner,
        };
        self.ask::<()>(agent, permit, query).await?;
        tracing::info!(job = %permit.lease.holder.job, node = %permit.node, "uncordoned a node");
        Ok(())
    }

    async fn absence(&self, permit: &Permit) -> Result<Option<Absence>, Error> {
        let Some(view) = self.jobs.find_job_of(&permit.lease.holder).await? else {
            return Ok(Absence::of(permit, None, false, Timestamp::now()));
        };
        let lane = view.record().lane.clone();
        let is_interrupted = !view.has_ended() && self.presence.has_command_stopped(&lane).await;
        self.read_absence(permit, &view, is_interrupted).await
    }

    async fn read_absence(
        &self,
        permit: &Permit,
        view: &JobView,
        is_interrupted: bool,
    ) -> Result<Option<Absence>, Error> {
        let job = view.record();
        let task = self.jobs.task(view, permit.lease.holder.target).await?;
        let holder = Party {
            job: &job,
            task: &task,
        };
        Ok(Absence::of(
            permit,
            Some(holder),
            is_interrupted,
            Timestamp::now(),
        ))
    }

    /// Returns an online agent of the permit's cluster. It need not be of the job's own lane.
    fn agent_for(&self, permit: &Permit) -> Option<ClusterAgent> {
        self.presence
            .find_cluster_agent(|name, uid| match permit.managed {
                // Heartbeats have only the UID of the management cluster.
                Some(_) => *name == permit.cluster,
                None => uid == permit.cluster_uid,
            })
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        (lane, cluster): &ClusterAgent,
        permit: &Permit,
        query: NodeQuery,
    ) -> Result<T, Failure> {
        let managed = permit.managed.as_ref();
        self.queries.query(lane, cluster, managed, query).await
    }
}
