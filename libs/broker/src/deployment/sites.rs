//! The sites that a deployment has enrolled, and how a coordinator gets to know them.
//!
//! The deployment may have no route to NATS, and the service may not run yet. So the list is also
//! kept in a file beside the coordinator's credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use muster_bus::{Bus, Endpoint};
use muster_messages::api::sites::{Dated, EnrolledSites, SiteEnrollment};
use muster_messages::permission::Party;
use muster_messages::value::SiteName;

use super::Deployment;
use super::authority::Authority;
use crate::error::Result;

const REGISTRAR_CREDS_FILE: &str = "authority/register.creds";

impl Deployment {
    /// Returns every site that has ever had a credential.
    pub fn sites(&self) -> EnrolledSites {
        self.authority.enrolled_sites(Timestamp::now())
    }

    /// Returns the path of the file that has [`Deployment::sites`].
    pub fn sites_file(&self) -> PathBuf {
        self.path(&sites_file_name())
    }

    /// Records the hosts, time zones and windows of some sites. A part that is left out is kept.
    pub fn describe_sites(&mut self, sites: Vec<SiteEnrollment>) -> Result<()> {
        for mut site in sites {
            if let Some(earlier) = self.authority.sites.remove(&site.site) {
                site.hosts = site.hosts.or(earlier.hosts);
                site.time_zone = site.time_zone.or(earlier.time_zone);
                site.window = site.window.or(earlier.window);
            }
            self.authority.sites.insert(site.site.clone(), site);
        }
        self.save()
    }

    /// Connects with short-lived credentials that may only send `register`, `sites` and `agents`.
    ///
    /// Only the addresses of `server` are used. The default is the deployment's own URL.
    pub async fn connect_to_register(&self, server: Option<Endpoint>) -> Result<Bus> {
        let credentials = self.authority.accounts.registrar_credentials();
        self.write(REGISTRAR_CREDS_FILE, &credentials)?;
        self.connect(server, REGISTRAR_CREDS_FILE, "muster enroll")
            .await
    }

    pub(super) fn write_sites_file(&self) -> Result<()> {
        let json = serde_json::to_string_pretty(&self.sites()).expect("it is plain data");
        self.write(&sites_file_name(), &json)
    }
}

fn sites_file_name() -> String {
    format!("coordinator/{}", EnrolledSites::FILE_NAME)
}

impl Authority {
    fn enrolled_sites(&self, now: Timestamp) -> EnrolledSites {
        let mut sites = Vec::new();
        for (name, expiries) in self.expiries_by_site() {
            let described = self.sites.get(name).cloned();
            let mut site = described.unwrap_or_else(|| SiteEnrollment::new(name.clone()));

            let latest = expiries.into_iter().rev();
            let latest = latest.take(SiteEnrollment::MOST_CREDENTIALS);
            site.credentials = Some(Dated::new(latest.collect(), now));
            sites.push(site);
        }
        EnrolledSites::new(sites)
    }

    /// Returns when each site's credentials expire. A site whose credentials are all revoked has
    /// an empty set.
    fn expiries_by_site(&self) -> BTreeMap<&SiteName, BTreeSet<Timestamp>> {
        let mut sites = BTreeMap::<_, BTreeSet<_>>::new();
        for issued in &self.issued {
            for party in &issued.parties {
                let Party::Site(name) = party else {
                    continue;
                };
                let expiries = sites.entry(name).or_default();
                if !issued.revoked {
                    expiries.insert(issued.expires);
                }
            }
        }
        sites
    }
}
