//! The gauges of the stored sites.

use std::collections::BTreeMap;

use muster_messages::api::sites::SiteState;
use muster_messages::task::Role;
use muster_metrics::{Page, seconds};

use super::gauges::RoleHealth;
use crate::decide::site::SiteView;

/// Returns the health of each site that has had an agent, and is not retired.
pub(crate) fn roles(sites: &[SiteView]) -> BTreeMap<Role, RoleHealth> {
    let mut roles = BTreeMap::new();
    for site in sites.iter().filter(|site| site.needs_agent()) {
        if let Some(last_heartbeat) = site.last_seen() {
            let health = RoleHealth {
                agents_online: site.online_agents().count(),
                last_heartbeat,
            };
            roles.insert(Role::Site(site.record.site.clone()), health);
        }
    }
    roles
}

/// Writes each site's state, and when its credential expires.
///
/// A site that needs no agent has no series unless it is retired, so it raises no alert.
pub(crate) fn write(page: &mut Page, sites: &[SiteView]) {
    let mut states = Vec::new();
    let mut expiries = Vec::new();
    for site in sites {
        let label = ("site", site.record.site.to_string());
        let current = site.state();

        if site.needs_agent() || current == SiteState::Retired {
            for &state in SiteState::ALL {
                let labels = [label.clone(), ("state", state.to_string())];
                states.push((labels, f64::from(state == current)));
            }
        }
        if site.needs_agent()
            && let Some(expires) = site.credential_expires()
        {
            expiries.push(([label], seconds(expires)));
        }
    }

    page.gauge(
        "muster_site_state",
        "1 for the state that a site is in, and 0 for the others.",
        states,
    );
    page.gauge(
        "muster_site_credential_expiry_timestamp_seconds",
        "Unix time at which the credential of a site's agent expires.",
        expiries,
    );
}
