//! `muster leave`: takes nodes out of a cluster.

use muster_messages::job::{Job, Leave};
use muster_messages::value::{CredentialName, Period, SiteName};

use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, RunFlags, parse_targets};
use crate::run::{JobHandler, run_job};
use crate::{display, prompt};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes to remove. Add =HOST if a host is no longer at its recorded address
    #[arg(required = true, value_name = "NAME[=[USER@]HOST[:PORT]]")]
    nodes: Vec<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Remove the Nodes without resetting their hosts, for machines that are broken or gone
    #[arg(long)]
    unreachable: bool,
    /// How long to wait for a node's pods to be evicted [default: 5m]
    #[arg(long, value_name = "TIME")]
    drain_timeout: Option<Period>,
    /// Site whose agent connects to the hosts [default: the one that joined them]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// Name of an SSH credential in the agent's --ssh-credentials file [default: the one that joined the host]
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    #[command(flatten)]
    run: RunFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut leave = Leave::default();
    leave.nodes = parse_targets(&args.nodes)?;
    leave.defaults.site = args.site;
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
    let names: Vec<&str> = leave.nodes.iter().map(|node| &*node.name).collect();
    let nodes = display::count(names.len(), "node");
    let question = format!("{steps} {nodes}: {}?", names.join(", "));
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
