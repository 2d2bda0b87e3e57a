//! The flags that name a deployment, and whom a credential is for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use muster_messages::permission::Party;
use muster_messages::value::{ClusterName, CredentialName, SiteName};

use crate::error::{Error, Result};

/// The flag that names the deployment's directory.
#[derive(clap::Args)]
pub(super) struct DeploymentFlag {
    /// Deployment directory, which holds the service's keys and credentials
    #[arg(
        long,
        env = "MUSTER_DEPLOYMENT",
        value_name = "DIR",
        default_value = "deployment"
    )]
    pub(super) deployment: PathBuf,
}

/// The flags that say whom a credential is for. With `--cluster` alone, that cluster's agents.
#[derive(clap::Args)]
pub(super) struct PartyFlags {
    /// For the agent of this site (repeatable). Add --cluster for an agent with both roles
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<SiteName>,
    /// For all node agents of the cluster in --cluster
    #[arg(long)]
    nodes: bool,
    /// For the coordinator
    #[arg(long, conflicts_with_all = ["sites", "nodes", "operator", "subscriber"])]
    coordinator: bool,
    /// For a person or program with this name, whose requests are recorded under it
    #[arg(long, value_name = "NAME", conflicts_with_all = ["nodes", "subscriber"])]
    operator: Option<CredentialName>,
    /// For a program with this name, which may only read, and is not verified
    #[arg(long, value_name = "NAME", conflicts_with_all = ["sites", "nodes"])]
    subscriber: Option<CredentialName>,
}

impl PartyFlags {
    pub(super) fn sites(&self) -> &[SiteName] {
        &self.sites
    }

    pub(super) fn operator(&self) -> Option<&CredentialName> {
        self.operator.as_ref()
    }

    /// Returns the parties, sorted. `cluster` is the value of `--cluster`.
    pub(super) fn to_parties(&self, cluster: Option<ClusterName>) -> Result<Vec<Party>> {
        let mut parties: BTreeSet<_> = self.sites.iter().cloned().map(Party::Site).collect();

        if self.operator.is_some() && !self.sites.is_empty() {
            return Err(Error::bad_input(
                "--site is for a site's agent; remove it, or limit a person to some sites with \
                 `muster enroll --sites`",
            ));
        }
        if let Some(party) = self.party_for_all_clusters() {
            if cluster.is_some() {
                let fix = match party {
                    Party::Operator(_) => ", or limit them with `muster enroll --clusters`",
                    _ => "",
                };
                return Err(Error::bad_input(format!(
                    "{party} credentials are valid for all clusters; remove --cluster{fix}"
                )));
            }
            parties.insert(party);
        } else if self.nodes {
            parties.insert(Party::Nodes(cluster.unwrap_or_default()));
        } else if let Some(cluster) = cluster {
            parties.insert(Party::Cluster(cluster));
        }

        if parties.is_empty() {
            return Err(Error::bad_input(
                "say whom the credentials are for: pass --cluster, --site, --nodes, \
                 --coordinator, --operator or --subscriber",
            ));
        }
        Ok(parties.into_iter().collect())
    }

    fn party_for_all_clusters(&self) -> Option<Party> {
        if self.coordinator {
            Some(Party::Coordinator)
        } else if let Some(name) = &self.operator {
            Some(Party::Operator(name.clone()))
        } else {
            self.subscriber.clone().map(Party::Subscriber)
        }
    }
}
