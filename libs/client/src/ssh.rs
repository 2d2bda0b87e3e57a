//! Finds the hosts that a job logs in to, and encrypts SSH credentials to their sites.

use std::collections::{BTreeMap, BTreeSet};

use muster_messages::api::{Page, PinsRequest, RequestKind, RoleKey};
use muster_messages::fleet::{FleetNode, FleetRequest};
use muster_messages::host::{HostRecord, Route};
use muster_messages::job::{Host, Job};
use muster_messages::sealed::SealedCredential;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{HostKey, NodeName, SiteName};

use crate::agents::Agents;
use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::Result;
use crate::request::Request;

/// A target that a job logs in to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SshTarget {
    /// The target's position in the job.
    pub index: usize,
    /// The site whose agents reach the host.
    pub site: SiteName,
    /// The host, unless only its Node knows the address.
    pub host: Option<Host>,
    /// Whether the cluster has answered that no node in the user's scope has the target's name.
    pub is_unknown_node: bool,
}

impl SshTarget {
    /// Whether the target names one of its agent's own credentials, and so needs no other.
    fn names_credential(&self) -> bool {
        let access = self.host.as_ref().map(|host| &host.settings.reach);
        access.is_some_and(|access| access.credential.is_some())
    }
}

impl Client {
    /// Returns the targets that a job logs in to, in order, completed from their host records.
    pub async fn ssh_targets(&self, job: &Job) -> Result<Decoded<Vec<SshTarget>>> {
        let indexes = login_indexes(job);
        if indexes.is_empty() {
            return Ok(Decoded::default());
        }

        let mut known = Decoded::default();
        if job.spec().policy().targets_nodes {
            let targets = job.targets().into_iter();
            let names: Vec<_> = targets.filter_map(|target| target.node).collect();
            let records = self.hosts_named(&names).await?;
            known = records.map(|records| KnownNodes::of_records(job, records));

            if names
                .iter()
                .any(|name| !known.value.sites.contains_key(name))
            {
                // The job may work without these, so a service that can't list them is no error.
                let request = FleetRequest::new(job.cluster(), job.common().managed.clone());
                if let Ok(fleet) = self.fleet(&request, &QueueScope::shared()).await {
                    known.value.add(fleet);
                }
            }
        }
        Ok(known.map(|known| resolve_targets(job, indexes, &known)))
    }

    /// Returns the hosts of a job's `targets`, each with the host key that its agent will require.
    ///
    /// That is the job's own key, or else the host record's, or else the one that a `HostKeys` job
    /// has pinned. A host with none of these is checked against known_hosts.
    pub async fn hosts_with_pinned_keys(
        &self,
        job: &Job,
        targets: Vec<SshTarget>,
    ) -> Result<Vec<Host>> {
        let mut hosts = Vec::new();
        for SshTarget { site, host, .. } in targets {
            if let Some(mut host) = host {
                host.settings.reach.site = Some(site);
                hosts.push(host);
            }
        }

        let names: Vec<_> = hosts.iter().filter_map(|host| host.name.clone()).collect();
        let records = self.hosts_named(&names).await?.value;
        let recorded_keys: BTreeMap<_, _> = records
            .iter()
            .filter(|record| is_in_cluster(record, job))
            .filter_map(|record| Some((&record.machine.name, record.pinned_key()?)))
            .collect();

        for chunk in hosts.chunks_mut(PinsRequest::MOST_HOSTS) {
            let request = Request::new(RequestKind::Pins, &PinsRequest::new(chunk.to_vec()));
            let pins: Page<Option<HostKey>> = self.call(request).await?;

            for (host, pinned) in chunk.iter_mut().zip(pins.items) {
                let recorded = host.name.as_ref().and_then(|name| recorded_keys.get(name));
                let recorded = recorded.map(|&key| key.clone());
                host.host_key = host.host_key.take().or(recorded).or(pinned);
            }
        }
        Ok(hosts)
    }
}

