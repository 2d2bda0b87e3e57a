//! `muster doctor`: the checks of the broker, the agents and the cluster, with no host involved.

use muster_messages::api::DoctorRequest;
use muster_messages::check::Outcome;

use super::inquiry;
use crate::display;
use crate::error::{Result, Status};
use crate::flags::{Common, EntranceFlags};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many hosts are to join, for the check of cloudcore's nodeLimit
    #[arg(long, value_name = "N", default_value = "0")]
    hosts: u32,
    #[command(flatten)]
    entrance: EntranceFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let request = DoctorRequest {
        cluster: common.cluster(),
        managed: common.place.managed(),
        hosts: args.hosts.into(),
        settings: args.entrance.into(),
    };
    let diagnoses = inquiry::with_cluster_agent(common, async |client, lane| {
        client.doctor(&request, lane).await
    })
    .await?;
    display::diagnoses(common.output, &diagnoses);
    let is_sound = diagnoses
        .iter()
        .all(|diagnosis| diagnosis.check.outcome != Outcome::Failed);
    Ok(if is_sound {
        Status::Success
    } else {
        Status::Failure
    })
}
