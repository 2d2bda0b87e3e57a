//! `muster sites`: lists the sites with their health, or changes some of them.

mod change;
mod table;

use std::path::{Path, PathBuf};

use muster_client::Client;
use muster_messages::api::sites::SiteStatus;
use muster_messages::task::QueueScope;
use muster_messages::value::SitePattern;
use serde_json::json;

use self::change::{RetireArgs, SetArgs};
use crate::display::{self, Format, OrWarn};
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::input::read_enrolled_sites;
use crate::run::cluster_query::with_any_cluster_agent;
use crate::service;

/// How many of the existing sites an error names.
const SITES_NAMED: usize = 5;

#[derive(clap::Subcommand)]
enum Action {
    /// Change the time zone or the maintenance window of sites
    Set(SetArgs),
    /// Mark sites as closed, which stops their alerts
    Retire(RetireArgs),
    /// Put retired sites back into use
    Restore {
        /// Names of sites, or patterns such as 'shop-01*,!shop-013'
        #[arg(value_name = "SITE", required = true)]
        sites: Vec<SitePattern>,
    },
    /// Add the sites that were enrolled while the service could not be reached
    Import {
        /// The file coordinator/sites.json of the deployment, or - for standard input
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List only the sites that need attention, and say why
    #[arg(long)]
    unhealthy: bool,
    /// List only the sites that match this pattern, such as 'shop-01*,!shop-013'
    #[arg(long, value_name = "PATTERN")]
    site: Option<SitePattern>,
    #[command(subcommand)]
    action: Option<Action>,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let Some(action) = &args.action else {
        return list(&args, global).await;
    };
    if args.unhealthy || args.site.is_some() {
        return Err(Error::bad_input(
            "--unhealthy and --site are only for the list of sites; name the sites after the \
             command, as in `muster sites retire SITE`",
        ));
    }

    match action {
        Action::Set(args) => change::set(args, global).await,
        Action::Retire(args) => change::retire(args, global).await,
        Action::Restore { sites } => change::restore(sites, global).await,
        Action::Import { file } => import(file, global).await,
    }
}

async fn list(args: &Args, global: &GlobalFlags) -> Result<Status> {
    let fetch = async |client: &Client, scope: &QueueScope| Ok(client.sites(scope).await?);
    let mut sites = with_any_cluster_agent(global, fetch).await?.or_warn();
    if args.site.is_some() {
        sites = select(sites, args.site.as_slice())?;
    }

    if args.unhealthy {
        table::unhealthy(global.output, sites);
    } else {
        table::all(global.output, &sites);
    }
    Ok(Status::Success)
}

async fn import(file: &Path, global: &GlobalFlags) -> Result<Status> {
    let enrolled = read_enrolled_sites(file)?;
    service::announce_mode(global)?;
    let register = async |client: &Client| Ok(client.register_sites(&enrolled).await?);
    service::with_client(global, register).await?;

    let count = enrolled.sites.len();
    match global.output {
        Format::Table => display::result(&format!("imported {}", display::count(count, "site"))),
        format => display::document(format, &json!({"imported": count})),
    }
    Ok(Status::Success)
}

/// Returns the sites that the patterns match together. A term that matches no site is an error.
fn select(mut sites: Vec<SiteStatus>, patterns: &[SitePattern]) -> Result<Vec<SiteStatus>> {
    let pattern = SitePattern::from_iter(patterns.iter().cloned());
    let names = || sites.iter().map(|row| &row.site);
    if let Some(term) = pattern.unused_term(names()) {
        let known = display::first_few(names(), SITES_NAMED);
        return Err(Error::no_match(format!(
            "no site matches {term}; `muster sites` lists the sites, which are: {known}"
        )));
    }

    sites.retain(|row| pattern.matches(&row.site));
    Ok(sites)
}