impl Agents {
    /// Adds `credential` to a job, encrypted to each site of `targets` that needs it.
    ///
    /// `last_known_keys` comes from [`Client::keys`], and serves the sites that have no agent here.
    pub fn seal_credential(
        &self,
        job: &mut Job,
        credential: &SealedCredential,
        targets: &[SshTarget],
        last_known_keys: &[RoleKey],
    ) -> Result<()> {
        // A node that a user with a scope can't find is in another site than the one guessed here.
        let is_hidden = |target: &SshTarget| target.host.is_none() && self.user_scope.is_limited();
        let sites: BTreeSet<&SiteName> = targets
            .iter()
            .filter(|target| !target.names_credential() && !is_hidden(target))
            .map(|target| &target.site)
            .collect();

        for site in sites {
            let key = self.current_or_last_key(&Role::Site(site.clone()), last_known_keys)?;
            let sealed = muster_bus::seal(key, credential)?;
            let credentials = &mut job.common_mut().sealed_credentials;
            credentials.insert(site.clone(), sealed);
        }
        Ok(())
    }
}

/// Returns the positions of the targets that the job logs in to.
fn login_indexes(job: &Job) -> Vec<usize> {
    let mut job = job.clone();
    match job.spec_mut().ssh_mut() {
        Some(ssh) => ssh.host_keys.iter().map(|(index, _)| *index).collect(),
        None => Vec::new(),
    }
}

/// The site of each node of a job's cluster, and the route to it if it has an address.
#[derive(Default)]
struct KnownNodes {
    sites: BTreeMap<NodeName, SiteName>,
    routes: BTreeMap<NodeName, Route>,
    /// The names of all nodes, if the cluster has listed them.
    all_names: Option<BTreeSet<NodeName>>,
}

impl KnownNodes {
    fn of_records(job: &Job, records: Vec<HostRecord>) -> Self {
        let mut known = Self::default();
        for record in records.into_iter().filter(|it| is_in_cluster(it, job)) {
            let name = record.machine.name;
            known.sites.insert(name.clone(), record.route.site.clone());
            known.routes.insert(name, record.route);
        }
        known
    }

    /// Adds the nodes that have a site but no host record, such as those from user-data.
    fn add(&mut self, fleet: Decoded<Vec<FleetNode>>) {
        if fleet.skipped == 0 {
            self.all_names = Some(fleet.value.iter().map(|node| node.name.clone()).collect());
        }

        for node in fleet.value.into_iter().filter(|node| node.host.is_none()) {
            let Some(site) = node.site() else {
                continue;
            };
            if let Some(route) = node.node.and_then(|object| object.route_in(&site)) {
                self.routes.insert(node.name.clone(), route);
            }
            self.sites.insert(node.name, site);
        }
    }

    fn is_unknown(&self, name: &NodeName) -> bool {
        let all_names = self.all_names.as_ref();
        all_names.is_some_and(|names| !names.contains(name))
    }
}

/// Returns the targets at `indexes`. `known` supplies what the job leaves open.
fn resolve_targets(job: &Job, indexes: Vec<usize>, known: &KnownNodes) -> Vec<SshTarget> {
    let targets = job.targets_with(&known.sites);

    let mut resolved = Vec::new();
    for index in indexes {
        let target = &targets[index];
        let name = target.node.as_ref();
        let route = name.and_then(|name| known.routes.get(name));
        resolved.push(SshTarget {
            index,
            site: target.site.clone(),
            host: job.spec().host(index, route),
            is_unknown_node: name.is_some_and(|name| known.is_unknown(name)),
        });
    }
    resolved
}

fn is_in_cluster(record: &HostRecord, job: &Job) -> bool {
    let common = job.common();
    match &common.cluster_uid {
        Some(uid) => record.cluster_uid == *uid,
        None => record.cluster == job.cluster() && record.managed == common.managed,
    }
}
