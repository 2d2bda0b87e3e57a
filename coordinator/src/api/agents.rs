//! The requests about agents: `agents`, `keys` and `refused`.

use muster_messages::api::{AgentInfo, ApiError, ListRequest, Page, RoleKey};
use muster_messages::refusal::Refusal;

use super::access::VisibleSites;
use super::context::ApiContext;
use super::page;
use super::request::Request;

/// Returns a page of the agents.
pub(super) async fn list(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<AgentInfo>, ApiError> {
    let visible = VisibleSites::of(request.caller.scope(), &api.hosts).await?;

    let mut agents = api.sites.agents();
    agents.retain(|agent| visible.contains_agents_of(&agent.status.role));
    Ok(page::select(agents, &request.parse()?))
}

/// Returns a page of the keys to which secrets for each role are encrypted.
pub(super) async fn keys(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<RoleKey>, ApiError> {
    let ListRequest { from } = request.parse()?;
    let scope = request.caller.scope();

    let mut page = api.role_keys.page(from, page::MAX_ITEMS).await?;
    page.items.retain(|key| scope.has_agents_of(&key.role));
    Ok(page)
}

/// Returns a page of the messages that agents have refused. Each may be about any job.
pub(super) async fn refusals(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<Refusal>, ApiError> {
    request.caller.require_everything("the request refused")?;
    Ok(page::select(api.refusals.list().await?, &request.parse()?))
}
