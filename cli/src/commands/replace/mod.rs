//! `muster replace`: puts a new or reinstalled machine under an existing name.
//!
//! It runs ordinary jobs, one after another. The coordinator stores what the new node inherits
//! before the old one is removed, so the same command can finish the work from any machine.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`procedure`] | The steps, in order |
//! | [`outcome`] | How it ends, and what is printed then |
//! | [`jobs`] | Builds and runs the job of each step |
//! | [`confirm`] | Shows the new host key and the plan, and asks |
//! | [`situation`] | Decides how far a replacement has got, and whether it may go on |
//! | [`inherit`] | Decides which labels and taints the new Node gets |

mod confirm;
mod inherit;
mod jobs;
mod outcome;
mod procedure;
mod situation;
#[cfg(test)]
mod tests;

use muster_messages::check::Waiver;
use muster_messages::failure::Code;
use muster_messages::job::NodeTarget;
use muster_messages::replacement::ReplacementRequest;
use muster_messages::value::{HostKey, LabelKey, LabelValue, Period, SiteName, Taint};

use self::confirm::Consent;
use self::jobs::Jobs;
use self::procedure::Procedure;
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, JoinFlags, RunFlags, SshFlags, parse_pair};
use crate::process::interruption;
use crate::run::JobOptions;
use crate::run::cluster_query::{resolve_cluster, with_cluster_agent};
use crate::{display, service};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Node to replace. Add =HOST if the new machine is at another address
    #[arg(value_name = "NAME[=[USER@]HOST[:PORT]]")]
    node: NodeTarget,
    /// SSH host key or SHA256: fingerprint that the new machine must have. Muster then does not ask for confirmation
    #[arg(long, value_name = "KEY")]
    host_key: Option<HostKey>,
    /// Do not ask for confirmation, and trust the host key that the new machine shows
    #[arg(short, long)]
    yes: bool,
    /// Continue an unfinished replacement with a machine at another address
    #[arg(long)]
    take_over: bool,
    /// Run the checks and show the plan, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Continue even if the check with this code fails, such as host.swap (repeatable)
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    waive: Vec<Waiver>,
    /// How long to wait for the old Node's pods to be evicted [default: 5m]
    #[arg(long, value_name = "TIME")]
    drain_timeout: Option<Period>,
    /// Site that the new machine is in [default: the old one's]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// Label to add to those of the old Node (repeatable)
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// Taint to add to those of the old Node (repeatable)
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    #[command(flatten)]
    join: JoinFlags,
    #[command(flatten)]
    ssh: SshFlags,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    refuse_waiver_of_readiness(&args.waive)?;
    let (mut template, sources) = args.join.into_parts()?;
    template.defaults.labels = args.labels.into_iter().collect();
    template.defaults.taints = args.taints;

    let mut target = args.node;
    target.host_key = args.host_key;
    target.reach.site = args.site;
    target.reach.credential = template.defaults.reach.credential.take();
    target.reach.user = target.reach.user.or(args.ssh.user.clone());

    let mut run = RunFlags::default();
    run.ssh = args.ssh;
    let options = JobOptions { run, sources };
    template.common.waive = args.waive;
    template.common.dry_run = args.dry_run;

    let consent = Consent {
        trusts_any_key: args.yes,
        takes_over: args.take_over,
    };
    service::announce_mode(global)?;
    let interrupted = interruption();

    let replace = with_cluster_agent(global, async |client, scope| {
        let cluster = resolve_cluster(client, scope, global.cluster.name()).await?;
        let managed = global.cluster.managed();
        template.common.cluster.clone_from(&cluster);
        let name = target.name.clone();

        let procedure = Procedure {
            client,
            scope,
            request: ReplacementRequest::new(cluster.unwrap_or_default(), managed, name),
            target: &target,
            consent,
            jobs: Jobs::new(template, args.drain_timeout, &options, global),
        };
        Box::pin(procedure.run(global.output)).await
    });

    // A job listens for Ctrl-C only while it is followed, and the next one must not start.
    tokio::select! {
        biased;
        () = interrupted => {
            let job = if global.is_embedded()? { "" } else { "a job that has started keeps running; " };
            display::note(&format!("interrupted; {job}to finish the replacement, run the same command again"));
            Ok(Status::Interrupted)
        }
        status = replace => status,
    }
}

fn refuse_waiver_of_readiness(waivers: &[Waiver]) -> Result<()> {
    let alive = Code::NODE_ALIVE.to_string();
    if waivers.iter().any(|waiver| **waiver == alive) {
        return Err(Error::bad_input(
            "a node that is Ready can't be replaced; shut its machine down, and remove --waive \
             node.alive",
        ));
    }
    Ok(())
}
