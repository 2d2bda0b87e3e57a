//! Turns the arguments of `ssh` and `proxy` into the node or the host that they mean.

use std::net::IpAddr;
use std::num::NonZeroU16;

use muster_client::SessionDestination;
use muster_messages::job::{Host, NodeTarget};
use muster_messages::value::{CredentialName, HostKey, NodeName, SiteName, UserName};

use crate::display;
use crate::error::{Error, Result};
use crate::flags::{GlobalFlags, InventoryFlags};

/// How many sites an error lists.
const SITES_SHOWN: usize = 5;

/// The arguments that say which host is meant.
#[derive(clap::Args)]
#[group(skip)]
pub(super) struct DestinationFlags {
    /// Node's name or a host's address, with USER@ and :PORT if needed
    #[arg(value_name = "NODE")]
    destination: String,
    /// Site that the host is in. A node needs none [default: the cluster's name]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
}

/// What other flags say about the login.
#[derive(Default)]
pub(super) struct Overrides {
    pub(super) port: Option<NonZeroU16>,
    pub(super) user: Option<UserName>,
    pub(super) credential: Option<CredentialName>,
    pub(super) host_key: Option<HostKey>,
}

impl DestinationFlags {
    /// Returns the destination. If an inventory is given, it must list the host.
    pub(super) fn read(
        &self,
        overrides: Overrides,
        inventory: &InventoryFlags,
        global: &GlobalFlags,
    ) -> Result<SessionDestination> {
        let mut typed = parse(&self.destination)?;
        typed.host_key = overrides.host_key;
        let reach = &mut typed.settings.reach;
        reach.site.clone_from(&self.site);
        reach.port = reach.port.or(overrides.port);
        reach.user = reach.user.take().or(overrides.user);
        reach.credential = overrides.credential;

        let mut destination = if inventory.files.is_given() {
            from_inventory(&typed, inventory.hosts(&[], self.site.as_ref())?)?
        } else {
            from_argument(typed)
        };
        destination.cluster = global.cluster.name();
        destination.managed = global.cluster.managed();
        Ok(destination)
    }
}

fn parse(text: &str) -> Result<Host> {
    let parsed = text.parse::<Host>();
    parsed.map_err(|error| Error::bad_input(error.to_string()))
}

/// Returns the destination for an argument that may be a node's name, an address, or both.
fn from_argument(typed: Host) -> SessionDestination {
    let mut destination = SessionDestination::default();
    if let Some(name) = typed.name.clone() {
        let mut node = node_like(name, &typed);
        node.address = Some(typed.address.clone());
        destination.node = Some(node);
        destination.host = Some(typed);
        return destination;
    }

    // A Node may be named after its address, but within a site that is just an address.
    let is_ip = typed.address.parse::<IpAddr>().is_ok();
    if !is_ip || typed.settings.reach.site.is_none() {
        let name = typed.address.to_lowercase().parse().ok();
        destination.node = name.map(|name| node_like(name, &typed));
    }
    if is_ip || destination.node.is_none() {
        destination.host = Some(typed);
    }
    destination
}

/// Returns the destination for the one host of an inventory that has the typed name or address.
fn from_inventory(typed: &Host, mut hosts: Vec<Host>) -> Result<SessionDestination> {
    let word = typed.name.as_deref().unwrap_or(&typed.address);
    let is_word = |text: &str| text.eq_ignore_ascii_case(word);
    hosts.retain(|host| host.name.as_deref().is_some_and(is_word) || is_word(&host.address));

    let mut host = match <[Host; 1]>::try_from(hosts) {
        Ok([host]) => host,
        Err(hosts) => return Err(not_one_host(word, &hosts)),
    };
    let given = typed.settings.reach.clone();
    let reach = &mut host.settings.reach;
    reach.site = reach.site.take().or(given.site);
    reach.user = given.user.or(reach.user.take());
    reach.port = given.port.or(reach.port);
    reach.credential = given.credential.or(reach.credential.take());
    host.host_key = typed.host_key.clone().or(host.host_key);

    // A host record knows better than the inventory, so the node gets only what was typed.
    let mut destination = SessionDestination::default();
    destination.node = host.name.clone().map(|name| node_like(name, typed));
    if let (Some(node), Some(_)) = (&mut destination.node, &typed.name) {
        node.address = Some(typed.address.clone());
        host.address = typed.address.clone();
    }
    destination.host = Some(host);
    Ok(destination)
}

/// Returns the node of this name, with the login of `typed`.
fn node_like(name: NodeName, typed: &Host) -> NodeTarget {
    let mut node = NodeTarget::from(name);
    node.reach = typed.settings.reach.clone();
    node.host_key.clone_from(&typed.host_key);
    node
}

fn not_one_host(word: &str, matches: &[Host]) -> Error {
    if matches.is_empty() {
        return Error::bad_input(format!(
            "the inventory has no host {word}; `muster inventory` lists its hosts"
        ));
    }
    let sites = matches.iter().flat_map(|host| &host.settings.reach.site);
    Error::bad_input(format!(
        "the inventory has {} hosts at {word}; use the name of one, or choose its site with \
         --site: {}",
        matches.len(),
        display::first_few(sites, SITES_SHOWN)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str, site: &str) -> Host {
        let mut host = parse(text).unwrap();
        host.settings.reach.site = site.parse().ok();
        host
    }

    /// Returns the node's name and the host, with `-` for one that is missing.
    fn summary(destination: SessionDestination) -> String {
        let node = destination.node.map(|node| node.name.to_string());
        let host = destination.host.map(|host| host.destination());
        [node, host]
            .map(|part| part.unwrap_or("-".into()))
            .join(" ")
    }

    #[test]
    fn an_argument_is_a_node_unless_it_can_only_be_an_address() {
        for (text, site, expected) in [
            ("Till-1", "", "till-1 -"),
            ("pi@till-1:2222", "shop", "till-1 -"),
            ("10.0.0.5", "", "10.0.0.5 10.0.0.5"),
            ("10.0.0.5", "shop", "- 10.0.0.5"),
            ("fd00::5", "", "- fd00::5"),
            ("back_office", "shop", "- back_office"),
            ("till-1=pi@10.0.0.9", "", "till-1 pi@10.0.0.9"),
        ] {
            assert_eq!(summary(from_argument(host(text, site))), expected, "{text}");
        }
    }

    #[test]
    fn an_inventory_gives_one_host_by_name_or_address() {
        let find = |text| {
            let hosts = vec![
                host("till-1=pi@10.0.0.5:2222", "east"),
                host("till-2=10.0.0.5", "west"),
                host("10.0.0.6", "west"),
            ];
            from_inventory(&host(text, ""), hosts).map(summary)
        };

        assert_eq!(find("root@till-1").unwrap(), "till-1 root@10.0.0.5:2222");
        assert_eq!(find("10.0.0.6").unwrap(), "- 10.0.0.6");
        assert!(
            find("10.0.0.5")
                .unwrap_err()
                .message()
                .ends_with("east, west")
        );
        assert!(
            find("till-3")
                .unwrap_err()
                .message()
                .contains("no host till-3")
        );
    }
}
