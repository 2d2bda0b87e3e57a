//! Keeps `revoke --keep-latest` from revoking earlier credentials that an agent still needs.

use muster_broker::{Deployment, Issued, Usage, credential_name};
use muster_messages::api::AgentInfo;
use muster_messages::api::sites::{SiteState, SiteStatus};
use muster_messages::permission::Party;
use muster_messages::task::{QueueScope, Role};

use super::register::connect;
use crate::display;
use crate::error::{Error, Result};
use crate::flags::GlobalFlags;

/// Fails if an agent or a coordinator of `parties` is known to need earlier credentials.
pub(super) async fn check_installed(
    deployment: &Deployment,
    parties: &[Party],
    global: &GlobalFlags,
) -> Result<()> {
    // A person's old credentials are revoked to take rights away, which must not wait for them.
    if parties.iter().any(Party::is_user) {
        return Ok(());
    }
    let name = credential_name(parties);

    let not_known = |error: Error| {
        error.with_hint(&format!(
            "nothing was revoked, since {name} may still use its earlier credentials; pass --nats \
             if the server has another address, or --force to revoke them anyway"
        ))
    };

    let server = global.endpoint().ok().flatten();
    let usage = deployment.usage(parties, server).await;
    let Some(usage) = usage.map_err(|error| not_known(error.into()))? else {
        return Ok(());
    };
    // Any coordinator can do all of the work, so the new one is enough.
    if parties == [Party::Coordinator] && usage.is_latest_connected {
        return Ok(());
    }
    if let Some(Issued { issued, .. }) = usage.connected_earlier {
        return Err(refusal(&format!(
            "{name} is still connected with the credentials that were issued at {issued}"
        )));
    }

    // Just after a restart of NATS, an agent that is running may not have reconnected yet.
    let (agents, sites) = if parties.iter().any(|party| party.role().is_some()) {
        list(deployment, global).await.map_err(not_known)?
    } else {
        Default::default()
    };
    if let Some(cause) = find_objection(&usage, &agents, &sites) {
        return Err(refusal(&cause));
    }
    if !usage.is_latest_connected && !uses_latest(&usage, &agents) {
        display::note(&format!(
            "note: it is not known whether {name} has its new credentials: it is not connected"
        ));
    }
    Ok(())
}

/// Returns why the earlier credentials may be needed, though none of them is connected.
fn find_objection(usage: &Usage<'_>, agents: &[AgentInfo], sites: &[SiteStatus]) -> Option<String> {
    for earlier in &usage.earlier {
        if let Some(AgentInfo { status, .. }) = agents.iter().find(|agent| uses(agent, earlier)) {
            return Some(format!(
                "the agent {} of {} was last seen with earlier credentials",
                status.agent, status.role
            ));
        }

        // An agent of the first release does not say which credential it has.
        let may_have_it = |site: &&SiteStatus| {
            earlier.parties.contains(&Party::Site(site.site.clone()))
                && site.state == SiteState::Offline
                && site.credential_id.is_none()
                && site.credential_expires == Some(earlier.expires)
        };
        if let Some(SiteStatus { site, .. }) = sites.iter().find(may_have_it) {
            return Some(format!(
                "the agent of site {site} is not connected, and may have only earlier credentials"
            ));
        }
    }

    // A coordinator stores the agents of sites, but forgets those of clusters when it restarts.
    let is_listed = |role: &Role| agents.iter().any(|agent| agent.status.role == *role);
    let mut roles = usage.latest.parties.iter().filter_map(Party::role);
    if let Some(role) = roles.find(|role| matches!(role, Role::Cluster(_)) && !is_listed(role))
        && !usage.is_latest_connected
    {
        return Some(format!(
            "no agent of {role} is connected, and it may have only earlier credentials"
        ));
    }

    if usage.latest.is_renewal && !uses_latest(usage, agents) {
        return Some("no agent is known to have confirmed the renewed credentials".to_owned());
    }
    None
}

fn uses(agent: &AgentInfo, credential: &Issued) -> bool {
    agent.installation.credential_id == Some(credential.id())
}

fn uses_latest(usage: &Usage<'_>, agents: &[AgentInfo]) -> bool {
    agents.iter().any(|agent| uses(agent, usage.latest))
}

async fn list(
    deployment: &Deployment,
    global: &GlobalFlags,
) -> Result<(Vec<AgentInfo>, Vec<SiteStatus>)> {
    let client = connect(deployment, global).await?;
    let agents = client.agent_details().await?.value;
    let sites = client.sites(&QueueScope::shared()).await?.value;
    Ok((agents, sites))
}

fn refusal(cause: &str) -> Error {
    Error::bad_input(format!(
        "{cause}, so nothing was revoked; first install the new credentials there or run `muster \
         agents renew`, or pass --force to cut it off"
    ))
}
