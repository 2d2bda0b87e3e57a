//! Receives requests and sends their replies.
//!
//! Verified users send them on `muster.v1.users.NAME.RIGHTS.*`. Everyone else sends them on
//! `muster.v1.api.*`, which is a NATS service, and so shows in `nats micro`.

use std::sync::Arc;

use async_nats::service::{self, NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, ServiceExt};
use async_nats::{HeaderMap, Message};
use futures::{StreamExt, stream};
use muster_bus::During;
use muster_messages::access::User;
use muster_messages::api::{ApiError, ErrorReply, RequestKind};
use muster_messages::failure::Code;
use muster_messages::{subject, wire};

use super::access;
use super::context::ApiContext;
use super::request::Request;
use super::route::route;
use crate::agents::QUEUE_GROUP;

const OPERATION: &str = "start the NATS service";

/// Starts to answer requests.
pub(crate) async fn serve(api: ApiContext) -> Result<(), muster_bus::Error> {
    let api = Arc::new(api);

    // A client that finds only the service takes the coordinator for an older one, so that is last.
    serve_verified_users(api.clone()).await?;
    serve_other_users(api).await
}

async fn serve_verified_users(api: Arc<ApiContext>) -> Result<(), muster_bus::Error> {
    let nats = api.bus.client();
    let subscription = nats.queue_subscribe(subject::USER_REQUESTS, QUEUE_GROUP.to_owned());
    let mut messages = subscription.await.during(OPERATION)?;

    let lifetime = api.lifetime.clone();
    lifetime.clone().spawn(async move {
        while let Some(message) = messages.next().await {
            lifetime.spawn_to_completion(answer_verified_user(api.clone(), message));
        }
    });
    Ok(())
}

async fn serve_other_users(api: Arc<ApiContext>) -> Result<(), muster_bus::Error> {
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

    let lifetime = api.lifetime.clone();
    lifetime.clone().spawn_to_completion(async move {
        while let Some(Some((kind, request))) = lifetime.until_stopped(requests.next()).await {
            lifetime.spawn_to_completion(answer_other_user(api.clone(), kind, request));
        }
        let _ = service.stop().await;
    });
    Ok(())
}

async fn answer_verified_user(api: Arc<ApiContext>, message: Message) {
    let Some((user, name)) = parse_subject(&message.subject) else {
        tracing::warn!(
            "ignoring a request on {}, which names no user",
            message.subject
        );
        return;
    };
    let Some(inbox) = message.reply.clone().filter(|it| is_inbox_of(&user, it)) else {
        let prefix = user.inbox_prefix();
        tracing::warn!("ignoring a request whose reply subject does not start with {prefix}");
        return;
    };

    let result = match RequestKind::ALL.iter().find(|it| it.to_string() == name) {
        Some(&kind) => handle(&api, &Request::new(kind, Some(user), &message)).await,
        None => Err(ApiError::new(
            Code::REQUEST_INVALID,
            format!("this coordinator has no request {name}; check its name, or upgrade it"),
        )),
    };

    let (headers, body) = encode_reply(result);
    let sent = (api.bus.client()).publish_with_headers(inbox, headers, body.into());
    if let Err(error) = sent.await {
        tracing::warn!(%error, "could not answer a request for {name}");
    }
}

async fn answer_other_user(api: Arc<ApiContext>, kind: RequestKind, request: service::Request) {
    let message = &request.message;
    if let Some(inbox) = &message.reply
        && !subject::is_for_answers(inbox)
    {
        tracing::warn!(
            "ignoring a request for {kind} that wants its answer on a subject of Muster's or NATS's"
        );
        return;
    }

    let result = handle(&api, &Request::new(kind, None, message)).await;
    if message.reply.is_none() {
        return;
    }

    let (headers, body) = encode_reply(result);
    if let Err(error) = request.respond_with_headers(Ok(body.into()), headers).await {
        tracing::warn!(%error, "could not answer a request for {kind}");
    }
}

/// Returns the user and the name of the request.
fn parse_subject(subject: &str) -> Option<(User, &str)> {
    let (prefix, name) = subject.rsplit_once('.')?;
    Some((prefix.parse().ok()?, name))
}

/// Returns whether a reply subject is the user's own.
///
/// This shows that the user's own client has sent the message. JetStream can be made to publish on
/// any subject, but not with such a reply subject.
fn is_inbox_of(user: &User, reply: &str) -> bool {
    let is_below = |prefix: &str| {
        let rest = reply.strip_prefix(prefix);
        rest.is_some_and(|rest| rest.starts_with('.'))
    };
    // An admin's credentials may also have the first release's permissions, with the usual inbox.
    is_below(&user.inbox_prefix()) || (user.has_all_rights() && is_below("_INBOX"))
}

/// Checks, handles and audits one request, and returns the body of its reply.
async fn handle(api: &ApiContext, request: &Request<'_>) -> Result<Vec<u8>, ApiError> {
    let _permit = api.throttle.admit_request(request.body.len())?;

    let result = match access::admit(request).await {
        Ok(()) => route(api, request).await,
        Err(refusal) => Err(refusal),
    };
    access::conclude(api, request, result.as_ref().err()).await;
    result
}

fn encode_reply(result: Result<Vec<u8>, ApiError>) -> (HeaderMap, Vec<u8>) {
    let mut headers = HeaderMap::new();
    let body = result.unwrap_or_else(|error| {
        headers.insert(NATS_SERVICE_ERROR, error.code.to_string());
        headers.insert(NATS_SERVICE_ERROR_CODE, http_status(&error.code));
        wire::json(&ErrorReply { error })
    });
    (headers, body)
}

/// Returns the HTTP-style status that the NATS service protocol puts in a header.
fn http_status(code: &Code) -> &'static str {
    let statuses = [
        (Code::REQUEST_INVALID, "400"),
        (Code::REQUEST_FORBIDDEN, "403"),
        (Code::REQUEST_NOT_FOUND, "404"),
        (Code::REQUEST_CONFLICT, "409"),
        (Code::SERVICE_BUSY, "429"),
    ];
    statuses
        .into_iter()
        .find(|(known, _)| known == code)
        .map_or("503", |(_, status)| status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_can_have_a_reply_sent_only_to_their_own_inbox() {
        let (viewer, _) = parse_subject("muster.v1.users.ana.viewer.jobs").unwrap();
        assert!(is_inbox_of(&viewer, "_MUSTER.users.ana.viewer.a1"));

        for reply in [
            "_INBOX.a1",
            "_MUSTER.users.ana.viewer@shop-1.a1",
            "_MUSTER.users.bo.viewer.a1",
            "_MUSTER.coordinator.a1",
            "muster.v1.audit",
        ] {
            assert!(!is_inbox_of(&viewer, reply), "{reply}");
        }
    }
}
