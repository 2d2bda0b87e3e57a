//! `muster coordinator`: runs a coordinator on an existing NATS server.

use std::pin::pin;
use std::time::Duration;

use muster_bus::{Reconnect, Signer, Storage};
use muster_messages::subject;
use muster_messages::value::{Invalid, Period};

use super::connect::{connect, warn_of_weaknesses};
use super::enrolled_sites::SitesFile;
use super::metrics::{self, MetricsFlags};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, parse_long_retention};
use crate::process::interruption;
use crate::service::start_coordinator;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Number of JetStream replicas for each stream [default: the current number; 1 in a new service]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: Option<u8>,
    /// Size limit for each of the five JetStream streams, such as 2GiB [default: the current limit; none in a new service]
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<bytesize::ByteSize>,
    /// How long to keep uploaded manifests, their results and collected logs [default: the current value; 24h in a new service]
    #[arg(long, value_name = "TIME")]
    keep_transfers: Option<Period>,
    /// How long to keep finished jobs and their events
    #[arg(long, value_name = "TIME|forever", default_value = "30d", value_parser = parse_retention)]
    keep_jobs: Duration,
    /// How long to keep the entries of the audit log [default: the current value; 365d in a new service]
    #[arg(long, value_name = "TIME|forever", value_parser = parse_long_retention)]
    keep_audit: Option<Duration>,
    #[command(flatten)]
    metrics: MetricsFlags,
}

impl Args {
    fn storage(&self) -> Storage {
        let max_bytes = self
            .max_bytes
            .map(|size| size.as_u64().try_into().unwrap_or(i64::MAX));

        Storage {
            replicas: self.replicas.map(usize::from),
            max_bytes,
            keep_jobs: Some(self.keep_jobs),
            keep_transfers: self.keep_transfers.map(Period::duration),
        }
    }
}

fn parse_retention(text: &str) -> std::result::Result<Duration, Invalid> {
    match text {
        "forever" => Ok(Duration::MAX),
        period => period.parse().map(Period::duration),
    }
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    global.cluster.refuse_kubeconfig()?;
    let server = args.metrics.listen(metrics::COORDINATOR_PORT).await?;
    let signer = signer(global)?;
    let inbox = Some(subject::inbox(None));
    let bus = connect(
        global,
        "muster coordinator",
        inbox,
        Reconnect::Promptly,
        None,
    )
    .await?;

    let mut coordinator = start_coordinator(&bus, signer.clone(), args.storage()).await?;
    let mut stop = pin!(interruption());
    loop {
        if let Err(failure) = coordinator.open_audit_log(args.keep_audit).await {
            tracing::warn!("{}; {}", failure.message, failure.fix);
        }
        warn_of_weaknesses(&bus.storage_weaknesses().await);
        let mut sites_file = SitesFile::beside_credentials(global);
        sites_file.register_if_changed(&coordinator).await;

        let gauges = coordinator.gauges().await?;
        let must_reload = tokio::select! {
            () = metrics::serve_until(&mut stop, &server, coordinator.readiness(), gauges) => false,
            () = sites_file.follow(&coordinator) => false,
            () = coordinator.store_replaced() => true,
        };
        coordinator.stop().await;
        if !must_reload {
            return Ok(Status::Success);
        }

        tracing::info!("reloading from the store");
        coordinator = start_coordinator(&bus, signer.clone(), args.storage()).await?;
    }
}

/// Returns the key that signs tasks: the one in the credentials, or else the state directory's.
fn signer(global: &GlobalFlags) -> Result<Signer> {
    let Some(enrollment) = global.nats.enrollment()? else {
        let signer = global.open_state()?.signer()?;
        tracing::info!("start agents with --coordinator-key {}", signer.verifier());
        return Ok(signer);
    };

    let key = enrollment.signing_key.ok_or_else(|| {
        Error::bad_input(
            "these credentials are not a coordinator's; use coordinator/coordinator.creds in \
             the deployment directory",
        )
    })?;
    Ok(key.parse()?)
}
