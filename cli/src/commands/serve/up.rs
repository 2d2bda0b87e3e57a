//! `muster up`: runs a NATS server, a coordinator and an agent as one service.

use std::net::SocketAddr;

use muster_broker::Listen;
use muster_bus::Endpoint;
use muster_metrics::Page;
use serde_json::json;

use super::metrics::{self, MetricsFlags};
use super::role_flags::AgentFlags;
use super::roles::Roles;
use crate::display::{self, Format};
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::process::interruption;
use crate::service::EmbeddedService;
use crate::state::StateDir;

const NATS_PORT: u16 = 4222;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Address for the NATS server [default: 127.0.0.1:4222, or a free port if that is taken]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    metrics: MetricsFlags,
    #[command(flatten)]
    agent: AgentFlags,
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    if !global.is_embedded()? {
        return Err(Error::bad_input(
            "`muster up` starts its own NATS server, but --nats (NATS_URL) or --creds \
             (NATS_CREDS) is set; unset it, or run `muster coordinator` and `muster agent` to \
             use that server",
        ));
    }

    let state = global.open_state()?;
    let server = args.metrics.listen(metrics::COORDINATOR_PORT).await?;
    let verifier = async |state: &StateDir| Ok(state.signer()?.verifier());
    let config = args.agent.configure(global, None, verifier).await?;
    let service = EmbeddedService::start(&state, listen(args.listen)).await?;
    let bus = service.client.bus();

    // Signals are caught only from here on, so that they still end the long waits above.
    let stop = interruption();
    let coordinator_gauges = service.coordinator.gauges().await?;
    let roles = Roles::start(bus, config).await?;
    print_endpoint(service.broker.endpoint(), global.output);

    let agent_gauges = roles.gauges();
    let gauges = move |page: &mut Page| {
        agent_gauges(page);
        coordinator_gauges(page);
    };
    let result = tokio::select! {
        () = metrics::serve_until(stop, &server, service.coordinator.readiness(), gauges) => Ok(Status::Success),
        () = service.coordinator.store_replaced() => Err(Error::unreachable(
            "the store was deleted or replaced; start `muster up` again",
        )),
    };

    roles.stop().await;
    service.stop().await;
    result
}

/// Returns where NATS listens, after a warning if other machines can reach it there.
fn listen(address: Option<SocketAddr>) -> Listen {
    let Some(address) = address else {
        return Listen::Prefer(NATS_PORT);
    };

    if !address.ip().is_loopback() {
        tracing::warn!(
            "NATS is reachable from other machines without TLS; use this only on a network \
             that you trust"
        );
    }
    Listen::Exactly(address)
}

/// Prints how other commands reach this service.
fn print_endpoint(endpoint: &Endpoint, format: Format) {
    let url = endpoint.to_string();
    let creds = endpoint.creds.clone().unwrap_or_default();
    let creds = creds.to_string_lossy();

    if format == Format::Table {
        let creds = muster_ssh::quote(&creds);
        display::result(&format!("export NATS_URL={url}\nexport NATS_CREDS={creds}"));
    } else {
        display::document(Format::Jsonl, &json!({"url": url, "creds": creds}));
    }
}
