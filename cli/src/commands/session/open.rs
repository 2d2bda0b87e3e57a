//! Opens a session, on a service or with an embedded agent, and closes it again.

use std::time::Duration;

use muster_agent::{Access, Agent, SiteConfig};
use muster_bus::relay::Link;
use muster_client::{Client, SessionDestination};
use muster_messages::api::session::GrantedSession;
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::SessionMode;
use muster_messages::task::QueueScope;
use muster_messages::value::SiteName;

use crate::display::{self, Format};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::cluster_query::read_fleet;
use crate::service::{self, embedded_agent};

/// The exit status after a failure at the site or on the way to it, as in OpenSSH.
const FAILED: Status = Status::Remote(255);

/// How a session has ended.
pub(super) enum End {
    /// The command is to exit with this status, and say nothing.
    Exit(Status),
    /// The user has ended it early. The command is to exit with this status, and say nothing.
    Canceled(Status),
    /// The session could not start, or has broken.
    Failed(Failure),
}

/// Opens a session, has `relay` use it, and returns the command's exit status.
///
/// `embedded` is how this machine reaches hosts. It must be given if there is no service.
pub(super) async fn with_session(
    mode: SessionMode,
    mut destination: SessionDestination,
    embedded: Option<Access>,
    global: &GlobalFlags,
    relay: impl AsyncFnOnce(&Link, &GrantedSession) -> Result<End>,
) -> Result<Status> {
    service::with_client_quietly(global, async |client| {
        let Some(access) = embedded else {
            return run(client, mode, destination, &QueueScope::shared(), relay).await;
        };

        let scope = embedded_agent::unique_scope();
        let sites = possible_sites(client, &mut destination, global).await?;
        let agent = start_agent(client, &scope, sites, access, global).await?;
        let status = run(client, mode, destination, &scope, relay).await;
        agent.stop(Duration::ZERO).await;
        status
    })
    .await
}

/// Prints an error as text whatever `--output` says, since standard output belongs to the session.
pub(super) fn report_on_stderr(result: Result<Status>) -> Status {
    result.unwrap_or_else(|error| error.report(Format::Table))
}

async fn run(
    client: &Client,
    mode: SessionMode,
    destination: SessionDestination,
    scope: &QueueScope,
    relay: impl AsyncFnOnce(&Link, &GrantedSession) -> Result<End>,
) -> Result<Status> {
    let end = match client.open_session(mode, destination, scope).await {
        Ok((link, granted)) => {
            let end = relay(&link, &granted).await;
            link.close(failure_to_report(&end)).await;
            end?
        }
        Err(muster_client::Error::SessionRefused(failure)) => End::Failed(failure),
        Err(error) => return Err(error.into()),
    };

    match end {
        End::Exit(status) | End::Canceled(status) => Ok(status),
        End::Failed(failure) => {
            display::advice(&format!("error: {failure}; {}", failure.fix));
            Ok(FAILED)
        }
    }
}

/// Returns what the site's agent is to report for the audit log, unless all went well.
fn failure_to_report(end: &Result<End>) -> Option<Failure> {
    let (code, message) = match end {
        Ok(End::Exit(_)) => return None,
        Ok(End::Failed(failure)) => return Some(failure.clone()),
        Ok(End::Canceled(_)) => (Code::SESSION_CANCELED, "the user ended the session early"),
        // The error's own text could quote a secret.
        Err(_) => (Code::SESSION_LOST, "muster failed on the user's machine"),
    };
    Some(Failure::new(code, message, "connect again"))
}

/// Returns the sites that the coordinator may choose for the destination.
///
/// If only the cluster knows the node, its address is looked up and added to the destination.
async fn possible_sites(
    client: &Client,
    destination: &mut SessionDestination,
    global: &GlobalFlags,
) -> Result<Vec<SiteName>> {
    let default_site = SiteName::from(&destination.cluster.clone().unwrap_or_default());
    let mut sites = Vec::new();

    if let Some(node) = &destination.node {
        let records = client.hosts_named(std::slice::from_ref(&node.name)).await?;
        sites.extend(records.value.into_iter().map(|record| record.route.site));
        sites.extend(node.reach.site.clone());

        if sites.is_empty() && destination.host.is_none() {
            let hint = format!("only the cluster can tell the address of {}", node.name);
            let fleet = read_fleet(global)
                .await
                .map_err(|error| error.with_hint(&hint))?;
            let found = fleet.into_iter().find(|found| found.name == node.name);
            let route = found.and_then(|found| {
                let site = found.site().unwrap_or(default_site.clone());
                found.node?.route_in(&site)
            });
            destination.host = node.host(route.as_ref(), None);
        }
    }

    let host = destination.host.as_ref();
    let site = host.and_then(|host| host.settings.reach.site.clone());
    sites.push(site.unwrap_or(default_site));
    sites.sort();
    sites.dedup();
    Ok(sites)
}

async fn start_agent(
    client: &Client,
    scope: &QueueScope,
    sites: Vec<SiteName>,
    access: Access,
    global: &GlobalFlags,
) -> Result<Agent> {
    let state = global.open_state()?;
    let mut config = embedded_agent::base_config(&state, scope)?;
    config.site = Some(SiteConfig {
        sites,
        access,
        capacity: 1,
    });
    Ok(Agent::start(client.bus().clone(), config).await?)
}
