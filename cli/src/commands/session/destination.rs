//! Turns the arguments of `ssh` and `proxy` into the node or the host that they mean.

use std::net::IpAddr;
use std::num::NonZeroU16;

use muster_client::SessionDestination;
use muster_messages::job::{Host, NodeTarget, SshAccess};
use muster_messages::value::{
    Address, CredentialName, HostKey, Invalid, NodeName, SiteName, UserName,
};

use crate::display;
use crate::error::{Error, Result};
use crate::flags::{GlobalFlags, InventoryFlags};
use crate::input::read_text;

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
        let mut typed = Typed::parse(&self.destination)?;
        typed.host_key = overrides.host_key;
        let reach = &mut typed.reach;
        reach.site.clone_from(&self.site);
        reach.port = one_port(reach.port, overrides.port)?;
        reach.user = reach.user.take().or(overrides.user);
        reach.credential = overrides.credential;

        let mut destination = if inventory.files.is_given() {
            let hosts = inventory.hosts(&[], self.site.as_ref());
            typed.in_inventory(
                hosts.map_err(|error| key_as_inventory(inventory).unwrap_or(error))?,
            )?
        } else {
            typed.by_itself()
        };
        destination.cluster = global.cluster.name();
        destination.managed = global.cluster.managed();
        Ok(destination)
    }
}

/// Returns the error for `-i KEY`, which is how OpenSSH takes a key.
fn key_as_inventory(inventory: &InventoryFlags) -> Option<Error> {
    let mut files = inventory.files.paths().iter().filter(|path| path.is_file());
    let key = files.find(|path| read_text(path).is_ok_and(|it| it.contains("PRIVATE KEY-----")))?;
    let problem = "it is an SSH key, and -i takes an inventory; use `muster ssh --identity`";
    Some(Error::unusable_file(key, problem))
}

/// Returns the port in `NODE:PORT` or in its own argument, unless they differ.
fn one_port(in_node: Option<NonZeroU16>, own: Option<NonZeroU16>) -> Result<Option<NonZeroU16>> {
    match (in_node, own) {
        (Some(first), Some(second)) if first != second => Err(Error::bad_input(format!(
            "the ports {first} and {second} are both given; leave out one"
        ))),
        _ => Ok(in_node.or(own)),
    }
}

/// What the user has typed. It has a name, a host, or both.
struct Typed {
    /// The word that can only be a node's name.
    name: Option<NodeName>,
    /// The word that may be an address. Without a `name`, it may also be a node's name.
    host: Option<Host>,
    reach: SshAccess,
    host_key: Option<HostKey>,
}

impl Typed {
    /// Reads `[NAME=][USER@]HOST[:PORT]`.
    fn parse(text: &str) -> Result<Self> {
        let invalid = |error: Invalid| Error::bad_input(error.to_string());
        let mut typed = Self {
            name: None,
            host: None,
            reach: SshAccess::default(),
            host_key: None,
        };

        // A node may be named by a number, which is not a valid address.
        let (user, word) = text.rsplit_once('@').unzip();
        let word = word.unwrap_or(text);
        if word.parse::<u64>().is_ok() {
            typed.name = Some(word.parse().map_err(invalid)?);
            typed.reach.user = user.map(str::parse).transpose().map_err(invalid)?;
            return Ok(typed);
        }

        let host: Host = text.parse().map_err(invalid)?;
        typed.name.clone_from(&host.name);
        typed.reach = host.settings.reach.clone();
        typed.host = Some(host);
        Ok(typed)
    }

    /// Returns the destination when there is no inventory.
    fn by_itself(&self) -> SessionDestination {
        let mut destination = SessionDestination::default();
        destination.node = self.name.clone().map(|name| self.node(name));
        let Some(host) = &self.host else {
            return destination;
        };

        // A Node may be named after its address, but within a site that is just an address.
        let is_ip = host.address.parse::<IpAddr>().is_ok();
        if self.name.is_none() && (!is_ip || self.reach.site.is_none()) {
            let name = host.address.to_lowercase().parse().ok();
            destination.node = name.map(|name| self.node(name));
        }
        if is_ip || self.name.is_some() || destination.node.is_none() {
            destination.host = Some(self.applied_to(host.clone()));
        }
        destination
    }

