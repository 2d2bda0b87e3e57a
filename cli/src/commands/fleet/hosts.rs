//! `muster hosts`: lists the host records.

use std::collections::BTreeSet;

use muster_messages::fleet::FleetNode;
use muster_messages::host::HostRecord;
use muster_messages::value::{HostPort, NodeName};

use super::pin_host;
use crate::display::{self, OrWarn};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, SelectionFlags};
use crate::run::cluster_query::read_fleet;
use crate::selection::NodeSelection;
use crate::service;

#[derive(clap::Subcommand)]
enum Action {
    /// Accept a new SSH host key for a node whose machine was reinstalled or replaced
    Pin(pin_host::Args),
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes whose records to list [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<NodeName>,
    /// List the hosts of all clusters, even if you have a default cluster
    #[arg(short = 'A', long, conflicts_with = "selector")]
    all_clusters: bool,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(subcommand)]
    action: Option<Action>,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    if let Some(Action::Pin(pin)) = args.action {
        return pin_host::run(pin, global).await;
    }
    let selection = args.selection.read(args.names)?;

    let mut records =
        service::with_client(global, async |client| Ok(client.hosts().await?.or_warn())).await?;
    let filter = global.cluster.for_list(args.all_clusters);
    records.retain(|record| filter.selects(&record.cluster, record.managed.as_ref()));
    let records = select(records, &selection, global).await?;

    let header = [
        "NAME", "CLUSTER", "SITE", "ADDRESS", "METHOD", "VERSION", "JOINED",
    ];
    display::list(global.output, &records, header, row);
    Ok(Status::Success)
}

/// Returns the records that `selection` matches. Only labels need the cluster.
async fn select(
    mut records: Vec<HostRecord>,
    selection: &NodeSelection,
    global: &GlobalFlags,
) -> Result<Vec<HostRecord>> {
    let recorded: BTreeSet<_> = records.iter().map(|record| &record.machine.name).collect();
    if let Some(name) = selection.names.iter().find(|name| !recorded.contains(name)) {
        return Err(Error::bad_input(format!(
            "there is no host record {name}; only a host that Muster joined over SSH has one, and \
             `muster nodes` lists all nodes"
        )));
    }

    let nodes = match selection.labels {
        Some(_) => read_fleet(global).await?,
        None => records.iter().map(FleetNode::from).collect(),
    };
    // Clusters may use the same names, but not the same machines.
    let mut selected = BTreeSet::new();
    for node in selection.filter(nodes)?.into_iter().map(|it| it.node) {
        selected.extend(node.host.map(|host| (node.name, host.machine_id)));
    }

    records.retain(|HostRecord { machine, .. }| {
        selected.contains(&(machine.name.clone(), machine.machine_id.clone()))
    });
    Ok(records)
}

fn row(record: &HostRecord) -> [String; 7] {
    let machine = &record.machine;
    // Pinning a record to a new key clears its machine id.
    let joined = if machine.machine_id.is_empty() {
        "waiting for its new host".to_owned()
    } else if let Some(joined) = &record.joined {
        format!("{} ago", display::age(joined.at))
    } else {
        "not yet".to_owned()
    };

    [
        machine.name.to_string(),
        display::cluster_label(&record.cluster, record.managed.as_ref()),
        record.route.site.to_string(),
        HostPort::join(&record.route.address, record.route.port),
        machine.method.to_string(),
        machine.version.clone(),
        joined,
    ]
}
