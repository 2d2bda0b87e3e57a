//! `muster diff`: shows how a cluster differs from an inventory.

use crate::display::{self, Format};
use crate::error::{Result, Status};
use crate::flags::{DriftFlags, GlobalFlags};
use crate::run::DriftCheck;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Exit with status 4 if there is a difference
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    selection: DriftFlags,
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    let plan = DriftCheck::new(&args.selection, global)?.plan().await?;

    if global.output == Format::Table {
        display::result(&display::describe_plan(&plan));

        let work = &plan.work;
        let sync = args.selection.sync_command();
        if !work.removals.is_empty() {
            display::advice(&format!("to apply the changes, run `{sync} --prune`"));
        } else if !work.joins.is_empty() || !work.changes.is_empty() {
            display::advice(&format!("to apply the changes, run `{sync}`"));
        }
    } else {
        display::document(global.output, &plan);
    }

    if args.exit_code && plan.drift {
        return Ok(Status::Drift);
    }
    Ok(Status::Success)
}
