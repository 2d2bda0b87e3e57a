//! Refuses an embedded job that would reach one machine for hosts of different sites.
//!
//! Sites behind NAT reuse addresses, and only each site's own agent can tell them apart. An
//! embedded job connects from this machine, so it would take one local host for all of them.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use muster_agent::Access;
use muster_messages::job::{Host, Job};
use muster_messages::value::SiteName;
use muster_ssh::Destination;

use crate::error::{Error, Result};

const CONCURRENT_LOOKUPS: usize = 50;
/// How long all DNS lookups may take together. A name without an answer is compared as text.
const LOOKUP_TIME: Duration = Duration::from_secs(10);

/// Where an SSH connection goes, and by which route.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Connection {
    host: String,
    port: u16,
    /// The jump hosts or the proxy command. It is `None` for a direct connection.
    route: Option<String>,
}

impl Connection {
    /// Applies ssh_config and `--jump`. Returns `None` if that fails, which the task then reports.
    fn to(host: &Host, access: &Access) -> Option<Self> {
        let reach = &host.settings.reach;
        let user = reach.user.as_ref().map(ToString::to_string);
        let destination = Destination {
            host: host.address.to_string(),
            user: user.or_else(|| access.user.clone()),
            port: reach.port.map(u16::from),
        };
        let setup = &access.setup;
        let settings = setup.config.resolve(&destination, &setup.local_user).ok()?;

        let jump = setup.jump.clone().or(settings.proxy_jump);
        // Apart from the host and the port, these tokens are all that can differ between hosts.
        let command = settings.proxy_command.map(|command| {
            let alias = settings.host_key_alias.as_ref();
            command
                .replace("%n", &destination.host)
                .replace("%k", alias.unwrap_or(&destination.host))
                .replace("%r", &settings.user)
        });

        Some(Self {
            host: settings.host_name.to_lowercase(),
            port: settings.port,
            route: jump.filter(|hops| hops != "none").or(command),
        })
    }
}

/// One host of the job.
struct SiteHost {
    name: String,
    site: SiteName,
    connection: Connection,
}

/// Fails if two sites have a host at the same address and port, reached by the same route.
pub(super) async fn refuse_shared_addresses(job: &Job, access: &Access) -> Result<()> {
    let targets = job.targets();
    if targets.iter().all(|target| target.site == targets[0].site) {
        return Ok(());
    }

    let mut hosts = Vec::new();
    for (index, target) in targets.into_iter().enumerate() {
        if let Some(host) = job.spec().host(index, None)
            && let Some(connection) = Connection::to(&host, access)
        {
            hosts.push(SiteHost {
                name: host
                    .name
                    .map_or_else(|| host.address.to_string(), |name| name.to_string()),
                site: target.site,
                connection,
            });
        }
    }
    resolve_names(&mut hosts).await;

    let mut first_by_connection = HashMap::new();
    for host in &hosts {
        let first = *first_by_connection.entry(&host.connection).or_insert(host);
        if first.site != host.site {
            return Err(shared_address(first, host));
        }
    }
    Ok(())
}

/// Replaces the name of each directly reached host with its IP address.
async fn resolve_names(hosts: &mut [SiteHost]) {
    let mut direct: Vec<_> = hosts.iter_mut().map(|host| &mut host.connection).collect();
    direct.retain(|connection| connection.route.is_none());

    let names: BTreeSet<_> = direct.iter().map(|found| found.host.clone()).collect();
    let addresses: HashMap<_, _> = stream::iter(names)
        .map(async |name| {
            let found = tokio::net::lookup_host((name.clone(), 0)).await.ok()?;
            let address = found.map(|found| found.ip()).min()?;
            Some((name, address))
        })
        .buffer_unordered(CONCURRENT_LOOKUPS)
        .take_until(tokio::time::sleep(LOOKUP_TIME))
        .filter_map(std::future::ready)
        .collect()
        .await;

    for connection in direct {
        if let Some(address) = addresses.get(&connection.host) {
            connection.host = address.to_string();
        }
    }
}

fn shared_address(first: &SiteHost, second: &SiteHost) -> Error {
    let Connection { host, port, .. } = &first.connection;
    Error::bad_input(format!(
        "{} in site {} and {} in site {} are both at {host}, port {port}. Without a service, \
         Muster connects from this machine, so it would reach the same host for both. To use each \
         site's agent, select a service with `muster context use NAME` or --creds. If this machine \
         is in one of the sites, select only that one, as in --site {}",
        first.name, first.site, second.name, second.site, first.site
    ))
}
