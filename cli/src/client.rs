//! The CLI's side of `muster.v1.api.*`. It uses nothing that another client couldn't.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use async_nats::{HeaderMap, Request, RequestErrorKind};
use futures::stream::{self, LocalBoxStream};
use futures::{StreamExt, TryStreamExt};
use muster_bus::Bus;
use muster_messages::api::{
    ApiError, CsrsRequest, Diagnosis, DoctorRequest, ErrorReply, EventPage, IDEMPOTENCY_HEADER,
    JobRequest, JobStatus, JobSummary, LANE_HEADER, ListRequest, PART_HEADER, Page, PinRequest,
    SealedUserData, Submitted, TRANSFER_HEADER, USER_HEADER,
};
use muster_messages::clusters::{ClusterStatus, ClustersRequest};
use muster_messages::event::{Action, Event};
use muster_messages::failure::Code;
use muster_messages::host::HostRecord;
use muster_messages::job::{Job, LogSource};
use muster_messages::nodes::{NodeList, NodesRequest};
use muster_messages::stage::Csr;
use muster_messages::task::Lane;
use muster_messages::transfer::{Packer, Part, Transfer, Unpacker};
use muster_messages::value::{ClusterName, JobId, Managed, Period, TransferId};
use muster_messages::{subject, wire};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const ANSWER_LIMIT: Duration = Duration::from_secs(5);
/// For what involves an agent, or a large message.
const AGENT_LIMIT: Period = Period::seconds(45);
/// Long enough for a coordinator to be restarted.
const PATIENCE: Duration = Duration::from_secs(6);

/// Even with an RSA key each.
const HOSTS_IN_A_MESSAGE: usize = 500;

pub(crate) struct Client {
    pub(crate) bus: Bus,
    /// Whether the credentials are known to be a subscriber's. NATS would refuse the rest only by silence.
    pub(crate) is_read_only: bool,
}

/// Headers that say who asks. With a key, asking again after a lost reply can't make a second job.
fn signed() -> HeaderMap {
    let (mut headers, system) = (HeaderMap::new(), rustix::system::uname());
    let user = format!(
        "{}@{}",
        crate::flags::local_user(),
        system.nodename().to_string_lossy()
    );
    headers.insert(USER_HEADER, user.replace(char::is_control, ""));
    headers.insert(IDEMPOTENCY_HEADER, uuid::Uuid::now_v7().to_string());
    headers
}

impl Client {
    pub(crate) async fn submit(&self, job: &Job, lane: &Lane) -> Result<Submitted> {
        let mut headers = signed();
        headers.insert(LANE_HEADER, lane.to_string());
        if let Some(whole) = self.upload_if_large(job).await? {
            headers.insert(TRANSFER_HEADER, "job");
            return self
                .request("submit", &whole, headers, Some(AGENT_LIMIT))
                .await;
        }
        // The coordinator may have to ask the cluster's agent first.
        self.request(
            "submit",
            job,
            headers,
            job.pinned_within().map(|_| AGENT_LIMIT),
        )
        .await
    }

    async fn upload_if_large(&self, job: &Job) -> Result<Option<Transfer>> {
        let mut head = job.clone();
        let Some(hosts) = head
            .hosts_mut()
            .filter(|hosts| hosts.len() > HOSTS_IN_A_MESSAGE)
        else {
            return Ok(None);
        };
        let (rest, mut packer) = (
            hosts.split_off(1),
            Packer::new(TransferId::of(uuid::Uuid::now_v7())),
        );
        let mut parts = packer.push(&head);
        parts.extend(rest.iter().flat_map(|host| packer.push(host)));
        let (last, whole) = packer.finish();
        stream::iter(parts.into_iter().chain([last]))
            .map(Ok)
            .try_for_each_concurrent(4, |part| self.upload(part))
            .await?;
        Ok(Some(whole))
    }

    pub(crate) async fn summary(&self, job: &JobId) -> Result<JobSummary> {
        self.about(
            "status",
            JobRequest {
                job: job.clone(),
                wait: None,
                from: u64::MAX,
            },
        )
        .await
    }

