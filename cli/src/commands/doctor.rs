//! `muster doctor`: the checks of the broker, the agents and the cluster, with no host involved.

use std::time::Duration;

use muster_agent::{Agent, Config};
use muster_messages::api::{AgentStatus, Diagnosis, DoctorRequest};
use muster_messages::check::Outcome;
use muster_messages::task::Lane;

use super::process_name;
use crate::client::Client;
use crate::display;
use crate::error::{Result, Status};
use crate::flags::{Common, EntranceFlags};
use crate::service::Service;
use crate::state::StateDir;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many hosts are to join, for the check of cloudcore's nodeLimit
    #[arg(long, value_name = "N", default_value = "0")]
    hosts: u32,
    #[command(flatten)]
    entrance: EntranceFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let request =
        DoctorRequest { cluster: common.cluster.clone(), hosts: args.hosts.into(), settings: args.entrance.into() };
    let diagnoses = Service::with(common, async |client| match common.endpoint()? {
        Some(_) => client.doctor(&request, &Lane::shared()).await,
        None => with_own_agent(&request, client, common).await,
    })
    .await?;
    display::diagnoses(common.output, &diagnoses);
    let is_sound = diagnoses.iter().all(|diagnosis| diagnosis.check.outcome != Outcome::Failed);
    Ok(if is_sound { Status::Success } else { Status::Failure })
}

async fn with_own_agent(request: &DoctorRequest, client: &Client, common: &Common) -> Result<Vec<Diagnosis>> {
    let (name, lane) = (process_name(), Lane::numbered(uuid::Uuid::now_v7().as_u128()));
    let config = Config {
        name: name.clone(),
        lane: lane.clone(),
        coordinator: StateDir::open(common)?.signer()?.verifier(),
        cluster: Some((common.cluster.clone().unwrap_or_default(), common.connect_cluster().await?)),
        site: None,
    };
    let agent = Agent::start(client.0.clone(), config).await?;
    for _ in 0..100 {
        if client.list::<AgentStatus>("agents").await?.iter().any(|heard| heard.agent == name) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let diagnoses = client.doctor(request, &lane).await;
    agent.stop(Duration::ZERO).await;
    diagnoses
}
