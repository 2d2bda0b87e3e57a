//! Requests about sites.

use muster_messages::api::sites::{EnrolledSites, SiteChange, SiteEnrollment, SiteStatus};
use muster_messages::api::{ListRequest, Page, RequestKind};
use muster_messages::task::QueueScope;
use muster_messages::value::SiteName;
use muster_messages::wire;

use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::Result;
use crate::request::Request;

/// A `register` request takes no further site once it has this many bytes.
const REGISTER_BYTES: usize = 128 * 1024;

impl Client {
    /// Lists the sites by name. Their nodes are counted through the cluster agents of `scope`.
    pub async fn sites(&self, scope: &QueueScope) -> Result<Decoded<Vec<SiteStatus>>> {
        let page = |from| Request::new(RequestKind::Sites, &ListRequest { from });
        self.all_pages(|from| page(from).scope(scope).slow()).await
    }

    /// Changes any number of sites, and returns those that were not already as requested.
    pub async fn change_sites(
        &self,
        change: &SiteChange,
        scope: &QueueScope,
    ) -> Result<Vec<SiteName>> {
        let mut part = change.clone();
        let mut changed = Vec::new();
        for sites in change.sites.chunks(SiteChange::MOST_SITES) {
            part.sites = sites.to_vec();
            let request = Request::new(RequestKind::Site, &part).scope(scope).slow();
            changed.extend(self.call::<Page<SiteName>>(request).await?.items);
        }
        Ok(changed)
    }

    /// Stores the sites that a deployment has enrolled, and returns those that are retired.
    pub async fn register_sites(&self, enrolled: &EnrolledSites) -> Result<Vec<SiteName>> {
        let mut retired = Vec::new();
        for sites in batches(&enrolled.sites) {
            let request = Request::new(RequestKind::Register, &EnrolledSites::new(sites)).slow();
            retired.extend(self.call::<Page<SiteName>>(request).await?.items);
        }
        Ok(retired)
    }
}

/// Splits a list into parts that each fit one message.
fn batches(sites: &[SiteEnrollment]) -> Vec<Vec<SiteEnrollment>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for site in sites {
        if bytes >= REGISTER_BYTES {
            batches.push(std::mem::take(&mut batch));
            bytes = 0;
        }
        bytes += wire::json(site).len();
        batch.push(site.clone());
    }
    batches.push(batch);
    batches
}
