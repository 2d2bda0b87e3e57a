//! Records the site, labels and taints that a `Join`, a `Render` or a `Monitor` gives a node.

use muster_messages::call::Intent;
use muster_messages::host::{Machine, NodeState};
use muster_messages::job::{Monitor, Render, Target};
use muster_messages::query::NodeQuery;
use muster_messages::value::{NodeName, SiteName};

use crate::decide::{JobRecord, assignment};
use crate::error::Error;
use crate::fleet::Fleet;

/// The assignment of one task's node.
pub(super) struct Assigner<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) job: &'a JobRecord,
    pub(super) target: &'a Target,
    pub(super) index: usize,
}

impl Assigner<'_> {
    /// Records what a join gives the host whose name it has reserved.
    pub(super) async fn joining(&self, machine: &Machine, intent: Intent) -> Result<(), Error> {
        let Some(host) = self.job.job.host(self.index) else {
            return Ok(());
        };
        let site = &self.target.site;
        let through_api = host.settings.labels_through_api(machine.method);

        let assignments = &self.fleet.assignments;
        assignments
            .modify(self.job, &machine.name, |current| {
                assignment::after_join(current, site, &host.settings, &through_api, intent)
            })
            .await
    }

    /// Records what user-data gives a machine, if the job names its site.
    ///
    /// An existing node keeps its assignment, since the user-data may never be used.
    pub(super) async fn rendered(&self, render: &Render) -> Result<(), Error> {
        let Some(machine) = render.machines.get(self.index) else {
            return Ok(());
        };
        let Some(site) = &machine.site else {
            return Ok(());
        };
        let JobRecord { lane, job, .. } = self.job;
        let node = self.fleet.node(lane, job.common(), &machine.name).await;
        if node.is_some() || self.recorded_site(&machine.name).await?.is_some() {
            return Ok(());
        }

        let assigned = assignment::of_new_node(site, &render.settings.host_settings(machine));
        let assignments = &self.fleet.assignments;
        assignments
            .modify(self.job, &machine.name, |_| Some(assigned.clone()))
            .await
    }

    /// Puts the Ready Node of a monitored machine in its site.
    pub(super) async fn monitored(&self, monitor: &Monitor, node: &NodeState) -> Result<(), Error> {
        let (Some(machine), Ok(name)) = (monitor.machines.get(self.index), node.name.parse())
        else {
            return Ok(());
        };
        let given_site = machine.site.as_ref().or(monitor.site.as_ref());
        let site = match (self.recorded_site(&name).await?, given_site) {
            (Some(recorded), _) => recorded,
            (None, Some(given)) => given.clone(),
            (None, None) => self.known_or_default_site(&name).await?,
        };

        let assignments = &self.fleet.assignments;
        assignments
            .modify(self.job, &name, |current| {
                Some(assignment::with_labels(current, &site, &machine.labels))
            })
            .await?;
        self.set_site_label(name, &node.uid, site).await;
        Ok(())
    }

    async fn recorded_site(&self, name: &NodeName) -> Result<Option<SiteName>, Error> {
        let Some(cluster_uid) = &self.job.cluster_uid else {
            return Ok(None);
        };
        let record = self.fleet.hosts.get(cluster_uid, name).await?;
        Ok(record.map(|record| record.route.site))
    }

    async fn known_or_default_site(&self, name: &NodeName) -> Result<SiteName, Error> {
        let JobRecord { lane, job, .. } = self.job;
        let uid = self.job.cluster_uid.as_deref().unwrap_or_default();

        let names = vec![name.clone()];
        let mut sites = self.fleet.sites(lane, job.common(), uid, names).await?;
        Ok(sites.remove(name).unwrap_or(self.target.site.clone()))
    }

    /// Labels a Node if the cluster agent may. A monitor needs no right to change Nodes, and the
    /// assignment alone is enough for Muster.
    async fn set_site_label(&self, node: NodeName, uid: &str, site: SiteName) {
        let name = node.to_string();
        let query = NodeQuery::SetSiteLabel {
            node,
            uid: uid.to_owned(),
            site,
        };
        let JobRecord { lane, job, .. } = self.job;
        if let Err(failure) = self.fleet.ask::<()>(lane, job.common(), query).await {
            tracing::info!("the Node {name} gets no site label: {}", failure.message);
        }
    }
}