    /// The job with all its tasks, after waiting up to `wait` for its end.
    pub(crate) async fn status(&self, job: &JobId, wait: Option<Period>) -> Result<JobStatus> {
        let mut status: JobStatus = self
            .about(
                "status",
                JobRequest {
                    job: job.clone(),
                    wait,
                    from: 0,
                },
            )
            .await?;
        while let Some(from) = status.next {
            let more: JobStatus = self
                .about(
                    "status",
                    JobRequest {
                        job: job.clone(),
                        wait: None,
                        from,
                    },
                )
                .await?;
            status.tasks.extend(more.tasks);
            status.next = more.next;
        }
        Ok(status)
    }

    pub(crate) async fn steer(&self, job: &JobId, action: Action) -> Result<JobSummary> {
        let request = JobRequest {
            job: job.clone(),
            wait: Some(Period::seconds(10)),
            from: 0,
        };
        self.request(&action.to_string(), &request, signed(), Some(AGENT_LIMIT))
            .await
    }

    /// The job's events so far, each once.
    pub(crate) async fn events(&self, job: &JobId) -> Result<Vec<Event>> {
        let (mut events, mut seen, mut from) = (Vec::new(), HashSet::new(), 0);
        loop {
            let page: EventPage = self
                .about(
                    "watch",
                    JobRequest {
                        job: job.clone(),
                        wait: None,
                        from,
                    },
                )
                .await?;
            if page.events.is_empty() {
                return Ok(events);
            }
            events.extend(
                page.events
                    .into_iter()
                    .filter(|event| seen.insert(event.id.clone())),
            );
            from = page.next;
        }
    }

