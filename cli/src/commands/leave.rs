//! `muster leave`: a `Leave` job, from flags.

use muster_messages::job::{Job, Leave};
use muster_messages::value::{CredentialName, Period, SiteName};

use super::submit::{self, RunFlags};
use crate::error::{Error, Result, Status};
use crate::flags::{self, Common, SourceFlags};
use crate::{display, prompt};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Nodes. A host is reached as its host record says, else at its Node's address
    #[arg(required = true, value_name = "NAME[=[USER@]HOST[:PORT]]")]
    nodes: Vec<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// The hosts are dead or gone: remove their Nodes and records without resetting them
    #[arg(long)]
    unreachable: bool,
    /// How long a node's pods have to go [default: 5m]
    #[arg(long, value_name = "TIME")]
    drain_timeout: Option<Period>,
    /// The site whose agents reach the hosts [default: as recorded]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// One of the agent's --ssh-credentials [default: as recorded]
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    #[command(flatten)]
    run: RunFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let mut leave = Leave::default();
    leave.nodes = flags::targets(&args.nodes)?;
    leave.defaults.site = args.site;
    leave.defaults.credential = args.credential;
    leave.settings.unreachable = args.unreachable;
    leave.settings.drain_timeout = args.drain_timeout;

    if !args.yes && !args.run.dry_run {
        if !prompt::is_possible() {
            return Err(Error::bad_input(
                "there is no terminal to ask on; give --yes, or --dry-run to see the plan",
            ));
        }
        let names: Vec<&str> = leave.nodes.iter().map(|node| &*node.name).collect();
        let acts = if args.unreachable {
            "Drain and delete"
        } else {
            "Drain, reset and delete"
        };
        let cluster = match (common.endpoint()?, common.cluster()) {
            (Some(service), Some(name)) => format!("the cluster {name} of {service}"),
            (Some(service), None) => format!("the cluster of {service}"),
            (None, _) => format!(
                "the cluster at {}",
                common
                    .place
                    .connect(None, common.patience())
                    .await?
                    .server()
            ),
        };
        let cluster = common.place.managed().map_or(cluster.clone(), |managed| {
            format!("the {managed} of {cluster}")
        });
        display::note(&format!(
            "This is {cluster}. Evicted pods lose their emptyDirs; --dry-run lists them."
        ));
        if !prompt::confirm(&format!(
            "{acts} {}: {}?",
            display::count(names.len(), "node"),
            names.join(", ")
        )) {
            display::note("nothing was changed");
            return Ok(Status::Failure);
        }
    }
    submit::carry_out(
        Job::Leave(leave),
        &args.run,
        &SourceFlags::default(),
        common,
    )
    .await
}
