//! The long-running commands: `up`, `coordinator` and `agent`.

mod listen;
mod roles;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use muster_bus::{Bus, Endpoint, Storage, Verifier};
use muster_messages::check::Check;
use muster_messages::failure::describe;
use muster_messages::subject;
use muster_messages::value::{Invalid, Period};
use muster_metrics::{Page, Server};

use self::listen::ListenFlags;
pub(super) use self::roles::PRIVATE_RANGES;
use self::roles::{AgentFlags, Roles};
use super::interruption;
use crate::broker::Listen;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format};
use crate::service::{Service, start_coordinator};
use crate::state::StateDir;

/// How long a service waits for the parts that may be starting beside it.
const START_UP: Duration = Duration::from_secs(10);
const COORDINATOR_PORT: u16 = 9464;
const AGENT_PORT: u16 = 9465;

#[derive(clap::Args)]
pub(crate) struct CoordinatorArgs {
    /// How many of NATS's servers hold each stream [default: 1, or as it is]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: Option<u8>,
    /// The size of each of the four streams, such as 2GiB [default: no limit, or as it is]
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<bytesize::ByteSize>,
    /// How long manifests, their results and logs stay on NATS [default: 24h, or as it is]
    #[arg(long, value_name = "TIME")]
    keep_transfers: Option<Period>,
    /// How long a job that has ended is kept, with its events
    #[arg(long, value_name = "TIME|forever", default_value = "30d", value_parser = retention)]
    keep_jobs: Duration,
    #[command(flatten)]
    metrics: ListenFlags,
}

