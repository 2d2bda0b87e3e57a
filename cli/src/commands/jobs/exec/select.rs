//! Finds the nodes and hosts that the arguments of `muster exec` select.

use muster_messages::failure::Code;
use muster_messages::fleet::FleetNode;
use muster_messages::job::{Host, LogHost, NodeTarget};
use muster_messages::value::{NodeName, SiteName};

use crate::display::{self, printable};
use crate::error::{Error, Result};
use crate::flags::{GlobalFlags, SelectionFlags, parse_targets};
use crate::run::cluster_query::read_fleet;
use crate::selection::{NodeSelection, SelectedNode, is_joined_worker};

/// How many nodes a note names.
const NAMES_SHOWN: usize = 5;

/// The nodes, and the hosts that are reached by their addresses.
type Targets = (Vec<NodeTarget>, Vec<Host>);

/// Returns the targets. With no argument and no flag, that is every node.
pub(super) async fn targets(
    arguments: &[String],
    flags: &SelectionFlags,
    global: &GlobalFlags,
) -> Result<Targets> {
    let mut names = Vec::new();
    let mut addressed = Vec::new();
    for argument in parse_targets::<LogHost>(arguments)? {
        match argument.host() {
            Some(host) if argument.address.is_some() => addressed.push(host),
            _ => names.extend(argument.name),
        }
    }
    if addressed.is_empty() {
        let has_only_names = !names.is_empty() && flags.is_empty();
        return match matching(&flags.read(names)?, global).await {
            Err(error) if has_only_names && may_mean_a_host(&error) => {
                Err(error.with_hint("for a host that has not joined, pass USER@HOST"))
            }
            result => result,
        };
    }

    let site = flags.sole_site();
    if !flags.is_empty() && site.is_none() {
        return Err(Error::bad_input(
            "a host that is given by its address can be combined only with --site and one site's \
             name; pass its Node's name instead",
        ));
    }
    let mut targets = Targets::default();
    if !names.is_empty() {
        targets = matching(&flags.read(names)?, global).await?;
    }
    let mut fleet = Vec::new();
    if addressed.iter().any(|host| host.name.is_some()) {
        // A host that has its address can be reached without its cluster.
        fleet = read_fleet(global).await.unwrap_or_default();
    }
    for host in addressed {
        add_addressed(&mut targets, host, site.as_ref(), &fleet);
    }
    Ok(targets)
}

/// Returns whether names were refused in a way that host names, mistaken for nodes, would cause.
fn may_mean_a_host(error: &Error) -> bool {
    error.has_code(&Code::REQUEST_INVALID) || error.has_code(&Code::CLUSTER_CONFIG)
}

/// Adds a host that is given by its address. Under a node's name, it must prove to be that node.
fn add_addressed(
    targets: &mut Targets,
    mut host: Host,
    site: Option<&SiteName>,
    fleet: &[FleetNode],
) {
    let node = fleet
        .iter()
        .find(|node| host.name.as_ref() == Some(&node.name));
    host.settings.reach.site = site.cloned().or_else(|| node?.site());

    match node.filter(|node| is_joined_worker(node)) {
        Some(node) => {
            let mut target = NodeTarget::from(node.name.clone());
            target.address = Some(host.address);
            target.reach = host.settings.reach;
            targets.0.push(target);
        }
        None => targets.1.push(host),
    }
}

async fn matching(selection: &NodeSelection, global: &GlobalFlags) -> Result<Targets> {
    if selection.inventory.is_some() {
        let (nodes, hosts) = selection.split_inventory(fleet_if_known(global).await?)?;
        return Ok((nodes.iter().map(SelectedNode::to_target).collect(), hosts));
    }

    let has_only_names =
        !selection.names.is_empty() && selection.site.is_none() && selection.labels.is_none();
    let mut fleet = match read_fleet(global).await {
        // Host records are enough to reach the nodes while the API server is down.
        Err(error) if has_only_names && error.has_code(&Code::CLUSTER_UNREACHABLE) => {
            let nodes = selection.names.iter().cloned().map(NodeTarget::from);
            return Ok((nodes.collect(), Vec::new()));
        }
        fleet => fleet?,
    };
    // A machine that has only been rendered has no address yet.
    fleet.retain(|node| node.host.is_some() || node.node.is_some());

    // The list lacks the nodes outside the user's scope. A job for only those runs nothing, and the
    // coordinator's refusal of it names the missing right.
    let mut unlisted = selection.names.clone();
    for node in &fleet {
        unlisted.remove(&node.name);
    }
    if !unlisted.is_empty() && global.nats.limited_user().is_some() {
        return Ok((unlisted.into_iter().map(Into::into).collect(), Vec::new()));
    }

    of_nodes(selection, selection.targets(fleet)?)
}

/// Returns the cluster's nodes, or none if there is no cluster to ask. An inventory needs none.
async fn fleet_if_known(global: &GlobalFlags) -> Result<Vec<FleetNode>> {
    if global.is_embedded()? && global.cluster.lacks_kubeconfig() {
        return Ok(Vec::new());
    }
    let cluster_is_missing = [
        Code::CLUSTER_UNREACHABLE,
        Code::CLUSTER_REJECTED,
        Code::AGENT_OFFLINE,
    ];

    match read_fleet(global).await {
        Err(error) if cluster_is_missing.iter().any(|code| error.has_code(code)) => {
            display::note(&printable(&format!(
                "warning: every host is reached as the inventory says, joined or not: {}",
                error.message()
            )));
            Ok(Vec::new())
        }
        fleet => fleet,
    }
}

/// Returns the targets for these nodes. A control-plane node is taken only by its name.
fn of_nodes(selection: &NodeSelection, selected: Vec<SelectedNode>) -> Result<Targets> {
    let (mut nodes, mut hosts) = Targets::default();
    let mut skipped: Vec<NodeName> = Vec::new();

    for selected in selected {
        let node = &selected.node;
        if !node.node.as_ref().is_some_and(|node| node.control_plane) {
            nodes.push(selected.to_target());
        } else if selection.names.contains(&node.name) {
            hosts.push(control_plane_host(node)?);
        } else {
            skipped.push(node.name.clone());
        }
    }

    if !skipped.is_empty() {
        let names = display::first_few(skipped, NAMES_SHOWN);
        let reason = format!("a control-plane node is selected only by its name: {names}");
        if nodes.is_empty() && hosts.is_empty() {
            return Err(Error::bad_input(format!("no host is left, since {reason}")));
        }
        display::note(&format!("note: {reason}"));
    }
    Ok((nodes, hosts))
}

/// Returns a control-plane node as a host, since the cluster agent tells a site nothing about it.
fn control_plane_host(node: &FleetNode) -> Result<Host> {
    let name = &node.name;
    let address = node.node.iter().flat_map(|object| &object.addresses).next();
    let mut host = address
        .and_then(|address| address.to_string().parse::<Host>().ok())
        .ok_or_else(|| Error::bad_input(format!("{name} has no address; pass {name}=HOST")))?;

    host.name = Some(name.clone());
    host.settings.reach.site = node.site();
    Ok(host)
}