    /// The job's events from the first. A subscriber may make no consumer, and so asks for them.
    pub(crate) async fn follow_events(
        &self,
        cluster: &ClusterName,
        job: &JobId,
    ) -> Result<LocalBoxStream<'_, Result<Event>>> {
        if !self.is_read_only {
            return Ok(self
                .bus
                .follow_events(cluster, job)
                .await?
                .err_into()
                .boxed_local());
        }
        let first = JobRequest {
            job: job.clone(),
            wait: Some(Period::seconds(10)),
            from: 0,
        };
        let pages = stream::try_unfold(first, async |request| {
            let page: EventPage = self.about("watch", request.clone()).await?;
            Ok::<_, Error>(Some((
                stream::iter(page.events).map(Ok),
                JobRequest {
                    from: page.next,
                    ..request
                },
            )))
        });
        Ok(pages.try_flatten().boxed_local())
    }

    pub(crate) async fn pin(&self, request: &PinRequest) -> Result<HostRecord> {
        self.request("pin", request, HeaderMap::new(), None).await
    }

    pub(crate) async fn doctor(
        &self,
        request: &DoctorRequest,
        lane: &Lane,
    ) -> Result<Vec<Diagnosis>> {
        self.pages("doctor", |_| request, Some(lane)).await
    }

    pub(crate) async fn csrs(
        &self,
        cluster: &ClusterName,
        managed: Option<Managed>,
        lane: &Lane,
    ) -> Result<Vec<Csr>> {
        self.pages(
            "csrs",
            |from| CsrsRequest {
                cluster: cluster.clone(),
                managed: managed.clone(),
                from,
            },
            Some(lane),
        )
        .await
    }

    pub(crate) async fn nodes(&self, request: &NodesRequest, lane: &Lane) -> Result<NodeList> {
        let mut list: NodeList = self.page("nodes", request, Some(lane)).await?;
        while list.next.is_some() {
            let more: NodeList = self
                .page(
                    "nodes",
                    &NodesRequest {
                        from: list.next,
                        ..request.clone()
                    },
                    Some(lane),
                )
                .await?;
            list.nodes.extend(more.nodes);
            list.next = more.next;
        }
        Ok(list)
    }

    pub(crate) async fn clusters(
        &self,
        request: &ClustersRequest,
        lane: &Lane,
    ) -> Result<Vec<ClusterStatus>> {
        self.pages("clusters", |_| request, Some(lane)).await
    }

    pub(crate) async fn sources(&self, job: &Job, lane: &Lane) -> Result<Vec<LogSource>> {
        self.pages("sources", |_| job, Some(lane)).await
    }

    pub(crate) async fn upload(&self, (id, bytes): Part) -> Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert(PART_HEADER, serde_json::json!(id).to_string());
        self.exchange("upload", bytes, headers, Some(AGENT_LIMIT))
            .await
            .map(drop)
    }

    /// Hands over a transfer's records as they come.
    pub(crate) async fn download<T: DeserializeOwned>(
        &self,
        whole: &Transfer,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let damaged =
            |damage| ApiError::new(Code::TRANSFER_LOST, format!("{damage}; run the job again"));
        let ask = |id| {
            self.exchange(
                "download",
                wire::json(&id),
                HeaderMap::new(),
                Some(AGENT_LIMIT),
            )
        };
        let (mut parts, mut unpacker) = (
            stream::iter(whole.part_ids()).map(ask).buffered(4),
            Unpacker::default(),
        );
        while let Some(part) = parts.try_next().await? {
            unpacker
                .feed(&part)
                .map_err(damaged)?
                .into_iter()
                .try_for_each(&mut take)?;
        }
        Ok(unpacker.verify(whole).map_err(damaged)?)
    }

    pub(crate) async fn user_data(&self, job: &JobId) -> Result<Vec<SealedUserData>> {
        self.pages(
            "userdata",
            |from| JobRequest {
                job: job.clone(),
                wait: None,
                from,
            },
            None,
        )
        .await
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        self.pages(name, |from| ListRequest { from }, None).await
    }

    async fn pages<T: DeserializeOwned, R: Serialize>(
        &self,
        name: &str,
        request: impl Fn(u64) -> R,
        lane: Option<&Lane>,
    ) -> Result<Vec<T>> {
        let (mut all, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let page: Page<T> = self.page(name, &request(from), lane).await?;
            all.extend(page.items);
            next = page.next;
        }
        Ok(all)
    }

    /// `lane` is for a request that the coordinator passes on to an agent, which takes longer.
    async fn page<T: DeserializeOwned>(
        &self,
        name: &str,
        request: &impl Serialize,
        lane: Option<&Lane>,
    ) -> Result<T> {
        let mut headers = HeaderMap::new();
        lane.iter()
            .for_each(|lane| headers.insert(LANE_HEADER, lane.to_string()));
        self.request(name, request, headers, lane.map(|_| AGENT_LIMIT))
            .await
    }

    async fn about<T: DeserializeOwned>(&self, name: &str, request: JobRequest) -> Result<T> {
        self.request(name, &request, HeaderMap::new(), request.wait)
            .await
    }

    async fn request<T: DeserializeOwned>(
        &self,
        name: &str,
        body: &impl Serialize,
        headers: HeaderMap,
        wait: Option<Period>,
    ) -> Result<T> {
        serde_json::from_slice(&self.exchange(name, wire::json(body), headers, wait).await?)
            .map_err(|error| {
                Error::unreachable(format!(
                    "the reply to {name} can't be read ({error}); upgrade this CLI"
                ))
            })
    }

    async fn exchange(
        &self,
        name: &str,
        body: Vec<u8>,
        headers: HeaderMap,
        wait: Option<Period>,
    ) -> Result<Vec<u8>> {
        if self.is_read_only && !muster_messages::permission::READS.contains(&name) {
            return Err(Error::bad_input(format!(
                "a subscriber's credentials do not allow the request {name}; use an operator's"
            )));
        }
        let subject = format!("{}.{name}", subject::API);
        let waited = wait.map_or(Duration::ZERO, Period::duration);
        let mut first_failure = None;
        let reply = loop {
            let request = Request::new()
                .payload(body.clone().into())
                .headers(headers.clone())
                .timeout(Some(waited + ANSWER_LIMIT));
            match self
                .bus
                .client()
                .send_request(subject.clone(), request)
                .await
            {
                Ok(reply) => break reply.payload,
                Err(error) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                    return Err(Error::bad_input(format!(
                        "at {} bytes the job does not fit a NATS message; split it",
                        body.len()
                    )));
                }
                Err(error)
                    if first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE =>
                {
                    let fix = unanswered(error.kind());
                    return Err(Error::unreachable(format!(
                        "no coordinator answers on {subject} ({error}); {fix}"
                    )));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        };
        if let Ok(ErrorReply { error }) = serde_json::from_slice(&reply) {
            return Err(error.into());
        }
        Ok(reply.into())
    }
}

/// NATS says at once when nobody listens, so a timeout means that the request may have arrived.
fn unanswered(kind: RequestErrorKind) -> &'static str {
    match kind {
        RequestErrorKind::TimedOut => {
            "it may be overloaded or cut off, and may yet carry out the request; see `muster jobs` before you repeat it"
        }
        _ => "start `muster coordinator`",
    }
}
