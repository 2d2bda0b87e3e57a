//! `muster inventory`: shows an inventory as Muster reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;

use muster_messages::inventory::Entry;
use muster_messages::value::{
    Address, KubeadmCheck, KubeletArgs, LabelKey, LabelValue, NodeIp, NodeName, NodeVersion,
    SiteName, Taint, UserName,
};
use serde::Serialize;

use crate::display::{self, Format, or_dash};
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, InventoryFlags};

#[derive(clap::Args)]
#[command(mut_arg("inventory", |flag| flag.required(true)))]
pub(crate) struct Args {
    /// Select the hosts of this site
    ///
    /// If the inventory has no sites, all its hosts are put in this site.
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    #[command(flatten)]
    inventory: InventoryFlags,
}

pub(crate) fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    let entries = args.inventory.entries(args.site.as_ref())?;
    let hosts: Vec<_> = entries.into_iter().map(ListedHost::from).collect();

    let header = [
        "NAME", "ADDRESS", "PORT", "USER", "SITE", "LABELS", "TAINTS",
    ];
    display::list(global.output, &hosts, header, ListedHost::row);

    if global.output == Format::Table {
        let sites: BTreeSet<_> = hosts.iter().map(|host| &host.site).collect();
        display::note(&format!(
            "{} in {}",
            display::count(hosts.len(), "host"),
            display::count(sites.len(), "site")
        ));
    }
    Ok(Status::Success)
}

/// One line of the result.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedHost {
    name: Option<NodeName>,
    address: Address,
    port: Option<NonZeroU16>,
    user: Option<UserName>,
    site: Option<SiteName>,
    labels: BTreeMap<LabelKey, LabelValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_ip: Option<NodeIp>,
    #[serde(skip_serializing_if = "KubeletArgs::is_empty")]
    kubelet_args: KubeletArgs,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ignore_preflight_errors: Vec<KubeadmCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<NodeVersion>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    control_plane: bool,
}

impl From<Entry> for ListedHost {
    fn from(entry: Entry) -> Self {
        let control_plane = entry.is_control_plane();
        let host = entry.host;
        let access = host.settings.reach;
        Self {
            name: host.name,
            address: host.address,
            port: access.port,
            user: access.user,
            site: access.site,
            labels: host.settings.labels,
            taints: host.settings.taints,
            node_ip: host.settings.node_ip,
            kubelet_args: host.settings.kubelet_args,
            ignore_preflight_errors: host.settings.ignore_preflight_errors,
            version: entry.version,
            control_plane,
        }
    }
}

impl ListedHost {
    fn row(&self) -> [String; 7] {
        let labels: Vec<_> = self
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let taints: Vec<_> = self.taints.iter().map(Taint::to_string).collect();

        [
            or_dash(self.name.as_ref()),
            self.address.to_string(),
            or_dash(self.port),
            or_dash(self.user.as_ref()),
            or_dash(self.site.as_ref()),
            labels.join(","),
            taints.join(","),
        ]
    }
}
