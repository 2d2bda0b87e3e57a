//! The SSH host keys that are pinned, each to a site, an address and a port.
//!
//! A pin's store key has a hash, since it can't hold every address. The address is under a second
//! key, because the first release reads a pin as a bare host key.
//!
//! A leave drops its node's pin, so that another machine can take the address. If it has reset the
//! host, it keeps the key under a third key, so that the same machine can join again.

use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::pins::{Pin, PinId, PinnedHost};
use muster_messages::value::{HostKey, NodeName, SiteName};

use super::kv::Kv;
use super::mirror::Mirror;
use crate::error::Error;

/// A handle on the pinned host keys.
#[derive(Clone)]
pub(crate) struct Pins {
    kv: Kv,
    keys: Mirror<HostKey>,
    hosts: Mirror<PinnedHost>,
}

fn key(site: &SiteName, id: &PinId) -> String {
    format!("pin.{site}.{id}")
}

fn address_key(site: &SiteName, id: &PinId) -> String {
    format!("pinned.{site}.{id}")
}

fn dropped_key(site: &SiteName, id: &PinId) -> String {
    format!("unpinned.{site}.{id}")
}

/// The inverse of [`key`].
fn parse_key(key: &str) -> Option<(SiteName, PinId)> {
    let (site, id) = key.strip_prefix("pin.")?.rsplit_once('.')?;
    Some((site.parse().ok()?, id.parse().ok()?))
}

fn id_of(record: &HostRecord) -> PinId {
    PinId::of_route(&record.route)
}

impl Pins {
    pub(crate) fn new(kv: Kv) -> Self {
        Self {
            keys: Mirror::new(kv.clone(), "pin.*.*"),
            hosts: Mirror::new(kv.clone(), "pinned.*.*"),
            kv,
        }
    }

    pub(crate) async fn get(&self, site: &SiteName, host: &Host) -> Result<Option<HostKey>, Error> {
        self.get_by_id(site, &PinId::of(host)).await
    }

    /// Returns the key that is pinned to a host, or else the one that was until a leave reset that
    /// host. The flag is `true` in the second case.
    pub(crate) async fn get_or_dropped(
        &self,
        site: &SiteName,
        host: &Host,
    ) -> Result<(Option<HostKey>, bool), Error> {
        let id = PinId::of(host);
        if let Some(pinned) = self.get_by_id(site, &id).await? {
            return Ok((Some(pinned), false));
        }

        let dropped: Option<HostKey> = self.kv.get(&dropped_key(site, &id)).await?.value;
        let is_dropped = dropped.is_some();
        Ok((dropped, is_dropped))
    }

    /// Keeps the key of a pin that is about to be dropped, for [`Self::get_or_dropped`].
    pub(crate) async fn keep_trusting(&self, site: &SiteName, host: &Host) -> Result<(), Error> {
        if let Some(pinned) = self.get(site, host).await? {
            let key = dropped_key(site, &PinId::of(host));
            self.kv.modify(&key, |_| Some(pinned.clone())).await?;
        }
        Ok(())
    }

    /// Undoes [`Self::keep_trusting`].
    pub(crate) async fn stop_trusting(&self, site: &SiteName, id: &PinId) -> Result<(), Error> {
        self.kv.remove(&dropped_key(site, id)).await
    }

    async fn get_by_id(&self, site: &SiteName, id: &PinId) -> Result<Option<HostKey>, Error> {
        Ok(self.kv.get(&key(site, id)).await?.value)
    }

    /// Returns up to `limit` pins from the position `from`, and the number of all pins.
    pub(crate) async fn list(&self, from: usize, limit: usize) -> Result<(Vec<Pin>, usize), Error> {
        let keys = self.keys.read().await?;
        let hosts = self.hosts.read().await?;

        let pin = |(key, value): (&String, &HostKey)| {
            let (site, id) = parse_key(key)?;
            let host = hosts.get(&address_key(&site, &id)).cloned();
            Some(Pin::new(site, id, value.clone(), host))
        };
        let pins = keys.iter().skip(from).take(limit).filter_map(pin);
        Ok((pins.collect(), keys.len()))
    }

