//! Decides how far a replacement has got, and whether it may go on. Nothing here does I/O.

use muster_messages::failure::{Code, Failure};
use muster_messages::fleet::NodeObject;
use muster_messages::host::{HostRecord, Route};
use muster_messages::job::{Host, HostSettings, Method, NodeTarget};
use muster_messages::pins::PinId;
use muster_messages::replacement::{OldNode, Replacement, ReplacementStatus, SavedReplacement};
use muster_messages::value::{Address, HostKey, Ip};

use super::inherit;
use crate::display;

/// What the cluster and the coordinator know under the node's name.
pub(super) struct Situation(pub(super) ReplacementStatus);

impl Situation {
    pub(super) fn node(&self) -> Option<&NodeObject> {
        self.0.node.node.as_ref()
    }

    fn record(&self) -> Option<&HostRecord> {
        self.0.record.as_ref()
    }

    /// Returns whether a Node or a host record has the name.
    pub(super) fn is_name_in_use(&self) -> bool {
        self.node().is_some() || self.record().is_some()
    }

    /// Returns whether the name has gone to the new machine of `replacement`.
    pub(super) fn is_held_by(&self, replacement: &Replacement) -> bool {
        let Some(record) = self.record() else {
            return false;
        };
        let machine = &record.machine;
        let is_its_node =
            |node: &NodeObject| node.machine_id.is_empty() || node.machine_id == machine.machine_id;

        replacement.has_key(&machine.host_key)
            && !is_old_record(record, replacement)
            && self.node().is_none_or(is_its_node)
    }

    /// Returns the saved replacement, unless later events have made it obsolete.
    pub(super) fn unfinished(&self) -> Option<&SavedReplacement> {
        let saved = self.0.saved.as_ref()?;
        let is_current = match self.record() {
            None => true,
            // A machine that has joined and died since is the next one to be replaced.
            Some(record) if self.is_held_by(&saved.replacement) => {
                record.joined.is_none() || self.0.node.is_ready() || self.node().is_none()
            }
            Some(record) => record.joined.is_none() || is_old_record(record, &saved.replacement),
        };
        is_current.then_some(saved)
    }

    /// Returns the unfinished replacement, if it is by the machine with this key.
    pub(super) fn unfinished_by(&self, key: &HostKey) -> Option<&Replacement> {
        let replacement = &self.unfinished()?.replacement;
        replacement.has_key(key).then_some(replacement)
    }

    /// Fails unless the node may be replaced by the machine with this key, or by any if it is `None`.
    pub(super) fn check(&self, key: Option<&HostKey>) -> Result<(), Failure> {
        let name = &self.0.node.name;
        let unfinished = match key {
            Some(key) => self.unfinished_by(key),
            None => self.unfinished().map(|saved| &saved.replacement),
        };

        if !self.is_name_in_use() && self.unfinished().is_none() {
            return Err(Failure::new(
                Code::NODE_NOT_FOUND,
                format!("there is no Node or host record named {name}"),
                format!(
                    "check the name and the cluster; to add a node, run `muster join {name}=HOST`"
                ),
            ));
        }
        if self.node().is_some_and(|node| node.control_plane) {
            return Err(Failure::new(
                Code::NODE_CONTROL_PLANE,
                format!("{name} is a control-plane node"),
                "replace it with the tool that set the cluster up",
            ));
        }
        if let Some(node) = self.node().filter(|node| node.ready)
            && !unfinished.is_some_and(|it| self.is_held_by(it))
        {
            let age = display::age(node.created);
            return Err(Failure::new(
                Code::NODE_ALIVE,
                format!("the Node {name}, which joined {age} ago, is Ready, so its machine is up"),
                "if it still needs replacing, shut the machine down, and wait a minute for the \
                 Node to become NotReady",
            ));
        }
        Ok(())
    }

    /// Fails if an unfinished replacement has chosen another machine, at another address.
    pub(super) fn check_no_rival(&self, host: &Host, key: &HostKey) -> Result<(), Failure> {
        let Some(saved) = self.unfinished() else {
            return Ok(());
        };
        let chosen = &saved.replacement.host;
        let is_same_place = chosen.settings.reach.site == host.settings.reach.site
            && PinId::of(chosen) == PinId::of(host);
        if is_same_place || saved.replacement.has_key(key) {
            return Ok(());
        }

        let name = &self.0.node.name;
        Err(Failure::new(
            Code::NODE_BUSY,
            format!(
                "{} began to replace {name} with the machine at {} {} ago",
                saved.by.as_deref().unwrap_or("someone"),
                chosen.address,
                display::age(saved.started)
            ),
            format!(
                "to finish that, run `muster replace {name}`; to use this machine instead, add \
                 --take-over"
            ),
        ))
    }

