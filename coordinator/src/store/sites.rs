//! The sites' records.

use std::sync::Arc;

use futures::{StreamExt, stream};
use muster_messages::value::SiteName;
use parking_lot::Mutex;

use super::MAX_IN_FLIGHT;
use super::kv::{Kv, NEVER_WRITTEN, Stored};
use super::mirror::Mirror;
use crate::decide::site::{SiteRecord, StoredSites};
use crate::error::Error;

/// All sites' records at one moment. It is cheap to clone.
pub(crate) type SitesByName = Arc<StoredSites>;

/// A handle on the stored sites. Clones share one copy of them.
#[derive(Clone)]
pub(crate) struct SiteRecords {
    kv: Kv,
    mirror: Mirror<SiteRecord>,
    /// The result of the last read, for those who can't wait for the store.
    latest: Arc<Mutex<Stored<SitesByName>>>,
}

impl SiteRecords {
    /// The most sites that are stored.
    pub(crate) const MAX_SITES: usize = 20_000;

    pub(crate) fn new(kv: Kv) -> Self {
        let empty = Stored {
            value: SitesByName::default(),
            revision: NEVER_WRITTEN,
        };
        Self {
            mirror: Mirror::new(kv.clone(), "site.*"),
            kv,
            latest: Arc::new(Mutex::new(empty)),
        }
    }

    /// Returns the current records. While none has changed, it returns the same [`Arc`].
    pub(crate) async fn read(&self) -> Result<SitesByName, Error> {
        let snapshot = self.mirror.read().await?;
        let mut latest = self.latest.lock();
        if latest.revision != snapshot.revision() {
            let by_name = |record: &SiteRecord| (record.site.clone(), Arc::new(record.clone()));
            latest.value = Arc::new(snapshot.values().map(by_name).collect());
            latest.revision = snapshot.revision();
        }
        Ok(latest.value.clone())
    }

    /// Returns what [`Self::read`] has last returned.
    pub(crate) fn last_read(&self) -> SitesByName {
        self.latest.lock().value.clone()
    }

    /// Applies `change` to each of `sites`, and returns those that it has changed.
    ///
    /// A site with no record gets one, up to [`Self::MAX_SITES`]. A site that `change` leaves as it is
    /// costs no request. If some writes fail, the others are still done.
    pub(crate) async fn update(
        &self,
        sites: Vec<SiteName>,
        change: impl Fn(&mut SiteRecord) + Sync,
    ) -> Result<Vec<SiteName>, Error> {
        if sites.is_empty() {
            return Ok(sites);
        }
        let known = self.read().await?;

        let mut room = Self::MAX_SITES.saturating_sub(known.len());
        let mut writes = Vec::new();
        for site in sites {
            match known.get(&site) {
                Some(record) if changed(&site, Some(record), &change).is_none() => continue,
                Some(_) => {}
                None if room == 0 => continue,
                None => room -= 1,
            }
            writes.push(self.write(site, &change));
        }
        if writes.is_empty() {
            return Ok(Vec::new());
        }

        let results: Vec<_> = stream::iter(writes).buffered(MAX_IN_FLIGHT).collect().await;
        self.read().await?;
        results.into_iter().collect()
    }

    async fn write(
        &self,
        site: SiteName,
        change: &(impl Fn(&mut SiteRecord) + Sync),
    ) -> Result<SiteName, Error> {
        let key = format!("site.{site}");
        let next = |current: Option<&SiteRecord>| changed(&site, current, change);
        self.kv.modify(&key, next).await?;
        Ok(site)
    }
}

/// Returns what `change` makes of a site's record, unless that is the record as it is.
fn changed(
    site: &SiteName,
    current: Option<&SiteRecord>,
    change: impl Fn(&mut SiteRecord),
) -> Option<SiteRecord> {
    let new = || SiteRecord::new(site.clone());
    let mut next = current.cloned().unwrap_or_else(new);
    change(&mut next);
    (current != Some(&next)).then_some(next)
}
