//! `muster inventory`: an inventory as it is read.

use std::collections::BTreeSet;

use muster_messages::job::Host;
use muster_messages::value::SiteName;
use serde_json::{Value, json};

use crate::display;
use crate::error::{Result, Status};
use crate::flags::{Common, Format, InventoryFlags};

#[derive(clap::Args)]
#[command(mut_arg("inventory", |flag| flag.required(true)))]
pub(crate) struct Args {
    /// Only this site; an inventory with no sites is put in it
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    #[command(flatten)]
    inventory: InventoryFlags,
}

pub(super) fn run(args: &Args, common: &Common) -> Result<Status> {
    let hosts = args.inventory.hosts(&[], args.site.as_ref())?;
    let entry = |Host {
                     name,
                     address,
                     settings,
                     ..
                 }: &Host| {
        let reach = &settings.reach;
        json!({"name": name, "address": address, "port": reach.port, "user": reach.user, "site": reach.site, "labels": settings.labels})
    };
    let entries: Vec<_> = hosts.iter().map(entry).collect();
    display::list(
        common.output,
        &entries,
        ["NAME", "ADDRESS", "PORT", "USER", "SITE", "LABELS"],
        |entry| {
            ["name", "address", "port", "user", "site", "labels"].map(|field| cell(&entry[field]))
        },
    );
    if common.output == Format::Table {
        let sites: BTreeSet<_> = hosts.iter().map(|host| &host.settings.reach.site).collect();
        display::note(&format!(
            "{} in {}",
            display::count(hosts.len(), "host"),
            display::count(sites.len(), "site")
        ));
    }
    Ok(Status::Success)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Object(labels) => labels
            .iter()
            .map(|(key, value)| format!("{key}={}", cell(value)))
            .collect::<Vec<_>>()
            .join(","),
        other => other.to_string(),
    }
}
