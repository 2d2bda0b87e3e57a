//! `muster sync`: makes a cluster match an inventory, with `Join`, `Sync` and `Leave` jobs.

mod phases;
mod runner;

use muster_messages::job::Leave;
use muster_messages::value::Period;
use serde::Serialize;

use self::phases::{JobBuilder, Phase};
use self::runner::{HandlerFor, Runner};
use crate::display::{self, Format, count};
use crate::drift::{Action, Plan};
use crate::error::{Error, Result, Status};
use crate::flags::{DriftFlags, GlobalFlags, JoinFlags, RunFlags};
use crate::run::{DriftCheck, JobOptions};
use crate::{prompt, service};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also drain, reset and remove the nodes that Muster manages and the inventory does not list
    #[arg(long)]
    prune: bool,
    /// Most nodes that --prune may remove. With more, nothing is changed [default: 10% of the selected nodes, from 1 to 10]
    #[arg(long, value_name = "N", requires = "prune")]
    max_prune: Option<usize>,
    /// How long to wait for a pruned node's pods to be evicted [default: 5m]
    #[arg(long, value_name = "TIME", requires = "prune")]
    drain_timeout: Option<Period>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    selection: DriftFlags,
    #[command(flatten, next_help_heading = None)]
    run: RunFlags,
    #[command(flatten, next_help_heading = None)]
    join: JoinFlags,
}

/// What `-o json` prints.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    plan: &'a Plan,
    jobs: Vec<serde_json::Value>,
}

pub(super) async fn run(
    args: Args,
    global: &GlobalFlags,
    handler_for: HandlerFor,
) -> Result<Status> {
    let (join, sources) = args.join.into_parts()?;
    let options = JobOptions {
        run: args.run,
        sources,
    };
    if options.run.submit.detach && global.is_embedded()? {
        return Err(service::detach_needs_service());
    }

    let mut leave = Leave::default();
    leave.defaults.credential = join.defaults.reach.credential.clone();
    leave.settings.drain_timeout = args.drain_timeout;

    let check = DriftCheck::new(&args.selection, global)?;
    let plan = check.plan().await?;
    let builder = JobBuilder {
        confirmed: &plan,
        join,
        leave: args.prune.then_some(leave),
    };
    let must_ask = !args.yes && !options.run.dry_run && builder.has_work();
    show_plan(&plan, global.output, must_ask);

    if args.prune {
        let limit = plan.work.check_prune_limit(args.max_prune);
        limit.map_err(Error::bad_input)?;
    }
    check_jobs(&builder, &options, global)?;

    let mut runner = Runner::new(&check, &builder, handler_for, &options, global);
    let mut status = if must_ask && !confirm(&builder)? {
        display::note("nothing was changed");
        Status::Failure
    } else {
        runner.run(must_ask).await?
    };

    if !args.prune && status == Status::Success {
        mention_unpruned(&plan, &args.selection);
        // A renamed host can't join while its old node is there.
        status = Status::success_if(!plan.work.joins.iter().any(|join| join.is_renamed));
    }
    if global.output == Format::Json {
        let jobs = runner.into_results();
        display::document(global.output, &Report { plan: &plan, jobs });
    }
    Ok(status)
}

fn show_plan(plan: &Plan, format: Format, must_ask: bool) {
    if format == Format::Table {
        return display::result(&display::describe_plan(plan));
    }
    if format == Format::Jsonl {
        display::document(format, plan);
    }
    if must_ask {
        display::note(&display::describe_plan(plan));
    }
}

/// Fails if any of the jobs would be refused, before the first one has changed anything.
fn check_jobs(builder: &JobBuilder<'_>, options: &JobOptions, global: &GlobalFlags) -> Result<()> {
    for phase in Phase::ALL {
        for mut job in builder.jobs(phase, builder.confirmed) {
            options.run.write_into(&mut job, global);
            let problems = job.problems();
            if !problems.is_empty() {
                return Err(problems.into());
            }
        }
    }

    let work = &builder.confirmed.work;
    if options.run.submit.detach && builder.removals() > 0 && !work.joins.is_empty() {
        return Err(Error::bad_input(
            "--prune waits until the joins have succeeded, which it can't do with --detach; leave \
             out --detach, or leave out --prune until the hosts have joined",
        ));
    }
    Ok(())
}

fn confirm(builder: &JobBuilder<'_>) -> Result<bool> {
    if !prompt::is_possible() {
        return Err(Error::bad_input(
            "there is no terminal to ask for confirmation; pass --yes to make these changes, or \
             --dry-run to check them",
        ));
    }

    let plan = builder.confirmed;
    let is_change = |action| matches!(action, Action::Set | Action::Remove);
    let changes = plan.differences.iter().filter(|it| is_change(it.action));

    let mut steps = Vec::new();
    for (number, verb, noun) in [
        (builder.joins(), "join or recheck", "host"),
        (changes.count(), "make", "label or taint change"),
        (builder.removals(), "drain, reset and delete", "node"),
    ] {
        if number > 0 {
            steps.push(format!("{verb} {}", count(number, noun)));
        }
    }
    Ok(prompt::confirm(&format!(
        "This will {}. Continue?",
        steps.join("; ")
    )))
}

fn mention_unpruned(plan: &Plan, selection: &DriftFlags) {
    if !plan.work.removals.is_empty() {
        display::advice(&format!(
            "note: to remove the {} that the inventory does not list, run `{} --prune`",
            count(plan.work.removals.len(), "node"),
            selection.sync_command()
        ));
    }
}
