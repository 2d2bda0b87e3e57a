//! The SSH host keys that are pinned to addresses, and the requests that list and delete them.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::document::{Field, Read};
use crate::host::Route;
use crate::job::Host;
use crate::job::target::SSH_PORT;
use crate::value::{Address, HostKey, NodeName, SiteName, checked_text};
use crate::wire;

const ID_CHARS: usize = 32;

checked_text!(
    /// Identifies a pin within its site. It is a hash of the address and the port.
    PinId, "a pin's ID", check_id
);

fn check_id(text: &str) -> Result<String, &'static str> {
    if text.len() == ID_CHARS && text.chars().all(|c| c.is_ascii_hexdigit()) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err("use the 32 hexadecimal digits that `muster pins` shows")
    }
}

impl PinId {
    /// Returns the ID that a pin for this host's address and port has.
    pub fn of(host: &Host) -> Self {
        Self::at(&host.address, host.settings.reach.port)
    }

    /// Returns the ID that a pin for this route's address and port has.
    pub fn of_route(route: &Route) -> Self {
        Self::at(&route.address, route.port)
    }

    fn at(address: &Address, port: Option<NonZeroU16>) -> Self {
        let address = address.to_lowercase();
        let port = port.map_or(SSH_PORT, u16::from);
        let hash = wire::sha256_hex(format!("{address} {port}").as_bytes());
        Self(hash[..ID_CHARS].into())
    }
}

/// The SSH host key that jobs require at one address and port of a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pin {
    /// The site.
    pub site: SiteName,
    /// The pin's ID within the site.
    pub id: PinId,
    /// The key.
    pub host_key: HostKey,
    /// The host that it was pinned for. The first release did not store that.
    #[serde(flatten)]
    pub host: Option<PinnedHost>,
}

impl Pin {
    /// Returns a pin with these parts.
    pub fn new(site: SiteName, id: PinId, host_key: HostKey, host: Option<PinnedHost>) -> Self {
        Self {
            site,
            id,
            host_key,
            host,
        }
    }
}

/// The host that a key was pinned for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PinnedHost {
    /// Its address.
    pub address: Address,
    /// Its SSH port, if one was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<NonZeroU16>,
    /// Its Node's name, if one was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<NodeName>,
}

impl PinnedHost {
    /// Returns the ID of its pin.
    pub fn id(&self) -> PinId {
        PinId::at(&self.address, self.port)
    }
}

impl From<&Host> for PinnedHost {
    fn from(host: &Host) -> Self {
        Self {
            address: host.address.clone(),
            port: host.settings.reach.port,
            name: host.name.clone(),
        }
    }
}

/// A request to delete a pin.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UnpinRequest {
    /// The pin's site.
    pub site: SiteName,
    /// The pin's ID.
    pub id: PinId,
}

impl UnpinRequest {
    /// Returns a request to delete this pin.
    pub fn new(pin: &Pin) -> Self {
        Self {
            site: pin.site.clone(),
            id: pin.id.clone(),
        }
    }
}

impl Read for UnpinRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let site = fields.required("site");
            let id = fields.required("id");
            Some(Self {
                site: site?,
                id: id?,
            })
        })
    }
}
