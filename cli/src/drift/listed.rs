//! Compares one row of an inventory with its Node.

use muster_messages::fleet::{FleetNode, NodeObject, SITE_LABEL, labeled_site};
use muster_messages::inventory::Entry;
use muster_messages::job::SyncTarget;
use muster_messages::value::{Effect, Ip, NodeVersion, SiteName, Taint, TargetVersion};

use super::plan::{Action, Difference, HostToJoin, Kind, NodeChange, Plan};
use crate::host_matching::{place, recorded_place};

/// A row whose host has a Node.
pub(super) struct ListedNode<'a> {
    pub(super) row: usize,
    pub(super) entry: &'a Entry,
    pub(super) node: &'a FleetNode,
    pub(super) object: &'a NodeObject,
    /// The site that the node should be in.
    pub(super) site: &'a SiteName,
    pub(super) is_site_online: bool,
    pub(super) sync_command: &'a str,
}

impl ListedNode<'_> {
    pub(super) fn add_to(&self, plan: &mut Plan) {
        let row = self.row;
        let mut differences = Vec::new();
        differences.extend(self.membership());
        differences.extend(self.site());
        differences.extend(self.address());

        let has =
            |differences: &[Difference], action| differences.iter().any(|it| it.action == action);
        if !self.is_site_online {
            differences = differences
                .into_iter()
                .map(Difference::until_online)
                .collect();
        } else if has(&differences, Action::Join) || has(&differences, Action::Recheck) {
            plan.work
                .joins
                .push(HostToJoin::new(row, self.entry, self.site));
        }

        let target = self.target();
        differences.extend(self.site_label());
        differences.extend(self.labels(&target));
        differences.extend(self.taints(&target));
        // A Node that Muster does not manage is changed only once a join has proved whose it is.
        if (target.has_changes() || has(&differences, Action::Set)) && self.node.site().is_some() {
            plan.work.changes.push(NodeChange { row, target });
        }

        differences.extend(self.version());
        plan.differences.append(&mut differences);
    }

    fn target(&self) -> SyncTarget {
        let declared = &self.entry.host.settings;
        let assigned = self.node.assigned.as_ref();
        let mut target = SyncTarget::between(&self.node.name, declared, self.object, assigned);
        if self.node.host.is_none() && self.is_site_online {
            target.site = Some(self.site.clone());
        }
        target
    }

    fn membership(&self) -> Option<Difference> {
        let note = match &self.node.host {
            Some(host) if !host.joined => "its join has not finished",
            None if self.node.site().is_none() => {
                "its Node exists, but Muster does not manage it yet; a join only checks the host \
                 and records it"
            }
            _ => return None,
        };
        Some(Difference {
            declared: Some(place(&self.entry.host)),
            note: Some(note.to_owned()),
            ..self.difference(Kind::Missing, Action::Join)
        })
    }

    fn site(&self) -> Option<Difference> {
        let actual = self.node.site().filter(|actual| actual != self.site)?;
        let action = match self.node.host {
            Some(_) => Action::Recheck,
            None => Action::Set,
        };
        Some(Difference {
            declared: Some(self.site.to_string()),
            actual: Some(actual.to_string()),
            ..self.difference(Kind::Site, action)
        })
    }

    fn address(&self) -> Option<Difference> {
        let host = &self.entry.host;
        let declared = place(host);
        let actual = recorded_place(self.node).or_else(|| self.other_reported_address())?;
        if actual == declared {
            return None;
        }

        let note = format!(
            "if the machine has moved to {actual}, correct the inventory, since a sync can't; a sync \
             records {declared} only if the same machine answers there; for another machine, run \
             `muster replace {}={declared}`",
            self.node.name
        );
        Some(Difference {
            declared: Some(declared),
            actual: Some(actual),
            note: Some(note),
            ..self.difference(Kind::Address, Action::Recheck)
        })
    }

    /// Returns the Node's first address, if the row has an IP address and the Node does not.
    fn other_reported_address(&self) -> Option<String> {
        let host = &self.entry.host;
        let Ip(address) = host.address.parse().ok()?;
        let node_ips = host.settings.node_ip.iter().flat_map(|ip| ip.addresses());

        let reported = &self.object.addresses;
        if node_ips.chain([address]).any(|ip| reported.contains(&ip)) {
            return None;
        }
        reported.first().map(ToString::to_string)
    }

    /// A node that changes its site gets the label with that, so it is not listed twice.
    fn site_label(&self) -> Option<Difference> {
        let site = self.node.site().filter(|actual| actual == self.site)?;
        if labeled_site(&self.object.labels).as_ref() == Some(&site) {
            return None;
        }
        Some(self.label(SITE_LABEL, Some(&site)))
    }

    fn labels(&self, target: &SyncTarget) -> impl Iterator<Item = Difference> {
        let set = target.labels.iter();
        let set = set.map(|(key, value)| self.label(key, Some(value)));
        set.chain(target.remove_labels.iter().map(|key| self.label(key, None)))
    }

    fn label(&self, key: &str, declared: Option<&str>) -> Difference {
        let action = declared.map_or(Action::Remove, |_| Action::Set);
        Difference {
            key: Some(key.to_owned()),
            declared: declared.map(str::to_owned),
            actual: self.object.labels.get(key).cloned(),
            ..self.difference(Kind::Label, action)
        }
    }

    fn taints(&self, target: &SyncTarget) -> impl Iterator<Item = Difference> {
        let set = target.taints.iter().map(|taint| {
            let evicts = taint.effect == Effect::NoExecute;
            let note = "a NoExecute taint evicts at once every pod that does not tolerate it";
            Difference {
                declared: Some(taint.to_string()),
                note: evicts.then(|| note.to_owned()),
                ..self.taint(taint, Action::Set)
            }
        });
        let removed = target.remove_taints.iter();
        set.chain(removed.map(|taint| self.taint(taint, Action::Remove)))
    }

    fn taint(&self, taint: &Taint, action: Action) -> Difference {
        let actual = self.object.taints.iter().find(|it| it.replaces(taint));
        Difference {
            key: Some(taint.key.to_string()),
            actual: actual.map(ToString::to_string),
            ..self.difference(Kind::Taint, action)
        }
    }

    fn version(&self) -> Option<Difference> {
        let declared = self.entry.version.as_ref()?;
        let actual = &self.object.kubelet_version;
        if actual.is_empty() || declared.is_run_by(actual) {
            return None;
        }

        let note = match upgrade_target(declared, actual) {
            Some(to) => format!("run `muster upgrade {} --to {to}`", self.node.name),
            None => self.rejoin_with(declared),
        };
        Some(Difference {
            declared: Some(declared.to_string()),
            actual: Some(actual.clone()),
            note: Some(note),
            ..self.difference(Kind::Version, Action::Manual)
        })
    }

    /// Returns the advice for a version that no upgrade leads to.
    fn rejoin_with(&self, declared: &NodeVersion) -> String {
        let leave = format!("muster leave {}", self.node.name);
        let sync = self.sync_command;
        let steps = if self.object.edge {
            let release = first_release_of(declared);
            format!("run `{leave}`, and then `{sync} --method keadm --keadm-version {release}`")
        } else {
            format!(
                "run `{leave}`, install kubeadm and the kubelet {declared} on its host, and run \
                 `{sync}`"
            )
        };
        steps + "; the new Node has only the inventory's labels and taints"
    }

    fn difference(&self, kind: Kind, action: Action) -> Difference {
        Difference::new(&self.node.name, self.site, kind, action)
    }
}

