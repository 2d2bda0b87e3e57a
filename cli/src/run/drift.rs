//! Reads an inventory and a cluster, and compares them.

use std::collections::HashSet;

use muster_messages::fleet::{FleetNode, FleetRequest};
use muster_messages::value::SiteName;

use super::cluster_query::{choose_cluster, with_cluster_agent};
use crate::drift::{Comparison, Inventory, Pairing, Plan, Scope};
use crate::error::Result;
use crate::flags::{DriftFlags, GlobalFlags};
use crate::input::inventory::print_notes;
use crate::{display, service};

/// An inventory that has been read once, and can be compared with the cluster several times.
pub(crate) struct DriftCheck<'a> {
    inventory: Inventory,
    flags: &'a DriftFlags,
    global: &'a GlobalFlags,
}

/// What the coordinator knows of a cluster at one time.
struct ClusterState {
    fleet: Vec<FleetNode>,
    default_site: SiteName,
    /// `None` in embedded mode, where this machine reaches every site.
    online_sites: Option<HashSet<SiteName>>,
}

impl<'a> DriftCheck<'a> {
    pub(crate) fn new(flags: &'a DriftFlags, global: &'a GlobalFlags) -> Result<Self> {
        Ok(Self {
            inventory: flags.read()?,
            flags,
            global,
        })
    }

    /// Compares what the flags select.
    pub(crate) async fn plan(&self) -> Result<Plan> {
        let mut selectors = self.flags.selectors()?;
        service::announce_mode(self.global)?;

        let user = self.global.nats.limited_user();
        selectors.own_sites = user.and_then(|user| user.scope.sites().cloned());
        if let Some(sites) = &selectors.own_sites {
            display::note(&format!("note: only your sites are compared: {sites}"));
        }

        let state = self.read_cluster().await?;

        let pairing = self.inventory.pair(&state.fleet, &state.default_site);
        let scope = selectors.select(&pairing);
        let scope = scope.map_err(|error| self.flags.explain(error))?;
        print_notes(scope.note.as_slice());
        Ok(self.compare(&state, &pairing, &scope))
    }

    /// Compares only the hosts and nodes that an earlier plan has work for.
    pub(crate) async fn plan_again(&self, earlier: &Plan) -> Result<Plan> {
        let state = self.read_cluster().await?;
        let pairing = self.inventory.pair(&state.fleet, &state.default_site);
        Ok(self.compare(&state, &pairing, &Scope::of(&earlier.work)))
    }

    fn compare(&self, state: &ClusterState, pairing: &Pairing<'_>, scope: &Scope) -> Plan {
        let online = state.online_sites.as_ref();
        let comparison = Comparison {
            pairing,
            scope,
            is_online: &|site| online.is_none_or(|online| online.contains(site)),
            sync_command: &self.flags.sync_command(),
        };
        comparison.plan()
    }

    /// Fails unless everything can be decoded, since a missing item would look like a difference.
    async fn read_cluster(&self) -> Result<ClusterState> {
        let flags = &self.global.cluster;

        with_cluster_agent(self.global, async |client, scope| {
            let mut cluster = flags.name();
            let mut online_sites = None;
            if scope.is_shared() {
                let agents = client.agents_of(scope).await?.complete()?;
                cluster = choose_cluster(cluster, &agents)?;
                online_sites = Some(agents.online_sites().cloned().collect());
            }

            let request = FleetRequest::new(cluster.unwrap_or_default(), flags.managed());
            Ok(ClusterState {
                fleet: client.fleet(&request, scope).await?.complete()?,
                default_site: (&request.cluster).into(),
                online_sites,
            })
        })
        .await
    }
}
