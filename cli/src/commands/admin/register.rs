//! Tells the service about a deployment's sites, after `enroll` or `revoke` has changed them.

use std::collections::BTreeSet;
use std::time::Duration;

use muster_broker::Deployment;
use muster_client::Client;
use muster_messages::failure::Code;
use muster_messages::value::SiteName;
use muster_ssh::quote;

use crate::error::{Error, Result};
use crate::flags::GlobalFlags;
use crate::{display, service};

/// How long to try to reach NATS. The machine with the root keys may have no route to it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Sends all of the deployment's sites, which includes those that earlier commands could not send.
///
/// Returns the sites that are retired. The credentials work either way, so a failure only prints a
/// note.
pub(super) async fn register(deployment: &Deployment, global: &GlobalFlags) -> BTreeSet<SiteName> {
    match send(deployment, global).await {
        Ok(retired) => retired.into_iter().collect(),
        Err(error) => {
            tracing::debug!("{}", error.message());
            note_not_registered(deployment, reason(&error));
            BTreeSet::new()
        }
    }
}

async fn send(deployment: &Deployment, global: &GlobalFlags) -> Result<Vec<SiteName>> {
    let client = connect(deployment, global).await?;
    Ok(client.register_sites(&deployment.sites()).await?)
}

/// Connects to the service with the deployment's own credentials.
pub(super) async fn connect(deployment: &Deployment, global: &GlobalFlags) -> Result<Client> {
    // Only the address is needed, so the user's own credentials may be unusable.
    let server = global.endpoint().ok().flatten();
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, deployment.connect_to_register(server));
    let bus = connected
        .await
        .map_err(|_| Error::unreachable("NATS did not answer"))??;

    Ok(Client::new(bus, &service::author()).without_retries())
}

fn reason(error: &Error) -> &str {
    if error.has_code(&Code::SERVICE_UNREACHABLE) {
        "no coordinator could be reached"
    } else {
        error.message()
    }
}

/// Says why the sites were not registered, and how to register them later.
pub(super) fn note_not_registered(deployment: &Deployment, reason: &str) {
    let file = deployment.sites_file();
    display::note(&format!(
        "note: the service's list of sites is not updated yet, because {reason}. A coordinator \
         that uses the credentials in {} updates it by itself. For any other, run:\n  muster \
         sites import {}",
        deployment.path("coordinator").display(),
        quote(&file.to_string_lossy()),
    ));
}
