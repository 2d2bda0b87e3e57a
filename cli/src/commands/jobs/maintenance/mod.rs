//! `muster upgrade`, `muster reboot` and `muster patch`, and what they share.

pub(super) mod patch;
pub(super) mod reboot;
pub(super) mod upgrade;

use std::num::NonZeroU16;

use muster_messages::job::{Job, Maintenance};
use muster_messages::value::{CredentialName, Delay, Period, ShellCommand};

use crate::commands::workers::{self, WorkerFlags};
use crate::display::JobLayout;
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, RunFlags, SourceFlags};
use crate::run::{JobHandler, JobOptions, run_job};
use crate::{display, prompt};

/// Returns how `Upgrade`, `Reboot` and `Patch` jobs are shown.
fn layout() -> JobLayout {
    JobLayout {
        sums_up_dry_run: true,
        ..JobLayout::default()
    }
}

/// The flags of the three commands.
#[derive(clap::Args)]
struct MaintenanceFlags {
    #[command(flatten, next_help_heading = None)]
    workers: WorkerFlags,
    /// Do not ask for confirmation
    #[arg(short, long, help_heading = None)]
    yes: bool,
    /// Name of an SSH credential in the agent's --ssh-credentials file [default: the one that joined the host]
    #[arg(long, value_name = "NAME", help_heading = None)]
    credential: Option<CredentialName>,
    #[command(flatten)]
    each_node: EachNodeFlags,
    #[command(flatten, next_help_heading = None)]
    run: RunFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Drain and verification")]
struct EachNodeFlags {
    /// Leave the pods in place, as suits a site with one node
    #[arg(long, conflicts_with = "drain_timeout")]
    no_drain: bool,
    /// How long to wait for a node's pods to be evicted [default: 5m]
    #[arg(long, value_name = "TIME")]
    drain_timeout: Option<Period>,
    /// How long to wait for a Node to become Ready again [default: 5m]
    #[arg(long, value_name = "TIME")]
    ready_timeout: Option<Period>,
    /// How long the Node must then stay Ready, or 0 [default: 30s]
    #[arg(long, value_name = "TIME")]
    soak: Option<Delay>,
    /// Shell command that must then succeed on the host, as root
    #[arg(long, value_name = "COMMAND")]
    check: Option<ShellCommand>,
    /// Start no node while this many of the cluster's nodes are out of service, for any job
    #[arg(long, value_name = "N")]
    max_unavailable: Option<NonZeroU16>,
}

/// What one of the commands does to each node.
struct Action<S> {
    settings: S,
    into_job: fn(Maintenance<S>) -> Job,
    /// Names the change in the question, as in "Drain and … 2 nodes?".
    verb: String,
    /// What the user should know before they agree.
    caution: Option<&'static str>,
    sources: SourceFlags,
}

impl MaintenanceFlags {
    /// Selects the nodes, asks for confirmation, and runs the job.
    async fn run<S>(
        self,
        action: Action<S>,
        handler: &dyn JobHandler,
        global: &GlobalFlags,
    ) -> Result<Status> {
        let selected = self.workers.select(global).await?;
        let mut job = Maintenance::new(action.settings, selected.nodes);
        job.defaults.site = selected.site;
        job.defaults.credential = self.credential;

        let settings = &mut job.maintenance;
        settings.no_drain = self.each_node.no_drain;
        settings.drain_timeout = self.each_node.drain_timeout;
        settings.ready_timeout = self.each_node.ready_timeout;
        settings.soak = self.each_node.soak;
        settings.check = self.each_node.check;
        settings.max_unavailable = self.each_node.max_unavailable;

        if let Some(caution) = action.caution {
            display::note(&format!("note: {caution}"));
        }
        let must_ask = !self.yes && !self.run.dry_run;
        if must_ask && !confirm(&job, &action.verb, global).await? {
            display::note("nothing was changed");
            return Ok(Status::Failure);
        }

        let options = JobOptions {
            run: self.run,
            sources: action.sources,
        };
        run_job((action.into_job)(job), handler, &options, global).await
    }
}

/// Says which nodes of which cluster will be changed, and asks for confirmation.
async fn confirm<S>(job: &Maintenance<S>, verb: &str, global: &GlobalFlags) -> Result<bool> {
    if !prompt::is_possible() {
        return Err(Error::bad_input(
            "there is no terminal to ask for confirmation; pass --yes to go ahead, or --dry-run to \
             see the plan",
        ));
    }

    let cluster = workers::describe_cluster(global).await?;
    let steps = if job.maintenance.no_drain {
        display::note(&format!("This is {cluster}. The pods stay on their nodes."));
        format!("Without a drain, {verb}")
    } else {
        display::note(&format!("This is {cluster}. {}", workers::EVICTION_CAUTION));
        format!("Drain and {verb}")
    };
    Ok(prompt::confirm(&format!(
        "{steps} {}?",
        workers::list(&job.nodes)
    )))
}