    /// Pins `wanted` to a host. Returns `false` if another key is pinned and `replace` is off.
    pub(crate) async fn pin(
        &self,
        site: &SiteName,
        host: &Host,
        wanted: &HostKey,
        replace: bool,
    ) -> Result<bool, Error> {
        let id = PinId::of(host);
        let change = |pinned: Option<&HostKey>| match pinned {
            Some(pinned) if pinned == wanted || !(replace || pinned.is_same_as(wanted)) => None,
            _ => Some(wanted.clone()),
        };
        let stored = self.kv.modify(&key(site, &id), change).await?;
        if stored.value.as_ref() != Some(wanted) {
            return Ok(false);
        }

        self.stop_trusting(site, &id).await?;
        let host = PinnedHost::from(host);
        let describe = |known: Option<&PinnedHost>| (known != Some(&host)).then(|| host.clone());
        self.kv.modify(&address_key(site, &id), describe).await?;
        Ok(true)
    }

    /// Deletes a pin, and returns it if there was one.
    pub(crate) async fn delete(&self, site: &SiteName, id: &PinId) -> Result<Option<Pin>, Error> {
        let Some(pinned) = self.get_by_id(site, id).await? else {
            return Ok(None);
        };
        let host = self.kv.get(&address_key(site, id)).await?.value;

        self.kv.remove(&address_key(site, id)).await?;
        self.kv.remove(&key(site, id)).await?;
        Ok(Some(Pin::new(site.clone(), id.clone(), pinned, host)))
    }

    /// Pins a record's key to the record's address.
    pub(crate) async fn pin_record(&self, record: &HostRecord) -> Result<(), Error> {
        let mut host = Host::from(&record.route);
        host.name = Some(record.machine.name.clone());
        self.pin(&record.route.site, &host, &record.machine.host_key, true)
            .await?;
        Ok(())
    }

    /// Deletes the pin at a record's address. A pin of another key is for another machine, and stays.
    pub(crate) async fn unpin_record(&self, record: &HostRecord) -> Result<(), Error> {
        if self.agrees_with(record).await? == Some(true) {
            self.delete(&record.route.site, &id_of(record)).await?;
        }
        Ok(())
    }

    /// Deletes the pins of a node that has no record: the one at `host`, and those with its name.
    pub(crate) async fn unpin_unrecorded(
        &self,
        site: &SiteName,
        name: &NodeName,
        host: Option<&Host>,
    ) -> Result<(), Error> {
        let mut ids = Vec::from_iter(host.map(PinId::of));

        let hosts = self.hosts.read().await?;
        let in_site = hosts.range(format!("pinned.{site}."), "");
        let named = in_site.filter(|pinned| pinned.name.as_ref() == Some(name));
        ids.extend(named.map(PinnedHost::id));
        drop(hosts);

        for id in ids {
            self.delete(site, &id).await?;
        }
        Ok(())
    }

    /// Makes the pins agree with a record that is about to change from `old` to `new`.
    ///
    /// A pin moves with its machine. None is created for a machine that had none.
    pub(crate) async fn follow_record(
        &self,
        old: Option<&HostRecord>,
        new: &HostRecord,
    ) -> Result<(), Error> {
        let has_moved = |old: &&HostRecord| {
            old.machine.host_key.is_same_as(&new.machine.host_key)
                && (old.route.site != new.route.site || id_of(old) != id_of(new))
        };

        if let Some(old) = old.filter(has_moved)
            && self.agrees_with(old).await? == Some(true)
        {
            self.pin_record(new).await?;
            self.unpin_record(old).await?;
        } else if self.agrees_with(new).await? == Some(false) {
            self.pin_record(new).await?;
        }
        Ok(())
    }

    /// Returns whether the pin at a record's address has the record's key, if there is a pin.
    async fn agrees_with(&self, record: &HostRecord) -> Result<Option<bool>, Error> {
        let pinned = self.get_by_id(&record.route.site, &id_of(record)).await?;
        Ok(pinned.map(|pinned| pinned.is_same_as(&record.machine.host_key)))
    }
}
