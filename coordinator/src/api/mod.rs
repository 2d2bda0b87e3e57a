//! Users' requests, served as a NATS service.

mod job;
mod page;

use std::sync::Arc;

use async_nats::HeaderMap;
use async_nats::service::{NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, Request, ServiceExt};
use futures::{StreamExt, stream};
use muster_bus::{During, Error};
use muster_messages::api::{ApiError, ErrorReply, ListRequest, Page, RoleKey};
use muster_messages::document::{self, Read};
use muster_messages::event::Action;
use muster_messages::failure::{Code, describe};
use muster_messages::job::Job;
use muster_messages::{subject, wire};

use self::job::{status, steer, user_data, watch};
use self::page::{PAGE_HOSTS, PAGE_ITEMS, list};
use crate::{Shared, admit, csrs, doctor};

const ENDPOINTS: [&str; 21] = [
    "pause", "resume", "retry", "keys", "submit", "status", "watch", "cancel", "jobs", "agents",
    "hosts", "pin", "doctor", "csrs", "nodes", "userdata", "clusters", "sources", "upload",
    "download", "refused",
];

pub(crate) async fn serve(shared: &Arc<Shared>) -> Result<(), Error> {
    const OPERATION: &str = "start the NATS service";
    let builder = shared
        .bus
        .client()
        .service_builder()
        .description("Brings machines into Kubernetes clusters");
    let service = builder
        .start("muster", env!("CARGO_PKG_VERSION"))
        .await
        .during(OPERATION)?;
    let mut endpoints = Vec::new();
    for name in ENDPOINTS {
        let endpoint = service
            .endpoint_builder()
            .name(name)
            .add(format!("{}.{name}", subject::API));
        endpoints.push(
            endpoint
                .await
                .during(OPERATION)?
                .map(move |request| (name, request)),
        );
    }
    let (this, mut requests) = (shared.clone(), stream::select_all(endpoints));
    shared.running.spawn(async move {
        while let Some(Some((name, request))) =
            this.stopping.run_until_cancelled(requests.next()).await
        {
            this.running.spawn(respond(this.clone(), name, request));
        }
        let _ = service.stop().await;
    });
    Ok(())
}

async fn respond(shared: Arc<Shared>, name: &'static str, request: Request) {
    if request
        .message
        .reply
        .as_ref()
        .is_some_and(|inbox| !subject::is_for_answers(inbox))
    {
        return tracing::warn!(
            "ignoring a request for {name} that wants its answer on a subject of Muster's or NATS's"
        );
    }
    let mut headers = HeaderMap::new();
    let answering = async {
        let _room = shared
            .throttle
            .admit_request(request.message.payload.len())?;
        answer(&shared, name, &request.message).await
    };
    let body = answering.await.unwrap_or_else(|error| {
        headers.insert(NATS_SERVICE_ERROR, error.code.to_string());
        headers.insert(NATS_SERVICE_ERROR_CODE, http_status(&error.code));
        wire::json(&ErrorReply { error })
    });
    if request.message.reply.is_some()
        && let Err(error) = request.respond_with_headers(Ok(body.into()), headers).await
    {
        tracing::warn!(%error, "could not answer a request for {name}");
    }
}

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

async fn answer(
    shared: &Arc<Shared>,
    name: &str,
    message: &async_nats::Message,
) -> Result<Vec<u8>, ApiError> {
    let (body, lane) = (&*message.payload, || admit::lane(message.headers.as_ref()));
    Ok(match name {
        "submit" => wire::json(&admit::submit(shared, body, message.headers.as_ref()).await?),
        "status" => wire::json(&status(shared, read(body)?).await?),
        "watch" => wire::json(&watch(shared, read(body)?).await?),
        "userdata" => wire::json(&user_data(shared, read(body)?).await?),
        "cancel" => steer(shared, Action::Cancel, message).await?,
        "pause" => steer(shared, Action::Pause, message).await?,
        "resume" => steer(shared, Action::Resume, message).await?,
        "retry" => steer(shared, Action::Retry, message).await?,
        "keys" => wire::json(
            &shared
                .store
                .page::<RoleKey>("role.*.*", read::<ListRequest>(body)?.from, PAGE_ITEMS)
                .await
                .map_err(unavailable)?,
        ),
        "jobs" => wire::json(&list(
            shared.summaries().await.map_err(unavailable)?,
            &read(body)?,
        )),
        "hosts" => {
            let ListRequest { from } = read(body)?;
            wire::json(
                &shared
                    .hosts(None, from, PAGE_HOSTS)
                    .await
                    .map_err(unavailable)?,
            )
        }
        "csrs" => wire::json(&csrs::pending(shared, &lane()?, read(body)?).await?),
        "nodes" => wire::json(&shared.nodes(&lane()?, read(body)?).await?),
        "clusters" => wire::json(&shared.clusters(&lane()?, read(body)?).await),
        "sources" => match read(body)? {
            Job::Logs(logs) => wire::json(&Page {
                items: shared.sources(&lane()?, &logs).await?,
                next: None,
            }),
            _ => {
                return Err(ApiError::new(
                    Code::REQUEST_INVALID,
                    "only a Logs job has sources",
                ));
            }
        },
        "upload" => shared.upload(body, message.headers.as_ref()).await?,
        "download" => shared.download(&read(body)?).await?,
        "pin" => wire::json(&shared.pin(&read(body)?).await?),
        "doctor" => wire::json(&doctor::examine(shared, &lane()?, read(body)?).await),
        "refused" => wire::json(&list(
            shared.refusals().await.map_err(unavailable)?,
            &read(body)?,
        )),
        "agents" => wire::json(&list(shared.presence.list(), &read(body)?)),
        _ => {
            return Err(ApiError::new(
                Code::REQUEST_INVALID,
                format!("there is no request {name}"),
            ));
        }
    })
}

fn read<T: Read>(body: &[u8]) -> Result<T, ApiError> {
    Ok(document::read(if body.trim_ascii().is_empty() {
        b"{}"
    } else {
        body
    })?)
}

pub(crate) fn unavailable(error: Error) -> ApiError {
    ApiError::new(
        Code::STORE_UNAVAILABLE,
        format!("{}; check nats-server, then try again", describe(&error)),
    )
}
