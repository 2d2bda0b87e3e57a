//! The SSH host keys that `muster hostkeys` has pinned, each to a site, an address and a port.

use muster_messages::job::Host;
use muster_messages::value::{HostKey, SiteName};
use muster_messages::wire;

use super::kv::Kv;
use crate::error::Error;

/// A handle on the pinned host keys.
#[derive(Clone)]
pub(crate) struct Pins {
    kv: Kv,
}

/// Returns the store key of a host's pin. It has a hash, since a key can't hold every address.
fn key(site: &SiteName, host: &Host) -> String {
    let (address, port) = host.place();
    let hash = wire::sha256_hex(format!("{address} {port}").as_bytes());
    format!("pin.{site}.{}", &hash[..32])
}

impl Pins {
    pub(crate) fn new(kv: Kv) -> Self {
        Self { kv }
    }

    pub(crate) async fn get(&self, site: &SiteName, host: &Host) -> Result<Option<HostKey>, Error> {
        Ok(self.kv.get(&key(site, host)).await?.value)
    }

    /// Pins `host_key` to a host. Returns `false` if another key is pinned and `replace` is off.
    pub(crate) async fn pin(
        &self,
        site: &SiteName,
        host: &Host,
        host_key: &HostKey,
        replace: bool,
    ) -> Result<bool, Error> {
        let change = |pinned: Option<&HostKey>| match pinned {
            Some(pinned) if pinned == host_key || !replace => None,
            _ => Some(host_key.clone()),
        };
        let stored = self.kv.modify(&key(site, host), change).await?;
        Ok(stored.value.as_ref() == Some(host_key))
    }
}