    /// Returns the destination for the one host of an inventory that has the typed name or address.
    fn in_inventory(&self, mut hosts: Vec<Host>) -> Result<SessionDestination> {
        let address = self.host.as_ref().map(|host| &*host.address);
        let word = self.name.as_deref().or(address).unwrap_or_default();
        let is_word = |text: &str| text.eq_ignore_ascii_case(word);
        hosts.retain(|host| host.name.as_deref().is_some_and(is_word) || is_word(&host.address));

        let [listed] = <[Host; 1]>::try_from(hosts).map_err(|hosts| not_one_host(word, &hosts))?;
        let mut destination = SessionDestination::default();
        let is_by_name = listed.name.as_deref().is_some_and(is_word);
        let host = self.applied_to(listed);

        // A host record knows the address and the login better than the inventory does. But a node
        // in another site is another machine, and an address that was typed is meant.
        if let Some(name) = &host.name {
            let node = destination.node.insert(self.node(name.clone()));
            node.reach.site.clone_from(&host.settings.reach.site);
            if !is_by_name {
                node.address = Some(host.address.clone());
            }
        }
        destination.host = Some(host);
        Ok(destination)
    }

    /// Returns the address in `NAME=HOST`, which takes the place of any other.
    fn explicit_address(&self) -> Option<Address> {
        let (_name, host) = self.name.as_ref().zip(self.host.as_ref())?;
        Some(host.address.clone())
    }

    fn node(&self, name: NodeName) -> NodeTarget {
        let mut node = NodeTarget::from(name);
        node.address = self.explicit_address();
        node.reach = self.reach.clone();
        node.host_key.clone_from(&self.host_key);
        node
    }

    /// Returns `host` with the typed settings in place of its own.
    fn applied_to(&self, mut host: Host) -> Host {
        let typed = self.reach.clone();
        let reach = &mut host.settings.reach;
        reach.site = typed.site.or(reach.site.take());
        reach.user = typed.user.or(reach.user.take());
        reach.port = typed.port.or(reach.port);
        reach.credential = typed.credential.or(reach.credential.take());

        host.address = self.explicit_address().unwrap_or(host.address);
        host.host_key = self.host_key.clone().or(host.host_key);
        host
    }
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
        let mut host: Host = text.parse().unwrap();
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
            ("pi@1234", "", "1234 -"),
            ("fd00::5", "", "- fd00::5"),
            ("back_office", "shop", "- back_office"),
            ("till-1=pi@10.0.0.9", "", "till-1 pi@10.0.0.9"),
        ] {
            let mut typed = Typed::parse(text).unwrap();
            typed.reach.site = site.parse().ok();
            assert_eq!(summary(typed.by_itself()), expected, "{text}");
        }
    }

    #[test]
    fn a_node_from_an_inventory_keeps_its_site_and_a_typed_address() {
        for (text, address) in [("till-1", None), ("10.0.0.5", Some("10.0.0.5"))] {
            let hosts = vec![host("till-1=10.0.0.5", "east")];
            let destination = Typed::parse(text).unwrap().in_inventory(hosts).unwrap();

            let node = destination.node.unwrap();
            assert_eq!(node.reach.site.as_deref(), Some("east"));
            assert_eq!(node.address.as_deref(), address);
        }
    }

    #[test]
    fn two_ports_must_agree() {
        let port = |first, second| one_port(NonZeroU16::new(first), NonZeroU16::new(second));

        assert!(port(22, 81).is_err());
        for (first, second) in [(81, 81), (81, 0), (0, 81)] {
            assert_eq!(port(first, second).unwrap(), NonZeroU16::new(81));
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
            Typed::parse(text)?.in_inventory(hosts).map(summary)
        };

        assert_eq!(find("root@till-1").unwrap(), "till-1 root@10.0.0.5:2222");
        assert_eq!(find("till-2=10.0.0.9").unwrap(), "till-2 10.0.0.9");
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