#[derive(clap::Args)]
pub(crate) struct AgentArgs {
    /// The coordinator's public keys, or a file with them [default: as in --creds, else coordinator.pub in the state folder]
    #[arg(long, env = "MUSTER_COORDINATOR_KEY", value_name = "KEY|FILE")]
    coordinator_key: Option<String>,
    #[command(flatten)]
    metrics: ListenFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

#[derive(clap::Args)]
pub(crate) struct UpArgs {
    /// Where the broker listens [default: 127.0.0.1:4222, or a free port]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    metrics: ListenFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

pub(super) async fn up(args: &UpArgs, common: &Common) -> Result<Status> {
    if common.endpoint()?.is_some() {
        let fix = "unset it, or run `muster coordinator` and `muster agent` on that server";
        return Err(Error::bad_input(format!(
            "`muster up` runs its own broker, but --nats (NATS_URL) or --creds is set; {fix}"
        )));
    }
    let state = StateDir::open(common)?;
    let server = args.metrics.serve(COORDINATOR_PORT).await?;
    let plan = args
        .agent
        .plan(common, None, async |state| Ok(state.signer()?.verifier()))
        .await?;
    if args
        .listen
        .is_some_and(|address| !address.ip().is_loopback())
    {
        tracing::warn!(
            "the broker listens beyond loopback without TLS; keep it on a network that you trust"
        );
    }
    let service = Service::embed(
        &state,
        args.listen.map_or(Listen::Prefer(4222), Listen::Exactly),
    )
    .await?;
    // Not before the long waits above, which a signal must still end.
    let stop = interruption();
    let fleet = futures::future::OptionFuture::from(service.coordinator().map(|own| own.gauges()))
        .await
        .transpose()?;
    let roles = Roles::start(&service.client.bus, plan).await?;
    if let Some(endpoint) = service.broker().map(|broker| &broker.endpoint) {
        let creds = endpoint
            .creds
            .as_deref()
            .map(|path| path.display().to_string())
            .unwrap_or_default();
        match common.output {
            Format::Table => display::result(&format!(
                "export NATS_URL={endpoint}\nexport NATS_CREDS={}",
                muster_ssh::quote(&creds)
            )),
            _ => display::document(
                Format::Jsonl,
                &serde_json::json!({"url": endpoint.to_string(), "creds": creds}),
            ),
        }
    }
    let own = roles.gauges();
    let gauges = move |page: &mut Page| {
        own(page);
        fleet.iter().for_each(|fleet| fleet(page));
    };
    serve(&server, &service.client.bus, gauges, stop).await;
    roles.stop().await;
    service.close().await;
    Ok(Status::Success)
}

pub(super) async fn coordinator(args: &CoordinatorArgs, common: &Common) -> Result<Status> {
    common.place.refuse_kubeconfig()?;
    let server = args.metrics.serve(COORDINATOR_PORT).await?;
    let signer = match common.nats.enrolment()? {
        Some(enrolment) => enrolment
            .signing_key
            .ok_or_else(|| Error::bad_input("these credentials are not a coordinator's"))?
            .parse()?,
        None => {
            let signer = StateDir::open(common)?.signer()?;
            tracing::info!("agents take --coordinator-key {}", signer.verifier());
            signer
        }
    };
    let bus = connect(common, "muster coordinator", Some(subject::inbox(None))).await?;
    let max_bytes = args
        .max_bytes
        .map(|size| size.as_u64().try_into().unwrap_or(i64::MAX));
    let storage = Storage {
        replicas: args.replicas.map(usize::from),
        max_bytes,
        keep_jobs: Some(args.keep_jobs),
        keep_transfers: args.keep_transfers.map(Period::duration),
    };
    let (coordinator, stop) = (
        start_coordinator(&bus, signer, storage).await?,
        interruption(),
    );
    warn_of(bus.storage_weaknesses().await);
    serve(&server, &bus, coordinator.gauges().await?, stop).await;
    coordinator.stop().await;
    Ok(Status::Success)
}

pub(super) async fn agent(args: &AgentArgs, common: &Common) -> Result<Status> {
    let (server, enrolment) = (
        args.metrics.serve(AGENT_PORT).await?,
        common.nats.enrolment()?,
    );
    let inbox = args.agent.duties(common, enrolment.as_ref())?.inbox();
    let bus = connect(common, "muster agent", inbox).await?;
    let key = args.coordinator_key.as_ref().or(enrolment
        .as_ref()
        .and_then(|enrolment| enrolment.coordinator_key.as_ref()));
    let plan = args
        .agent
        .plan(common, enrolment.as_ref(), async |state| {
            coordinator_key(key.map(String::as_str), state).await
        })
        .await?;
    let (roles, stop) = (Roles::start(&bus, plan).await?, interruption());
    serve(&server, &bus, roles.gauges(), stop).await;
    roles.stop().await;
    Ok(Status::Success)
}

fn retention(text: &str) -> std::result::Result<Duration, Invalid> {
    if text == "forever" {
        Ok(Duration::MAX)
    } else {
        text.parse().map(Period::duration)
    }
}

fn warn_of(weaknesses: Vec<Check>) {
    weaknesses
        .iter()
        .for_each(|weakness| tracing::warn!("{}; {}", weakness.message, weakness.fix));
}

async fn serve(
    server: &Server,
    bus: &Bus,
    gauges: impl Fn(&mut Page) + Send + Sync + 'static,
    stop: impl Future,
) {
    let bus = bus.clone();
    server.show(move || bus.is_connected(), gauges);
    tracing::info!("ready");
    stop.await;
    tracing::info!("stopping");
    server.withdraw();
}

async fn connect(common: &Common, name: &str, inbox: Option<String>) -> Result<Bus> {
    let endpoint = common.endpoint()?;
    let endpoint = endpoint.ok_or_else(|| {
        Error::bad_input(format!(
            "`{name}` needs --nats, or --creds from `muster init`; `muster up` brings its own broker"
        ))
    })?;
    let (endpoint, started) = (Endpoint { inbox, ..endpoint }, Instant::now());
    let is_near = |expires: &jiff::Timestamp| {
        expires.duration_since(jiff::Timestamp::now()).as_hours() < 30 * 24
    };
    if let Some(expires) = common
        .nats
        .enrolment()?
        .map(|enrolment| enrolment.expires)
        .filter(is_near)
    {
        tracing::warn!("these credentials expire at {expires}; `muster enroll` makes new ones");
    }
    loop {
        match Bus::connect(&endpoint, name).await {
            Err(error) if started.elapsed() < START_UP => tracing::debug!("{}", describe(&error)),
            connected => return Ok(connected.inspect(|bus| warn_of(bus.weaknesses()))?),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn coordinator_key(given: Option<&str>, state: &StateDir) -> Result<Verifier> {
    if let Some(given) = given {
        let text = std::fs::read_to_string(given).unwrap_or_else(|_| given.to_owned());
        let neither = |_| {
            Error::bad_input(
                "--coordinator-key is neither a coordinator's public key nor a file with one",
            )
        };
        return text.parse().map_err(neither);
    }
    let (path, started) = (state.coordinator_public_key(), Instant::now());
    while !path.exists() && started.elapsed() < START_UP / 2 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let missing = |_| {
        Error::bad_input(
            "the agent needs the coordinator's public key: give --coordinator-key its coordinator.pub",
        )
    };
    Ok(std::fs::read_to_string(&path).map_err(missing)?.parse()?)
}
