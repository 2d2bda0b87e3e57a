//! What `muster enroll` records about sites besides their credentials.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use muster_broker::Deployment;
use muster_messages::api::sites::{Dated, SiteEnrollment};
use muster_messages::job::Host;
use muster_messages::value::SiteName;

use super::register::{note_not_registered, register};
use crate::display;
use crate::error::Result;
use crate::flags::{GlobalFlags, ScheduleFlags};

/// The sites that a command enrolls, each with its hosts in the inventory, if there is one.
pub(super) type HostsBySite = BTreeMap<SiteName, Vec<Host>>;

/// The flags of `enroll` that are about the list of sites.
#[derive(clap::Args)]
pub(super) struct SiteDetailFlags {
    #[command(flatten)]
    pub(super) schedule: ScheduleFlags,
    /// Do not try to tell the service of the enrolled sites
    #[arg(long)]
    offline: bool,
}

impl SiteDetailFlags {
    /// Records the sites that have just been enrolled, and tells the service.
    pub(super) async fn record(
        &self,
        sites: &HostsBySite,
        deployment: &mut Deployment,
        global: &GlobalFlags,
    ) -> Result<()> {
        if sites.is_empty() {
            return Ok(());
        }
        let described = sites.iter().map(|(site, hosts)| self.describe(site, hosts));
        deployment.describe_sites(described.collect())?;

        if self.offline {
            note_not_registered(deployment, "of --offline");
            return Ok(());
        }
        for site in register(deployment, global).await {
            if sites.contains_key(&site) {
                display::note(&format!(
                    "warning: site {site} is retired; to use it again, run `muster sites restore \
                     {site}`"
                ));
            }
        }
        Ok(())
    }

    fn describe(&self, site: &SiteName, hosts: &[Host]) -> SiteEnrollment {
        let now = Timestamp::now();
        let ScheduleFlags { time_zone, window } = self.schedule.clone();

        let mut enrollment = SiteEnrollment::new(site.clone());
        enrollment.time_zone = time_zone.map(|zone| Dated::new(zone, now));
        enrollment.window = window.map(|window| Dated::new(window, now));
        if !hosts.is_empty() {
            enrollment.hosts = Some(Dated::new(expected_hosts(site, hosts), now));
        }
        enrollment
    }
}

/// Returns each host's Node name, or its address if it gets its name only when it joins.
fn expected_hosts(site: &SiteName, hosts: &[Host]) -> Vec<String> {
    let identify = |host: &Host| match &host.name {
        Some(name) => name.to_string(),
        None => host.address.to_string(),
    };
    let all: BTreeSet<_> = hosts.iter().map(identify).collect();

    let most = SiteEnrollment::MOST_HOSTS;
    if all.len() > most {
        display::note(&format!(
            "note: site {site} has more than {most} hosts; `muster sites` counts the others only \
             once they join"
        ));
    }
    all.into_iter().take(most).collect()
}
