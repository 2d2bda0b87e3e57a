//! `muster hosts pin`: pins a host record to a new key.

use muster_messages::api::PinRequest;
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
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
        Format::Table => display::result(&display::with_user_flags(&next_steps(&record))),
        format => display::document(format, &record),
    }
    Ok(Status::Success)
}

/// Says how the record gets a machine id again, which pinning has cleared.
fn next_steps(record: &HostRecord) -> String {
    let name = &record.machine.name;
    let host = Host::from(&record.route).destination();
    let site = &record.route.site;
    format!(
        "{name} now belongs to the host with that key. If that is the same machine, run `muster \
         join {name}={host} --site {site}` to confirm it. If it was reinstalled or swapped, run \
         `muster replace {name}`"
    )
}