    /// Returns the new host. What `target` leaves open is the same as for the old machine.
    pub(super) fn new_host(&self, target: &NodeTarget) -> Result<Host, Failure> {
        let name = &target.name;
        let reported = self.node().and_then(reported_address);
        let saved = self
            .unfinished()
            .and_then(|it| route_of(&it.replacement.host));

        if target.address.is_none()
            && saved.is_none()
            && let (Some(record), Some(reported)) = (self.record(), &reported)
            && record.route.address != *reported
            && !record.machine.addresses.contains(&reported.to_string())
        {
            let recorded = &record.route.address;
            return Err(Failure::new(
                Code::HOST_MOVED,
                format!("{name} is recorded at {recorded}, but its Node last reported {reported}"),
                format!("pass the new machine's address, as in `muster replace {name}={reported}`"),
            ));
        }

        let route = saved.as_ref().or(self.record().map(|record| &record.route));
        let Some(mut host) = target.host(route, reported.as_ref()) else {
            return Err(Failure::new(
                Code::SSH_UNREACHABLE,
                format!("the Node {name} reports no address, and has no host record"),
                format!("pass the new machine's address, as {name}=HOST"),
            ));
        };
        let site = &mut host.settings.reach.site;
        *site = site.take().or_else(|| self.0.node.site());
        Ok(host)
    }

    /// Returns the replacement by `host`, with all that it inherits, and what `added` has.
    pub(super) fn replacement_by(&self, host: &Host, added: &HostSettings) -> Replacement {
        let mut replacement = Replacement::by(host.clone());
        let mut has_old_node = self.is_name_in_use();

        if let Some(saved) = self.unfinished() {
            replacement = saved.replacement.clone();
            has_old_node &= !self.is_held_by(&replacement);
            replacement.host.address = host.address.clone();
            replacement.host.host_key.clone_from(&host.host_key);
            replacement.host.settings.reach = host.settings.reach.clone();
        }
        if has_old_node {
            self.inherit(&mut replacement);
            replacement.old = Some(self.as_old_node());
        }

        inherit::as_own(&mut replacement, added);
        replacement
    }

    /// Describes what has the name now, as the node that is to be removed.
    pub(super) fn as_old_node(&self) -> OldNode {
        let mut old = OldNode::default();
        match self.record() {
            Some(record) => old.reserved_by = Some(record.reserved_by.to_string()),
            None => old.address = self.node().and_then(reported_address),
        }
        old
    }

    fn inherit(&self, replacement: &mut Replacement) {
        let assigned = self.0.node.assigned.as_ref();

        if let Some(node) = self.node() {
            let method = if node.edge {
                Method::Keadm
            } else {
                Method::Kubeadm
            };
            replacement.method = Some(method);
            inherit::from_node(replacement, node, assigned);
        } else if let Some(assigned) = assigned
            && self.unfinished().is_none()
        {
            let settings = &mut replacement.host.settings;
            settings.labels.clone_from(&assigned.labels);
            settings.taints.clone_from(&assigned.taints);
        }

        if let Some(record) = self.record() {
            replacement.method = Some(record.machine.method);
            replacement.approve_csrs |= record.approves_csrs;
        }
    }
}

/// Returns whether a record is the one that `replacement` is to remove, or stands for no machine.
fn is_old_record(record: &HostRecord, replacement: &Replacement) -> bool {
    let old = replacement.old.as_ref();
    let reserved_by = old.and_then(|old| old.reserved_by.as_ref());
    reserved_by == Some(&record.reserved_by.to_string()) || record.machine.machine_id.is_empty()
}

fn reported_address(node: &NodeObject) -> Option<Address> {
    Some(Address::from(&Ip(*node.addresses.first()?)))
}

fn route_of(host: &Host) -> Option<Route> {
    let reach = host.settings.reach.clone();
    Some(Route {
        site: reach.site?,
        address: host.address.clone(),
        port: reach.port,
        user: reach.user,
        credential: reach.credential,
    })
}
