//! Follows the assisted service, which runs on a new OpenShift node while that is being installed.

mod client;
mod digest;

use muster_messages::failure::Failure;
use muster_messages::sealed::Secret;
use secrecy::ExposeSecret;

pub(super) use self::client::{ReadError, Snapshot, read};
pub(super) use self::digest::Digest;
use crate::roles::cluster::{ClusterContext, cluster_failure};

/// Returns the token that a machine's assisted service takes, if the cluster has one.
///
/// The cluster agent runs this when a probe requests the token.
pub(crate) async fn assisted_token(cluster: &ClusterContext) -> Result<Option<Secret>, Failure> {
    let keys = ["watcherAuthToken", "agentAuthToken"];
    let token = cluster
        .api
        .secret_text("openshift-config", "agent-auth-token", &keys)
        .await
        .map_err(cluster_failure)?;

    Ok(token.map(|token| Secret::new(token.expose_secret().trim())))
}
