//! `muster pins`: lists the pinned SSH host keys, or deletes some.

use std::collections::HashMap;

use muster_client::Client;
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::pins::{Pin, PinId, PinnedHost, UnpinRequest};
use muster_messages::value::{HostPort, NodeName, SiteName, SitePattern};
use serde::Serialize;

use crate::display::{self, Format, OrWarn, or_dash};
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::service;

#[derive(clap::Subcommand)]
enum Action {
    /// Delete pinned SSH host keys
    #[command(aliases = ["rm", "remove"])]
    Delete {
        /// Pins to delete, each by its address, its node's name or its ID
        #[arg(required = true, value_name = "HOST[:PORT]|NAME|ID")]
        pins: Vec<String>,
        /// Site of the pins, if several sites have such a pin
        #[arg(long, value_name = "NAME")]
        site: Option<SiteName>,
    },
}

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    /// Only the pins of these sites, such as 'shop-01*,!shop-013'
    #[arg(long, value_name = "PATTERN")]
    site: Option<SitePattern>,
    #[command(subcommand)]
    action: Option<Action>,
}

/// A pin, with what the host record at its address adds.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedPin {
    #[serde(flatten)]
    pin: Pin,
    fingerprint: String,
    /// The node that is recorded at this address with another key.
    #[serde(skip_serializing_if = "Option::is_none")]
    conflicts_with: Option<NodeName>,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    service::with_client(global, async |client| {
        let mut pins = list(client).await?;

        if let Some(Action::Delete { pins: given, site }) = &args.action {
            pins.retain(|it| site.as_ref().is_none_or(|site| it.pin.site == *site));
            return delete(client, &choose(&pins, given)?, global.output).await;
        }
        if let Some(pattern) = &args.site {
            pins.retain(|it| pattern.matches(&it.pin.site));
        }
        let header = ["SITE", "ADDRESS", "NAME", "FINGERPRINT", "ID", "NOTE"];
        display::list(global.output, &pins, header, ListedPin::row);
        Ok(Status::Success)
    })
    .await
}

async fn list(client: &Client) -> Result<Vec<ListedPin>> {
    let pins = client.pins().await?.or_warn();
    let records = client.hosts().await?.or_warn();

    let mut by_place = HashMap::<_, Vec<_>>::new();
    for record in &records {
        let id = PinId::of_route(&record.route);
        let place = (record.route.site.clone(), id);
        by_place.entry(place).or_default().push(record);
    }

    let mut listed = Vec::new();
    for pin in pins {
        let records = by_place.get(&(pin.site.clone(), pin.id.clone()));
        listed.push(ListedPin::new(pin, records.map_or(&[], Vec::as_slice)));
    }
    listed.sort_by_cached_key(|it| (it.pin.site.clone(), it.address()));
    Ok(listed)
}

/// Returns the pin that each of `given` names. It fails unless each names exactly one.
fn choose<'a>(pins: &'a [ListedPin], given: &[String]) -> Result<Vec<&'a ListedPin>> {
    let mut chosen: Vec<&ListedPin> = Vec::new();
    for text in given {
        let id = text.parse().ok();
        let id = id.or_else(|| Some(PinId::of(&text.parse().ok()?)));
        let is_named = |it: &&ListedPin| {
            Some(&it.pin.id) == id.as_ref() || it.name().is_some_and(|name| **name == **text)
        };

        match pins.iter().filter(is_named).collect::<Vec<_>>()[..] {
            [] => {
                return Err(Error::bad_input(format!(
                    "there is no pin for {text}; `muster pins` lists them"
                )));
            }
            [only] if chosen.iter().any(|it| it.pin == only.pin) => {}
            [only] => chosen.push(only),
            ref several => {
                let sites = display::first_few(several.iter().map(|it| &it.pin.site), 4);
                return Err(Error::bad_input(format!(
                    "there are several pins for {text}, in {sites}; pass --site, and the address \
                     or the ID"
                )));
            }
        }
    }
    Ok(chosen)
}

async fn delete(client: &Client, pins: &[&ListedPin], format: Format) -> Result<Status> {
    for listed in pins {
        client.unpin(&UnpinRequest::new(&listed.pin)).await?;
        if format == Format::Table {
            let place = listed.address().unwrap_or(listed.pin.id.to_string());
            let site = &listed.pin.site;
            display::result(&format!("deleted the pin for {place} in site {site}"));
        }
    }
    if format != Format::Table {
        display::json_list(format, pins);
    }
    Ok(Status::Success)
}

impl ListedPin {
    /// `records` are the host records at the pin's address.
    fn new(mut pin: Pin, records: &[&HostRecord]) -> Self {
        let agrees = |record: &&&HostRecord| record.machine.host_key.is_same_as(&pin.host_key);
        let agreeing = records.iter().find(agrees);
        let conflicting = records.iter().find(|record| record.pinned_key().is_some());
        let conflicting = conflicting.filter(|_| agreeing.is_none());

        // A pin of the first release has no address, but a record with the same ID does.
        if let Some(record) = agreeing.or(records.first()) {
            let at_record = || PinnedHost::from(&Host::from(&record.route));
            let host = pin.host.get_or_insert_with(at_record);
            if agreeing.is_some() {
                host.name = Some(record.machine.name.clone());
            }
        }

        Self {
            fingerprint: pin.host_key.fingerprint(),
            conflicts_with: conflicting.map(|record| record.machine.name.clone()),
            pin,
        }
    }

    fn address(&self) -> Option<String> {
        let host = self.pin.host.as_ref()?;
        Some(HostPort::join(&host.address, host.port))
    }

    fn name(&self) -> Option<&NodeName> {
        self.pin.host.as_ref()?.name.as_ref()
    }

    fn row(&self) -> [String; 6] {
        let conflict = self.conflicts_with.as_ref();
        [
            self.pin.site.to_string(),
            or_dash(self.address()),
            or_dash(self.name()),
            self.fingerprint.clone(),
            self.pin.id.to_string(),
            or_dash(conflict.map(|name| format!("the host record of {name} has another key"))),
        ]
    }
}
