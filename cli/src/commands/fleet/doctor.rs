//! `muster doctor`: checks NATS, the agents and the cluster. It connects to no host.

use muster_messages::api::DoctorRequest;
use muster_messages::check::Outcome;

use crate::display;
use crate::error::{Result, Status};
use crate::flags::{GlobalFlags, MethodFlags};
use crate::run::cluster_query::with_cluster_agent;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Number of hosts that you plan to join, to check against KubeEdge's node limit
    #[arg(long, value_name = "N", default_value = "0")]
    hosts: u32,
    #[command(flatten)]
    method: MethodFlags,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let request = DoctorRequest {
        cluster: global.cluster.name(),
        managed: global.cluster.managed(),
        hosts: args.hosts.into(),
        settings: args.method.into(),
    };
    let diagnoses = with_cluster_agent(global, async |client, scope| {
        Ok(client.doctor(&request, scope).await?)
    })
    .await?;

    display::diagnoses(global.output, &diagnoses.value);
    display::warn_of_skipped(diagnoses.skipped);

    // A check that can't be read may have failed.
    let mut outcomes = diagnoses.value.iter().map(|found| found.check.outcome);
    let is_healthy = diagnoses.skipped == 0 && outcomes.all(|outcome| outcome != Outcome::Failed);
    Ok(Status::success_if(is_healthy))
}
