//! One site: its problems, its agent, its next window and its nodes.

use jiff::Timestamp;
use muster_messages::api::sites::{ProblemReason, SiteStatus};
use muster_messages::value::ClusterName;
use serde_json::{Value, json};

use super::nodes;
use super::page::{Page, Problem, required};
use crate::data::Reader;
use crate::view::{Badge, Params, command, command_in};

pub(super) async fn build(reader: &Reader<'_>, params: &Params) -> Result<Page, Problem> {
    let name = params.part("site");
    let (sites, inventory) = futures::join!(reader.sites(), reader.inventory());
    let sites = required(sites)?;
    let inventory = required(inventory)?;
    let Some(site) = sites.iter().find(|site| *site.site == *name) else {
        return Err(Problem::not_found(format!(
            "There is no site {name}, or it is outside your scope."
        )));
    };

    let own = inventory
        .nodes
        .iter()
        .filter(|node| node.site.as_ref() == Some(&site.site));
    let cluster = own.clone().next().map(|node| &node.cluster);
    let badge = Badge::from(site);
    let values = json!({
        "site": site,
        "badge": badge,
        "window": next_window(site, Timestamp::now()),
        "table": nodes::table(reader, own.collect(), params).await,
        "commands": commands(site, cluster),
    });
    let summary = format!(
        "{}. {} of {} nodes are Ready.",
        badge.label, site.ready, site.nodes
    );
    Ok(Page::new("fleet", "site.html", name, values).with_summary(summary))
}

/// Returns a site's window with its current or next opening, or null if it has none.
pub(super) fn next_window(site: &SiteStatus, now: Timestamp) -> Value {
    let Some(window) = &site.window else {
        return Value::Null;
    };
    let opening = window.openings(&site.time_zone.rules(), now).next();
    let opening = opening.filter(|_| !window.is_always_open());
    json!({
        "text": format!("{window} ({})", site.time_zone),
        "is_open": opening.as_ref().is_none_or(|it| it.start <= now),
        "opens": opening.as_ref().map(|it| it.start),
        "closes": opening.as_ref().map(|it| it.end),
    })
}

fn commands(site: &SiteStatus, cluster: Option<&ClusterName>) -> Vec<(&'static str, String)> {
    let name = &*site.site;
    let mut commands = Vec::new();
    for problem in &site.problems {
        commands.extend(match problem.reason {
            ProblemReason::CredentialExpiring => Some((
                "Renew the credential",
                command(&["agents", "renew", "--site", name]),
            )),
            ProblemReason::AgentVersion => Some((
                "Upgrade the agent",
                command(&["agents", "upgrade", "--site", name, "--binary", "./muster"]),
            )),
            _ => None,
        });
    }

    commands.push((
        "Run a command on its nodes",
        command_in(cluster, &["exec", "--site", name, "--", "uptime"]),
    ));
    commands.push((
        "Check for OS updates",
        command_in(cluster, &["patch", "--site", name, "--dry-run"]),
    ));
    if site.window.is_none() {
        let set = command(&["sites", "set", name, "--window", "Mon-Fri 01:00-05:00"]);
        commands.push(("Set a maintenance window", set));
    }
    commands
}
