//! The public key of each role's latest agent, so that secrets can be encrypted to a role while
//! it is offline.

use muster_messages::api::{Page, RoleKey};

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

    /// Returns up to `limit` keys, starting at the revision `from`.
    pub(crate) async fn page(&self, from: u64, limit: usize) -> Result<Page<RoleKey>, Error> {
        self.kv.page("role.*.*", from, limit).await
    }
}
