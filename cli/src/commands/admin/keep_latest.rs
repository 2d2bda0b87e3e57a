//! Keeps `revoke --keep-latest` from cutting off an agent that lacks its new credentials.

use jiff::Timestamp;
use muster_broker::{Deployment, Replacement, credential_name};
use muster_messages::api::sites::{SiteState, SiteStatus};
use muster_messages::permission::Party;
use muster_messages::task::QueueScope;

use super::register::connect;
use crate::display;
use crate::error::{Error, Result};
use crate::flags::GlobalFlags;

/// Fails if the agent or coordinator of `parties` is known to have only earlier credentials.
pub(super) async fn check_installed(
    deployment: &Deployment,
    parties: &[Party],
    global: &GlobalFlags,
) -> Result<()> {
    // A person's old credentials are revoked to take rights away, which must not wait for them.
    if matches!(parties, [Party::Operator(_) | Party::Subscriber(_)]) {
        return Ok(());
    }
    let name = credential_name(parties);

    let server = global.endpoint().ok().flatten();
    let replacement = deployment.replacement(parties, server).await;
    let replacement = replacement.map_err(|error| {
        Error::from(error).with_hint(&format!(
            "nothing was revoked, since {name} may still use its earlier credentials; pass --nats \
             if the server has another address, or --force to revoke them anyway"
        ))
    })?;

    match replacement {
        Replacement::Pending(issued) => Err(refusal(&format!(
            "{name} is connected only with the credentials that were issued at {issued}"
        ))),
        Replacement::Unknown(expiries) => {
            check_offline_sites(deployment, parties, &expiries, global).await
        }
        _ => Ok(()),
    }
}

/// Fails if a site's agent was last seen with a credential that expires at one of `expiries`.
async fn check_offline_sites(
    deployment: &Deployment,
    parties: &[Party],
    expiries: &[Timestamp],
    global: &GlobalFlags,
) -> Result<()> {
    if !parties.iter().any(|party| matches!(party, Party::Site(_))) {
        note_unknown(parties, "it is not connected");
        return Ok(());
    }
    let sites = match list_sites(deployment, global).await {
        Ok(sites) => sites,
        Err(error) => {
            note_unknown(parties, error.message());
            return Ok(());
        }
    };

    let has_earlier = |site: &&SiteStatus| {
        parties.contains(&Party::Site(site.site.clone()))
            && matches!(site.state, SiteState::Offline | SiteState::Online)
            && site
                .credential_expires
                .is_some_and(|it| expiries.contains(&it))
    };
    match sites.iter().find(has_earlier) {
        Some(SiteStatus { site, .. }) => Err(refusal(&format!(
            "the agent of site {site} is not connected, and was last seen with earlier credentials"
        ))),
        None => Ok(()),
    }
}

async fn list_sites(deployment: &Deployment, global: &GlobalFlags) -> Result<Vec<SiteStatus>> {
    let client = connect(deployment, global).await?;
    Ok(client.sites(&QueueScope::shared()).await?.value)
}

fn note_unknown(parties: &[Party], cause: &str) {
    display::note(&format!(
        "note: it is not known whether {} has its new credentials: {cause}",
        credential_name(parties)
    ));
}

fn refusal(cause: &str) -> Error {
    Error::bad_input(format!(
        "{cause}, so nothing was revoked; install the new credentials there first, or pass --force \
         to cut it off"
    ))
}
