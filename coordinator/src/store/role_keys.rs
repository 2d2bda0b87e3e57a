//! The public key of each role's latest agent, so that secrets can be encrypted to a role while
//! it is offline.

use std::collections::BTreeMap;

use muster_messages::api::sites::Dated;
use muster_messages::api::{Page, RoleKey};
use muster_messages::value::SiteName;

use super::kv::Kv;
use crate::error::Error;

/// A handle on the stored keys of roles.
#[derive(Clone)]
pub(crate) struct RoleKeys {
    kv: Kv,
}

impl RoleKeys {
    pub(crate) fn new(kv: Kv) -> Self {
        Self { kv }
    }

    /// Stores a role's key, unless it is stored already.
    pub(crate) async fn set(&self, latest: &RoleKey) -> Result<(), Error> {
        // A role is displayed as `site NAME` or `cluster NAME`.
        let key = format!("role.{}", latest.role).replace(' ', ".");
        let change = |known: Option<&RoleKey>| (known != Some(latest)).then(|| latest.clone());
        self.kv.modify(&key, change).await?;
        Ok(())
    }

    /// Returns the keys of the sites that `is_wanted` accepts, each with the time of its write.
    pub(crate) async fn of_sites(
        &self,
        is_wanted: impl Fn(&SiteName) -> bool,
    ) -> Result<BTreeMap<SiteName, Dated<String>>, Error> {
        let mut keys = BTreeMap::new();
        for entry in self.kv.entries("role.site.*").await? {
            let name = entry.key.trim_start_matches("role.site.").parse();
            let Some(site) = name.ok().filter(&is_wanted) else {
                continue;
            };
            let stored = match self.kv.get::<RoleKey>(&entry.key).await {
                Err(Error::Damaged(_)) => continue,
                stored => stored?.value,
            };
            keys.extend(stored.map(|stored| (site, Dated::new(stored.key, entry.written))));
        }
        Ok(keys)
    }

    /// Returns up to `limit` keys, starting at the revision `from`.
    pub(crate) async fn page(&self, from: u64, limit: usize) -> Result<Page<RoleKey>, Error> {
        self.kv.page("role.*.*", from, limit).await
    }
}
