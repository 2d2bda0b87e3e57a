//! Hands finished user-data over: encrypted to the user who asked for it, or in a Secret.

use muster_cluster::Error;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::Managed;
use serde_bytes::Bytes;

use super::Render;
use crate::roles::cluster::cluster_failure;

/// Encrypts user-data to the public key `recipient`.
pub(super) fn encrypt_to(recipient: &str, user_data: &[u8]) -> Result<String, Failure> {
    muster_bus::seal(recipient, &Bytes::new(user_data)).map_err(|error| {
        Failure::new(
            Code::RENDER_INPUT,
            format!("the job's recipient key is invalid: {error}"),
            "remove the recipient from the job to store the user-data in a Secret",
        )
    })
}

/// Stores user-data in a Secret named after the machine, and returns `NAMESPACE/NAME`.
///
/// Cluster API looks for it beside a workload cluster's Cluster object, in the management cluster.
pub(super) async fn store_in_secret(
    render: &Render<'_>,
    user_data: &[u8],
) -> Result<String, Failure> {
    let (cluster, (default_namespace, cluster_name)) = match &render.claim.task.managed {
        Some(Managed::Workload(workload)) => (render.own, workload.parts()),
        _ => (render.cluster, ("default", &*render.cluster.name)),
    };

    let order = render.order;
    let namespace = order
        .settings
        .namespace
        .as_deref()
        .unwrap_or(default_namespace);
    let name = &order.machine.name;
    let secret = format!("{namespace}/{name}");

    let storing = cluster
        .api
        .store_user_data(namespace, name, cluster_name, user_data);
    match storing.await {
        Ok(true) => Ok(secret),
        Ok(false) => Err(Failure::new(
            Code::RENDER_SECRET,
            format!("the Secret {secret} already exists, and is not user-data from Muster"),
            "use another machine name, or another --namespace",
        )),
        // Creating an object gives a 404 when its namespace does not exist.
        Err(
            error @ Error::Rejected {
                status: Some(404), ..
            },
        ) => Err(Failure::new(
            Code::RENDER_SECRET,
            describe(&error),
            "create the namespace, or choose another with --namespace",
        )),
        Err(error) => Err(cluster_failure(error)),
    }
}