/// Returns the declared release, or else the first one of the declared minor version.
fn first_release_of(declared: &NodeVersion) -> String {
    match declared.parse::<TargetVersion>() {
        Ok(release) => release.to_string(),
        Err(_) => format!("{declared}.0"),
    }
}

/// Returns the release to upgrade to, if the declared one is newer by at most one minor version.
fn upgrade_target(declared: &NodeVersion, kubelet_version: &str) -> Option<String> {
    let minor_and_patch = |version: &str| {
        let mut numbers = version
            .split(['.', '-', '+'])
            .skip(1)
            .map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    };
    let release = first_release_of(declared);
    let to = minor_and_patch(&release)?;
    let from = minor_and_patch(kubelet_version.rsplit("-kubeedge-").next()?)?;

    (from < to && to.0 - from.0 <= 1).then_some(release)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_is_suggested_only_where_it_is_possible() {
        for (declared, actual, expected) in [
            ("1.34.3", "v1.34.0", Some("v1.34.3")),
            ("1.34", "v1.33.4", Some("v1.34.0")),
            ("1.23.1", "v1.31.2-kubeedge-v1.22.0", Some("v1.23.1")),
            ("1.34.3", "v1.32.9", None),
            ("1.33.4", "v1.34.3", None),
        ] {
            let target = upgrade_target(&declared.parse().unwrap(), actual);
            assert_eq!(target.as_deref(), expected, "{declared} {actual}");
        }
    }
}
