//! `muster audit`: lists who asked for what.

use jiff::Timestamp;
use muster_messages::api::audit::{AuditEntry, AuditRequest};
use muster_messages::value::{Moment, SitePattern};

use crate::display::{self, OrWarn, or_dash};
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, parse_past_time};
use crate::run::JobName;
use crate::service;

/// How many targets a row names before it says "and N more".
const TARGETS_NAMED: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Args {
    /// Only entries about this node, or about this address if the request gave no name
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only entries about these sites, such as 'shop-1*' (repeatable)
    #[arg(long = "site", value_name = "PATTERN")]
    sites: Vec<SitePattern>,
    /// Only entries of this user. For USER@HOST, USER is enough
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only entries with this action, such as join, exec, ssh or cancel
    #[arg(long, value_name = "ACTION")]
    action: Option<String>,
    /// Only entries about this job: its ID, a prefix of it, or "latest"
    #[arg(long, value_name = "JOB")]
    job: Option<JobName>,
    /// Only entries since this time: 2h (ago), 2027-01-31 or 2027-01-31T22:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    since: Option<Timestamp>,
    /// Only entries before this time, written as for --since
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    until: Option<Timestamp>,
    /// Only requests that were refused for lack of a right
    #[arg(long)]
    refused: bool,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut filters = AuditRequest::default();
    filters.node = args.node;
    filters.site = (!args.sites.is_empty()).then(|| args.sites.into_iter().collect());
    filters.user = args.user;
    filters.action = args.action;
    filters.since = args.since.map(Moment);
    filters.until = args.until.map(Moment);
    filters.refused = args.refused;
    // A default cluster must not hide entries.
    filters.cluster = global.cluster.for_list(true).name();

    let entries = service::with_client(global, async |client| {
        // An entry outlasts its job, so a prefix is not looked up among the jobs.
        filters.job = match args.job {
            Some(JobName::Prefix(id)) => Some(id),
            Some(latest) => Some(latest.resolve(client, &global.cluster).await?),
            None => None,
        };
        Ok(client.audit(&filters).await?.or_warn())
    })
    .await?;

    let header = [
        "TIME", "USER", "ACTION", "TARGETS", "JOB", "OUTCOME", "DETAIL",
    ];
    display::list(global.output, &entries, header, row);
    Ok(Status::Success)
}

fn row(entry: &AuditEntry) -> [String; 7] {
    let dry_run = if entry.dry_run { " (dry run)" } else { "" };
    let names = entry.targets.iter().map(|target| &target.name);
    let targets = (!entry.targets.is_empty()).then(|| display::first_few(names, TARGETS_NAMED));
    let code = entry.code.as_ref().map(ToString::to_string);

    [
        format!("{:.0}", entry.at),
        display::user_label(&entry.user, !entry.verified),
        format!("{}{dry_run}", entry.action),
        or_dash(targets),
        or_dash(entry.job.as_ref()),
        entry.outcome.to_string(),
        or_dash(entry.detail.clone().or(code)),
    ]
}
