//! Finds the targets of a job that would wait for an agent that the service does not have.

use std::collections::BTreeSet;

use muster_client::{Agents, SshTarget};
use muster_messages::job::Job;
use muster_messages::value::SiteName;

use crate::display::{self, first_few};
use crate::error::{Error, Result};

/// How many names a message lists before it says "and N more".
const NAMES_SHOWN: usize = 4;

/// Fails for a name that no node has, if no agent would ever report that.
///
/// Such a name falls into the cluster's default site, and most fleets have no agent for that site.
/// With an idempotency key this only warns, since the job may repeat one that removed the node.
pub(super) fn refuse_unknown_nodes(
    job: &Job,
    targets: &[SshTarget],
    agents: &Agents,
) -> Result<()> {
    let default_site = SiteName::from(&job.cluster());
    if agents.sites().contains(&default_site) {
        return Ok(());
    }

    let job_targets = job.targets();
    let names: Vec<_> = targets
        .iter()
        .filter(|it| it.is_unknown_node && it.host.is_none() && it.site == default_site)
        .map(|target| &job_targets[target.index].title)
        .collect();
    if names.is_empty() {
        return Ok(());
    }

    let message = format!(
        "the cluster has no node named {}; `muster nodes` lists them",
        first_few(names, NAMES_SHOWN)
    );
    if job.common().idempotency_key.is_some() {
        display::note(&format!("warning: {message}"));
        return Ok(());
    }
    Err(Error::no_match(message))
}

/// Warns of sites that have no agent at all. A site that is only offline is nothing unusual.
pub(super) fn warn_of_unknown_sites(targets: &[SshTarget], agents: &Agents) {
    let known = agents.sites();
    let unknown: BTreeSet<_> = targets
        .iter()
        .map(|target| &target.site)
        .filter(|site| !known.contains(site))
        .collect();

    if !unknown.is_empty() {
        display::note(&format!(
            "warning: no agent of site {} is known, so its hosts will wait; start its agent, \
             or pass --site with one of the service's sites: {}",
            first_few(unknown, NAMES_SHOWN),
            first_few(known, NAMES_SHOWN)
        ));
    }
}
