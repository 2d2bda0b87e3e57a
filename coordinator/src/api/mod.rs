//! Serves users' requests on `muster.v1.api.*`, as a NATS service.
//!
//! [`route`] says which module handles each request.

mod cluster;
mod context;
mod doctor;
mod hosts;
mod job;
mod page;
mod replacements;
mod request;
mod sites;
mod steer;
mod submit;
mod throttle;
mod transfers;

use std::sync::Arc;

use async_nats::HeaderMap;
use async_nats::service::{self, NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, ServiceExt};
use futures::{StreamExt, stream};
use muster_bus::During;
use muster_messages::api::{ApiError, ErrorReply, ListRequest, RequestKind};
use muster_messages::event::Action;
use muster_messages::failure::Code;
use muster_messages::{subject, wire};
use serde::Serialize;

pub(crate) use self::context::ApiContext;
use self::request::Request;
pub(crate) use self::throttle::Throttle;

/// Starts to answer requests.
pub(crate) async fn serve(api: ApiContext) -> Result<(), muster_bus::Error> {
    const OPERATION: &str = "start the NATS service";

    let service = api
        .bus
        .client()
        .service_builder()
        .description("Joins machines to Kubernetes clusters")
        .start("muster", env!("CARGO_PKG_VERSION"))
        .await
        .during(OPERATION)?;

    let mut endpoints = Vec::new();
    for &kind in RequestKind::ALL {
        let endpoint = service
            .endpoint_builder()
            .name(kind)
            .add(subject::request(kind))
            .await
            .during(OPERATION)?;
        endpoints.push(endpoint.map(move |request| (kind, request)));
    }
    let mut requests = stream::select_all(endpoints);

    let api = Arc::new(api);
    let lifetime = api.lifetime.clone();
    lifetime.clone().spawn_to_completion(async move {
        while let Some(Some((kind, request))) = lifetime.until_stopped(requests.next()).await {
            lifetime.spawn_to_completion(respond(api.clone(), kind, request));
        }
        let _ = service.stop().await;
    });
    Ok(())
}

/// Handles one request, and replies if it asks for a reply.
async fn respond(api: Arc<ApiContext>, kind: RequestKind, request: service::Request) {
    let message = &request.message;
    if let Some(inbox) = &message.reply
        && !subject::is_for_answers(inbox)
    {
        tracing::warn!(
            "ignoring a request for {kind} that wants its answer on a subject of Muster's or NATS's"
        );
        return;
    }

    let result = match api.throttle.admit_request(message.payload.len()) {
        Ok(_permit) => route(&api, kind, &Request::new(message)).await,
        Err(busy) => Err(busy),
    };
    if message.reply.is_none() {
        return;
    }

    let mut headers = HeaderMap::new();
    let body = result.unwrap_or_else(|error| {
        headers.insert(NATS_SERVICE_ERROR, error.code.to_string());
        headers.insert(NATS_SERVICE_ERROR_CODE, http_status(&error.code));
        wire::json(&ErrorReply { error })
    });
    if let Err(error) = request.respond_with_headers(Ok(body.into()), headers).await {
        tracing::warn!(%error, "could not answer a request for {kind}");
    }
}

/// Passes a request to its handler, and returns the body of the reply.
async fn route(
    api: &ApiContext,
    kind: RequestKind,
    request: &Request<'_>,
) -> Result<Vec<u8>, ApiError> {
    match kind {
        RequestKind::Submit => json(submit::submit(api, request).await?),
        RequestKind::Jobs => json(job::list(api, request).await?),
        RequestKind::Status => json(job::status(api, request).await?),
        RequestKind::Watch => json(job::events(api, request).await?),
        RequestKind::Settings => json(job::settings(api, request).await?),
        RequestKind::Userdata => json(job::user_data(api, request).await?),
        RequestKind::Pause => json(steer::steer(api, request, Action::Pause).await?),
        RequestKind::Resume => json(steer::steer(api, request, Action::Resume).await?),
        RequestKind::Retry => json(steer::steer(api, request, Action::Retry).await?),
        RequestKind::Cancel => json(steer::steer(api, request, Action::Cancel).await?),
        RequestKind::Hosts => json(hosts::list(&api.hosts, request.parse()?).await?),
        RequestKind::Pin => json(hosts::pin(&api.hosts, &api.kinds.pins, request.parse()?).await?),
        RequestKind::Pins => json(hosts::pinned_keys(&api.kinds.pins, request.parse()?).await?),
        RequestKind::Pinned => json(hosts::list_pins(&api.kinds.pins, request.parse()?).await?),
        RequestKind::Unpin => json(hosts::unpin(&api.kinds.pins, request.parse()?).await?),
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
        RequestKind::Download => transfers::download(&api.transfers, &request.parse()?).await,
        RequestKind::Sites => json(sites::list(api, request).await?),
        RequestKind::Site => json(sites::change(api, request).await?),
        RequestKind::Register => json(sites::register(api, request).await?),
        RequestKind::Agents => json(page::select(api.sites.agents(), &request.parse()?)),
        RequestKind::Refused => json(page::select(api.refusals.list().await?, &request.parse()?)),
        RequestKind::Keys => {
            let ListRequest { from } = request.parse()?;
            json(api.role_keys.page(from, page::MAX_ITEMS).await?)
        }
        _ => Err(ApiError::new(
            Code::REQUEST_INVALID,
            format!("there is no request {kind}"),
        )),
    }
}

fn json(reply: impl Serialize) -> Result<Vec<u8>, ApiError> {
    Ok(wire::json(&reply))
}

/// Returns the HTTP-style status that the NATS service protocol puts in a header.
fn http_status(code: &Code) -> &'static str {
    let statuses = [
        (Code::REQUEST_INVALID, "400"),
        (Code::REQUEST_NOT_FOUND, "404"),
        (Code::REQUEST_CONFLICT, "409"),
        (Code::SERVICE_BUSY, "429"),
    ];
    statuses
        .into_iter()
        .find(|(known, _)| known == code)
        .map_or("503", |(_, status)| status)
}
