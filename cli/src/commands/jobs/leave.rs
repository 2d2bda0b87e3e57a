//! `muster leave`: takes nodes out of a cluster.

use std::collections::BTreeMap;

use muster_messages::job::{Job, Leave, NodeTarget};
use muster_messages::value::{CredentialName, Period};

use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, RunFlags, SelectionFlags, parse_targets};
use crate::run::cluster_query::read_fleet;
use crate::run::{JobHandler, run_job};
use crate::{display, prompt};

/// How many nodes the question names. A dry run lists them all.
const NAMES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes to remove. Add =HOST if a host is no longer at its recorded address
    #[arg(value_name = "NAME[=[USER@]HOST[:PORT]]")]
    nodes: Vec<String>,
    /// Remove every node of the cluster, except the control plane
    #[arg(long, conflicts_with_all = ["nodes", "site", "selector", "inventory"])]
    all: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Remove the Nodes without resetting their hosts, for machines that are broken or gone
    #[arg(long)]
    unreachable: bool,
    /// How long to wait for a node's pods to be evicted [default: 5m]
    #[arg(long, value_name = "TIME")]
    drain_timeout: Option<Period>,
    /// Name of an SSH credential in the agent's --ssh-credentials file [default: the one that joined the host]
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut leave = Leave::default();
    let named = parse_targets(&args.nodes)?;
    let site = args.selection.sole_site();
    if !named.is_empty() && (site.is_some() || args.selection.is_empty()) {
        leave.nodes = named;
        leave.defaults.site = site;
    } else {
        leave.nodes = select(named, &args, global).await?;
    }
    leave.defaults.credential = args.credential;
    leave.settings.unreachable = args.unreachable;
    leave.settings.drain_timeout = args.drain_timeout;

    let must_ask = !args.yes && !args.run.dry_run;
    if must_ask && !confirm(&leave, global).await? {
        display::note("nothing was changed");
        return Ok(Status::Failure);
    }

    run_job(Job::Leave(leave), &Handler, &args.run.into(), global).await
}

/// Returns the nodes that the selectors match. A control-plane node is taken only by its name.
async fn select(
    named: Vec<NodeTarget>,
    args: &Args,
    global: &GlobalFlags,
) -> Result<Vec<NodeTarget>> {
    if args.selection.is_empty() && !args.all {
        return Err(Error::bad_input(
            "no node is selected; pass their names, --site, --selector, --inventory or --all",
        ));
    }
    let mut named: BTreeMap<_, _> = named.into_iter().map(|it| (it.name.clone(), it)).collect();
    let selection = args.selection.read(named.keys().cloned())?;

    let mut targets = Vec::new();
    for selected in selection.targets(read_fleet(global).await?)? {
        let name = &selected.node.name;
        let object = selected.node.node.as_ref();
        match named.remove(name) {
            Some(target) if target.address.is_some() => targets.push(target),
            None if object.is_some_and(|node| node.control_plane) => {
                display::note(&format!(
                    "note: {name} stays, since it is a control-plane node"
                ));
            }
            _ => targets.push(selected.to_target()),
        }
    }

    if targets.is_empty() {
        return Err(Error::bad_input(
            "only control-plane nodes are selected, so there is nothing to remove",
        ));
    }
    Ok(targets)
}

/// Says which nodes of which cluster will be removed, and asks for confirmation.
async fn confirm(leave: &Leave, global: &GlobalFlags) -> Result<bool> {
    if !prompt::is_possible() {
        return Err(Error::bad_input(
            "there is no terminal to ask for confirmation; pass --yes to remove the nodes, or \
             --dry-run to see the plan",
        ));
    }

    let cluster = describe_cluster(global).await?;
    display::note(&format!(
        "This is {cluster}. Evicted pods lose the data in their emptyDir volumes; --dry-run \
         lists those pods."
    ));

    let steps = if leave.settings.unreachable {
        "Drain and delete"
    } else {
        "Drain, reset and delete"
    };
    let names = display::first_few(leave.nodes.iter().map(|node| &node.name), NAMES_SHOWN);
    let nodes = display::count(leave.nodes.len(), "node");
    let question = format!("{steps} {nodes}: {names}?");
    Ok(prompt::confirm(&question))
}

async fn describe_cluster(global: &GlobalFlags) -> Result<String> {
    let cluster = match (global.endpoint()?, global.cluster.name()) {
        (Some(service), Some(name)) => format!("the cluster {name} of {service}"),
        (Some(service), None) => format!("the cluster of {service}"),
        (None, _) => {
            let cluster = global.cluster.connect(global.api_server_wait()).await?;
            format!("the cluster at {}", cluster.server())
        }
    };

    Ok(match global.cluster.managed() {
        Some(managed) => format!("the {managed} of {cluster}"),
        None => cluster,
    })
}

pub(super) struct Handler;

impl JobHandler for Handler {
    fn interruption_note(&self) -> Option<&'static str> {
        Some("a Node that was being drained stays cordoned")
    }
}
