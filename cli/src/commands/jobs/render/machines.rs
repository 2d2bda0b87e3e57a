//! Chooses the machines of a `Render` job: by name, from an inventory, or among the joined nodes.

use muster_messages::job::{Host, RenderTarget};
use muster_messages::value::NodeName;

use crate::error::{Error, Result};
use crate::flags::{GlobalFlags, SelectionFlags};
use crate::run::cluster_query::read_fleet;
use crate::selection::SelectedNode;

/// The flags that say which machines get user-data.
#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub(super) struct MachineFlags {
    /// Node names of the machines
    #[arg(value_name = "NAME")]
    machines: Vec<NodeName>,
    /// Another way to give a machine's Node name (repeatable)
    #[arg(long = "name", value_name = "NAME", num_args = 1..)]
    names: Vec<NodeName>,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl MachineFlags {
    /// Returns the machines, each with the settings that are its own. There are none without a flag.
    pub(super) async fn choose(self, global: &GlobalFlags) -> Result<Vec<RenderTarget>> {
        let names = [self.machines, self.names].concat();
        let site = self.selection.sole_site();
        if self.selection.is_empty() || (site.is_some() && !names.is_empty()) {
            let in_site = |name| {
                let mut machine = RenderTarget::from(name);
                machine.site.clone_from(&site);
                machine
            };
            return Ok(names.into_iter().map(in_site).collect());
        }

        let selection = self.selection.read(names)?;
        if selection.inventory.is_some() {
            return selection
                .inventory_hosts()?
                .into_iter()
                .map(listed)
                .collect();
        }

        let mut nodes = selection.targets(read_fleet(global).await?)?;
        nodes.retain(|it| !it.node.node.as_ref().is_some_and(|node| node.control_plane));
        Ok(nodes.into_iter().map(joined).collect())
    }
}

/// Returns the machine that an inventory lists.
fn listed(host: Host) -> Result<RenderTarget> {
    let Some(name) = host.name else {
        return Err(Error::bad_input(format!(
            "the inventory's host {} has no name, which user-data needs; give it one",
            host.address
        )));
    };
    let settings = host.settings;

    let mut machine = RenderTarget::from(name);
    machine.site = settings.reach.site;
    machine.labels = settings.labels;
    machine.taints = settings.taints;
    machine.node_ip = settings.node_ip;
    machine.kubelet_args = settings.kubelet_args;
    machine.ignore_preflight_errors = settings.ignore_preflight_errors;
    Ok(machine)
}

/// Returns a machine with the site, labels and taints that Muster gave a joined node.
fn joined(SelectedNode { node, .. }: SelectedNode) -> RenderTarget {
    let mut machine = RenderTarget::from(node.name.clone());
    machine.site = node.site();
    if let Some(assigned) = node.assigned {
        machine.labels = assigned.labels;
        machine.taints = assigned.taints;
    }
    machine
}
