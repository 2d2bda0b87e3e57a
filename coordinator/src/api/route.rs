//! The handler of each request.

use muster_messages::api::{ApiError, RequestKind};
use muster_messages::event::Action;
use muster_messages::failure::Code;
use muster_messages::wire;
use serde::Serialize;

use super::context::ApiContext;
use super::request::Request;
use super::{
    agents, audit, cluster, doctor, hosts, job, output, replacements, sessions, sites, steer,
    submit, transfers,
};

/// Passes a request to its handler, and returns the body of the reply.
pub(super) async fn route(api: &ApiContext, request: &Request<'_>) -> Result<Vec<u8>, ApiError> {
    match request.kind {
        RequestKind::Submit => json(submit::submit(api, request).await?),
        RequestKind::Jobs => json(job::list(api, request).await?),
        RequestKind::Status => json(job::status(api, request).await?),
        RequestKind::Watch => json(job::events(api, request).await?),
        RequestKind::Settings => json(job::settings(api, request).await?),
        RequestKind::Userdata => json(job::user_data(api, request).await?),
        RequestKind::Output => json(output::read(api, request).await?),
        RequestKind::Sealkey => json(api.kinds.commands.seal_key()),
        RequestKind::Pause => json(steer::steer(api, request, Action::Pause).await?),
        RequestKind::Resume => json(steer::steer(api, request, Action::Resume).await?),
        RequestKind::Retry => json(steer::steer(api, request, Action::Retry).await?),
        RequestKind::Cancel => json(steer::steer(api, request, Action::Cancel).await?),
        RequestKind::Hosts => json(hosts::list(api, request).await?),
        RequestKind::Pin => json(hosts::pin(api, request).await?),
        RequestKind::Pins => json(hosts::pinned_keys(api, request).await?),
        RequestKind::Pinned => json(hosts::list_pins(api, request).await?),
        RequestKind::Unpin => json(hosts::unpin(api, request).await?),
        RequestKind::Replacement => json(replacements::status(api, request).await?),
        RequestKind::Replacing => json(replacements::save(api, request).await?),
        RequestKind::Replaced => json(replacements::finish(api, request).await?),
        RequestKind::Nodes => json(cluster::nodes(api, request).await?),
        RequestKind::Fleet => json(cluster::fleet(api, request).await?),
        RequestKind::Clusters => json(cluster::clusters(api, request).await?),
        RequestKind::Csrs => json(cluster::pending_csrs(api, request).await?),
        RequestKind::Sources => json(cluster::log_sources(api, request).await?),
        RequestKind::Doctor => json(doctor::diagnose(api, request).await?),
        RequestKind::Health => json(doctor::diagnose_read_only(api, request).await?),
        RequestKind::Upload => transfers::upload(api, request).await,
        RequestKind::Download => transfers::download(api, request).await,
        RequestKind::Sites => json(sites::list(api, request).await?),
        RequestKind::Site => json(sites::change(api, request).await?),
        RequestKind::Register => json(sites::register(api, request).await?),
        RequestKind::Agents => json(agents::list(api, request).await?),
        RequestKind::Refused => json(agents::refusals(api, request).await?),
        RequestKind::Keys => json(agents::keys(api, request).await?),
        RequestKind::Session => json(sessions::grant(api, request).await?),
        RequestKind::Audit => json(audit::read(api, request).await?),
        kind => Err(ApiError::new(
            Code::REQUEST_INVALID,
            format!("there is no request {kind}"),
        )),
    }
}

fn json(reply: impl Serialize) -> Result<Vec<u8>, ApiError> {
    Ok(wire::json(&reply))
}
