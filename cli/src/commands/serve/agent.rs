//! `muster agent`: runs an agent on an existing NATS server.

use std::path::Path;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::select;
use muster_agent::Supervision;
use muster_bus::{Reconnect, Verifier};
use muster_messages::call::{Announcement, HEARTBEAT};
use muster_messages::value::Period;

use super::connect::connect;
use super::metrics::{self, MetricsFlags};
use super::role_flags::AgentFlags;
use super::roles::Roles;
use super::supervise::find_supervision;
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, period_in};
use crate::input::read_text;
use crate::process::interruption;
use crate::state::StateDir;

/// How an agent waits for the key of a coordinator that is starting in the same state directory.
const KEY_FILE_POLLING: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(50))
    .with_max_times(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Coordinator's public key for verifying tasks, or a file with it [default: the one in --creds, or else coordinator.pub in the state directory]
    #[arg(long, env = "MUSTER_COORDINATOR_KEY", value_name = "KEY|FILE")]
    coordinator_key: Option<String>,
    /// How often the site role reports that it is online, from 5s to 5m. Use 1m on a metered link. The site is offline after three missed reports
    #[arg(long, env = "MUSTER_HEARTBEAT_INTERVAL", value_name = "TIME", default_value = "5s", value_parser = period_in(HEARTBEAT..=Announcement::LONGEST_INTERVAL))]
    heartbeat_interval: Period,
    #[command(flatten)]
    metrics: MetricsFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

pub(crate) async fn run(mut args: Args, global: &GlobalFlags) -> Result<Status> {
    let supervision = find_supervision(global)?;
    let mut global = global.clone();
    if let Some(supervision) = &supervision {
        global.nats.creds = Some(supervision.credentials_path().to_owned());
        args.agent.apply(supervision);
    }
    serve(&args, &global, supervision).await
}

async fn serve(
    args: &Args,
    global: &GlobalFlags,
    supervision: Option<Supervision>,
) -> Result<Status> {
    let server = args.metrics.listen(metrics::AGENT_PORT).await?;
    let enrollment = global.nats.enrollment()?;
    let enrollment = enrollment.as_ref();
    let assignment = args.agent.assignment(global, enrollment)?;
    let inbox = assignment.inbox();
    let ping_interval = assignment
        .is_only_for_sites()
        .then(|| args.heartbeat_interval.duration());
    let bus = connect(
        global,
        "muster agent",
        inbox,
        Reconnect::Staggered,
        ping_interval,
    )
    .await?;

    let enrolled_key = enrollment.and_then(|enrollment| enrollment.coordinator_key.as_deref());
    let verifier = async |state: &StateDir| match args.coordinator_key.as_deref().or(enrolled_key) {
        Some(key_or_path) => read_coordinator_key(key_or_path),
        None => wait_for_coordinator_key(state).await,
    };
    let mut config = args.agent.configure(global, enrollment, verifier).await?;
    config.agent_options.supervision = supervision;
    config.agent_options.heartbeat_interval = Some(args.heartbeat_interval);

    let roles = Roles::start(&bus, config).await?;
    let stop = select(Box::pin(interruption()), Box::pin(roles.wants_restart()));
    let is_ready = move || bus.is_connected();
    metrics::serve_until(stop, &server, is_ready, roles.gauges()).await;

    roles.stop().await;
    Ok(Status::Success)
}

fn read_coordinator_key(key_or_path: &str) -> Result<Verifier> {
    let path = Path::new(key_or_path);
    let text = if path.exists() {
        read_text(path)?
    } else {
        key_or_path.to_owned()
    };

    text.parse().map_err(|_| {
        Error::bad_input(
            "--coordinator-key is neither a coordinator's public key nor a file with one",
        )
    })
}

async fn wait_for_coordinator_key(state: &StateDir) -> Result<Verifier> {
    let path = state.coordinator_public_key();
    let text = (|| tokio::fs::read_to_string(&path))
        .retry(KEY_FILE_POLLING)
        .when(|error| error.kind() == std::io::ErrorKind::NotFound)
        .await
        .map_err(|_| {
            Error::bad_input(
                "the agent needs the coordinator's public key; pass --creds with a file from \
                 `muster enroll`, or --coordinator-key with the coordinator's coordinator.pub",
            )
        })?;

    Ok(text.parse()?)
}
