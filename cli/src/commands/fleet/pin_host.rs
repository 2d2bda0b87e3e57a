//! `muster hosts pin`: pins a host record to a new key.

use muster_messages::api::PinRequest;
use muster_messages::value::{HostKey, NodeName};

use crate::display::{self, Format};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::service;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Name of the node
    name: NodeName,
    /// New SSH host key, or its SHA256: fingerprint
    key: HostKey,
    /// UID of the cluster, if several clusters with the same name have this node
    #[arg(long, value_name = "UID")]
    cluster_uid: Option<String>,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let request = PinRequest {
        name: args.name,
        host_key: args.key,
        cluster: global.cluster.name(),
        cluster_uid: args.cluster_uid,
    };
    let record =
        service::with_client(global, async |client| Ok(client.pin(&request).await?)).await?;

    match global.output {
        Format::Table => display::result(&display::with_user_flags(&format!(
            "{name} now belongs to the host with that key. If that is a new machine, run \
             `kubectl delete node {name}`, and then join it",
            name = request.name
        ))),
        format => display::document(format, &record),
    }
    Ok(Status::Success)
}
