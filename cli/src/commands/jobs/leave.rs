//! `muster leave`: takes nodes out of a cluster.

use muster_messages::job::{Job, Leave};
use muster_messages::value::{CredentialName, Period};

use crate::commands::workers::{self, WorkerFlags};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, RunFlags};
use crate::run::{JobHandler, run_job};
use crate::{display, prompt};

#[derive(clap::Args)]
pub(crate) struct Args {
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
    #[command(flatten, next_help_heading = None)]
    workers: WorkerFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let selected = args.workers.select(global).await?;
    let mut leave = Leave::default();
    leave.nodes = selected.nodes;
    leave.defaults.site = selected.site;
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

    let cluster = workers::describe_cluster(global).await?;
    display::note(&format!("This is {cluster}. {}", workers::EVICTION_CAUTION));

    let steps = if leave.settings.unreachable {
        "Drain and delete"
    } else {
        "Drain, reset and delete"
    };
    let question = format!("{steps} {}?", workers::list(&leave.nodes));
    Ok(prompt::confirm(&question))
}

pub(super) struct Handler;

impl JobHandler for Handler {
    fn interruption_note(&self) -> Option<&'static str> {
        Some("a Node that was being drained stays cordoned")
    }
}
