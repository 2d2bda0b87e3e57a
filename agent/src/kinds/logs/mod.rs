//! The `Logs` job: collects the logs of one source into the task's output.
//!
//! A source is a host (over SSH), a Docker container, or the API server. What is missing is noted,
//! and the task fails only if nothing at all could be collected.

mod collection;
mod containers;
mod demux;
mod locate;
mod objects;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::LogTransport;
use muster_messages::task::LogsOrder;

use self::collection::{Collection, CommandOutput};
pub(crate) use self::locate::locate;
use crate::node_ops::relocate::connect_or_follow;
use crate::roles::cluster::ClusterRegistry;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// Collects a host's logs over SSH.
pub(crate) async fn from_host(
    site: &Site,
    claim: &Claim,
    order: &LogsOrder,
) -> Result<Outcome, Abort> {
    let Some(host) = order.source.host.host() else {
        let message = "the machine has no known address";
        // A machine's directory is named after it.
        let name = order.source.folder.rsplit('/').next().unwrap_or_default();
        let fix = format!("pass its address, as {name}=HOST");
        return Err(Failure::new(Code::LOGS_NONE, message, fix).into());
    };
    let connecting = format!("connecting to {}", host.address);
    claim.step(Step::Connect, connecting).await?;
    let accept_new_key = order.settings.accept_new_host_keys;
    let remote = connect_or_follow(site, claim, &host, accept_new_key).await?;

    let mut collection = Collection::start(claim, order).await?;
    let output = CommandOutput::Ssh(remote.stream(&collection.script()).await?);
    let collected = claim
        .with_deadline(collection.add_script_output(output))
        .await;
    remote.close().await;
    collected?;

    collection.finish().await
}

/// Collects objects and events from the API server, or the logs of a Docker container.
pub(crate) async fn from_cluster(
    clusters: &ClusterRegistry,
    claim: &Claim,
    order: &LogsOrder,
) -> Result<Outcome, Abort> {
    let own = &clusters.own_for_task(&claim.task)?.api;

    let mut collection = Collection::start(claim, order).await?;
    if order.source.means == LogTransport::Api {
        claim
            .with_deadline(objects::collect(&mut collection, own))
            .await?;
    } else {
        claim
            .with_deadline(containers::collect(&mut collection, own))
            .await?;
    }
    collection.finish().await
}
