//! Answers a site's requests, and decides which requests each kind of task may make.
//!
//! This is a security boundary: a site has no kubeconfig, and gets only what [`perform`] gives it.
//! A request is answered only while the coordinator confirms the sender's claim, and the answer is
//! encrypted to that claim's holder.

use std::sync::Arc;

use async_nats::Message;
use muster_messages::call::Grant;
use muster_messages::cluster_op::{ClusterAnswer, ClusterCall, ClusterOp};
use muster_messages::failure::Failure;
use muster_messages::task::{NodeRight, Work};
use muster_messages::{subject, wire};
use serde::Serialize;

use crate::artifacts::JobSources;
use crate::kinds::monitor;
use crate::methods::{preflight, ticket};
use crate::node_ops::cluster::TaskNode;
use crate::roles::cluster::{ClusterContext, ClusterRegistry, cluster_failure, lookup};
use crate::runtime::unsupported;

/// Replies to one request. A message that is not a request gets no reply.
pub(super) async fn handle(clusters: &ClusterRegistry, message: &Message) {
    let Some(call) = ClusterCall::read(&message.payload) else {
        return;
    };
    let answer = answer(clusters, &message.subject, call).await;
    clusters.own().agent.bus.reply(message, &answer).await;
}

/// Returns the encrypted answer, or `None` unless the sender holds a live claim on the attempt.
async fn answer(
    clusters: &ClusterRegistry,
    sent_on: &str,
    call: ClusterCall,
) -> Option<ClusterAnswer> {
    let request = call.request;
    let own = clusters.own();
    let grant = own.grant(&request.attempt).await?;

    // NATS lets each site publish only on its own subject, so the subject identifies the sender.
    if sent_on != subject::tickets(&own.name, &grant.task.queue) {
        return None;
    }

    let encoded = match cluster_for(clusters, &grant, &request.want).await {
        // Boxed, since it is as large as the largest operation.
        Ok(cluster) => Box::pin(perform(&cluster, &grant, request.want)).await?,
        Err(failure) => encode::<()>(Err(failure)),
    };
    muster_bus::seal_answer(&grant.holder, &encoded, call.accepts_bytes).ok()
}

/// Returns the task's cluster, once its API server is up if `op` needs that.
async fn cluster_for(
    clusters: &ClusterRegistry,
    grant: &Grant,
    op: &ClusterOp,
) -> Result<Arc<ClusterContext>, Failure> {
    let cluster = clusters.for_task(&grant.task).await?;

    if !is_download(op) {
        let waiting = cluster.cache.until_server_is_up();
        waiting.await.map_err(cluster_failure)?;
    }
    Ok(cluster)
}

/// Does `op` if the granted task may ask for it. Whatever this table does not list is refused.
///
/// Returns the encoded answer, or `None` if the task has not got far enough to ask.
async fn perform(cluster: &ClusterContext, grant: &Grant, op: ClusterOp) -> Option<Vec<u8>> {
    let task = &grant.task;

    let encoded = match (op, &task.work) {
        (ClusterOp::Survey(method), Work::Join(_)) => {
            encode(preflight::for_task(cluster, task, method).await)
        }
        (ClusterOp::Lookup { name, machine_id }, Work::Join(_)) => {
            encode(lookup::for_host(cluster, &name, &machine_id).await)
        }
        (ClusterOp::KubeletConfig, Work::Join(_) | Work::Upgrade(_)) => {
            encode(cluster.api.kubelet_config().await.map_err(cluster_failure))
        }
        (ClusterOp::KubeletDialError, Work::Join(_)) => {
            let name = &grant.joining.as_ref()?.name;
            encode(Ok(cluster.api.kubelet_dial_error(name).await))
        }
        (ClusterOp::Ticket, Work::Join(order)) => {
            let machine = grant.joining.as_ref()?;
            let ticket = ticket::ticket(cluster, &task.attempt, order, machine).await?;
            encode(ticket)
        }
        (ClusterOp::ClusterCa {}, Work::Join(order)) => {
            encode(ticket::cluster_ca(cluster, order).await)
        }
        (op, _) if is_download(&op) => perform_download(cluster, grant, op).await,
        (ClusterOp::AssistedToken, Work::Probe { .. }) => {
            encode(monitor::assisted_token(cluster).await)
        }
        (op, _) => perform_on_node(cluster, grant, op).await,
    };
    Some(encoded)
}

fn is_download(op: &ClusterOp) -> bool {
    matches!(
        op,
        ClusterOp::Listing(_)
            | ClusterOp::Piece(..)
            | ClusterOp::FindFile { .. }
            | ClusterOp::ReadFile { .. }
    )
}

/// Does `op` with the sources of the granted task's own job, if its kind downloads software.
async fn perform_download(cluster: &ClusterContext, grant: &Grant, op: ClusterOp) -> Vec<u8> {
    let Some(sources) = JobSources::of(&grant.task.work) else {
        return encode::<()>(Err(unsupported()));
    };
    let artifacts = &cluster.artifacts;

    match op {
        ClusterOp::Listing(software) => encode(artifacts.listing(sources.keadm, &software).await),
        ClusterOp::Piece(software, sha256, offset) => {
            let piece = artifacts.piece(sources.keadm, &software, &sha256, offset);
            encode(piece.await)
        }
        ClusterOp::FindFile { file, freshness } => {
            encode(artifacts.find_file(sources, &file, &freshness).await)
        }
        ClusterOp::ReadFile {
            file,
            sha256,
            offset,
        } => {
            let piece = artifacts.read_file(sources, &file, sha256, offset);
            encode(piece.await)
        }
        _ => encode::<()>(Err(unsupported())),
    }
}

/// Does `op` to the granted task's own Node, if its kind has the right to.
async fn perform_on_node(cluster: &ClusterContext, grant: &Grant, op: ClusterOp) -> Vec<u8> {
    let task = &grant.task;
    let Some(rights) = task.work.node_rights() else {
        return encode::<()>(Err(unsupported()));
    };
    let node = TaskNode {
        cluster,
        task,
        rights,
    };

    match op {
        ClusterOp::Leaver if rights.allows(NodeRight::Read) => encode(node.read().await),
        // This has the cluster's CA, which a site needs to prove that a host is the Node.
        ClusterOp::Survey(method) if rights.allows(NodeRight::Read) => {
            encode(preflight::for_task(cluster, task, method).await)
        }
        ClusterOp::Health {} if rights.allows(NodeRight::Verify) => encode(node.health().await),
        ClusterOp::Forecast { timeout } if rights.allows(NodeRight::Drain) => {
            encode(node.forecast_drain(timeout).await)
        }
        ClusterOp::Drain(uid) if rights.allows(NodeRight::Drain) => encode(node.drain(&uid).await),
        ClusterOp::Evict { uid, pods, timeout } if rights.allows(NodeRight::Drain) => {
            encode(node.evict(&uid, pods.as_deref(), timeout).await)
        }
        ClusterOp::Uncordon { uid } if rights.allows(NodeRight::Uncordon) && !task.dry_run => {
            encode(node.uncordon(&uid).await)
        }
        ClusterOp::Removal(uid) if rights.allows(NodeRight::Delete) && !task.dry_run => {
            encode(node.delete(&uid).await)
        }
        _ => encode::<()>(Err(unsupported())),
    }
}

fn encode<T: Serialize>(answer: Result<T, Failure>) -> Vec<u8> {
    wire::encode(&answer)
}
