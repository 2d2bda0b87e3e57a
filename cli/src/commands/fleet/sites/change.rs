//! `muster sites set`, `retire` and `restore`.

use muster_client::Client;
use muster_messages::api::sites::{SiteChange, SiteStatus};
use muster_messages::task::QueueScope;
use muster_messages::value::{SiteName, SitePattern};

use super::{SITES_NAMED, select, with_any_cluster_agent};
use crate::display::{self, Format, count, first_few};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, ScheduleFlags};
use crate::prompt;

#[derive(clap::Args)]
pub(super) struct SetArgs {
    /// Names of sites, or patterns such as 'shop-01*,!shop-013'
    #[arg(value_name = "SITE", required = true)]
    sites: Vec<SitePattern>,
    #[command(flatten)]
    schedule: ScheduleFlags,
    /// Remove the maintenance window
    #[arg(long, conflicts_with = "window")]
    no_window: bool,
    /// Stop expecting the hosts that were in the inventory at enrollment, and have not joined
    #[arg(long)]
    forget_unjoined: bool,
}

#[derive(clap::Args)]
pub(super) struct RetireArgs {
    /// Names of sites, or patterns such as 'shop-01*,!shop-013'
    #[arg(value_name = "SITE", required = true)]
    sites: Vec<SitePattern>,
    /// Do not ask for confirmation if a pattern matches several sites
    #[arg(short, long)]
    yes: bool,
}

pub(super) async fn set(args: &SetArgs, global: &GlobalFlags) -> Result<Status> {
    let mut change = SiteChange::default();
    change.time_zone.clone_from(&args.schedule.time_zone);
    change.window = args.schedule.window;
    change.no_window = args.no_window;
    change.forget_unjoined = args.forget_unjoined;
    if change == SiteChange::default() {
        return Err(Error::bad_input(
            "say what to change: pass --time-zone, --window, --no-window or --forget-unjoined",
        ));
    }

    with_any_cluster_agent(global, async |client, scope| {
        let selected = Selected::find(&args.sites, &change, client, scope).await?;
        selected.change("changed", global.output).await
    })
    .await
}

pub(super) async fn retire(args: &RetireArgs, global: &GlobalFlags) -> Result<Status> {
    let mut change = SiteChange::default();
    change.retired = Some(true);

    with_any_cluster_agent(global, async |client, scope| {
        let selected = Selected::find(&args.sites, &change, client, scope).await?;
        let has_wide_pattern = selected.sites.len() > args.sites.len();
        if has_wide_pattern && !args.yes && !confirm_retirement(&selected.sites)? {
            return Ok(Status::Failure);
        }

        let status = selected.change("retired", global.output).await?;
        mention_nodes(&selected.sites);
        mention_credentials(&selected.sites);
        Ok(status)
    })
    .await
}

pub(super) async fn restore(patterns: &[SitePattern], global: &GlobalFlags) -> Result<Status> {
    let mut change = SiteChange::default();
    change.retired = Some(false);

    with_any_cluster_agent(global, async |client, scope| {
        let selected = Selected::find(patterns, &change, client, scope).await?;
        selected.change("restored", global.output).await
    })
    .await
}

/// The sites that a command is about to change.
struct Selected<'a> {
    client: &'a Client,
    scope: &'a QueueScope,
    change: &'a SiteChange,
    /// Their rows before the change, sorted by name.
    sites: Vec<SiteStatus>,
}

impl<'a> Selected<'a> {
    async fn find(
        patterns: &[SitePattern],
        change: &'a SiteChange,
        client: &'a Client,
        scope: &'a QueueScope,
    ) -> Result<Self> {
        let listed = client.sites(scope).await?.complete()?;

        // The list lacks the sites outside the user's scope. The coordinator's refusal says why.
        let mut unlisted = change.clone();
        unlisted.sites = patterns.iter().filter_map(SitePattern::as_name).collect();
        (unlisted.sites).retain(|name| listed.iter().all(|row| row.site != *name));
        if client.has_limited_scope() && !unlisted.sites.is_empty() {
            client.change_sites(&unlisted, scope).await?;
        }

        Ok(Self {
            client,
            scope,
            change,
            sites: select(listed, patterns)?,
        })
    }

    /// Changes the sites. It prints the names of those that are now `done`, or for JSON all rows.
    async fn change(&self, done: &str, format: Format) -> Result<Status> {
        let mut change = self.change.clone();
        change.sites = self.sites.iter().map(|row| row.site.clone()).collect();
        let changed = self.client.change_sites(&change, self.scope).await?;

        if format == Format::Table {
            display::result(&summary(&changed, self.sites.len(), done));
        } else {
            let mut rows = self.client.sites(self.scope).await?.complete()?;
            rows.retain(|row| change.sites.binary_search(&row.site).is_ok());
            display::json_list(format, &rows);
        }
        Ok(Status::Success)
    }
}

fn summary(changed: &[SiteName], selected: usize, done: &str) -> String {
    let unchanged = count(selected.saturating_sub(changed.len()), "site");
    if changed.is_empty() {
        return format!("{unchanged} needed no change");
    }

    let names = first_few(changed, SITES_NAMED);
    let mut line = format!("{done} {}: {names}", count(changed.len(), "site"));
    if changed.len() < selected {
        line += &format!("; {unchanged} needed no change");
    }
    line
}

fn confirm_retirement(sites: &[SiteStatus]) -> Result<bool> {
    let names = first_few(sites.iter().map(|row| &row.site), SITES_NAMED);
    let sites = count(sites.len(), "site");
    if !prompt::is_possible() {
        return Err(Error::bad_input(format!(
            "there is no terminal to ask for confirmation; pass --yes to retire {sites}: {names}"
        )));
    }
    Ok(prompt::confirm(&format!("Retire {sites}: {names}?")))
}

/// Says that retiring has not revoked the credentials.
fn mention_credentials(sites: &[SiteStatus]) {
    if let Some(row) = sites.iter().find(|row| row.credential_expires.is_some()) {
        display::advice(&format!(
            "note: the agent of a retired site can still connect; to prevent that, run `muster \
             revoke --site {}`",
            row.site
        ));
    }
}

/// Says that retiring has not removed the nodes.
fn mention_nodes(sites: &[SiteStatus]) {
    let has_nodes = |row: &&SiteStatus| row.unknown > 0 || !row.kubelet_versions.is_empty();
    if let Some(row) = sites.iter().find(has_nodes) {
        display::advice(&format!(
            "note: the nodes of a retired site stay in their cluster; remove them with `muster \
             leave --site {}`, and add --unreachable if the hosts are gone",
            row.site
        ));
    }
}
