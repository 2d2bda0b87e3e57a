//! `muster hosts`: lists the host records, or pins one to a new key.

use muster_messages::api::PinRequest;
use muster_messages::host::HostRecord;
use muster_messages::value::{HostKey, HostPort, NodeName};

use crate::display::{self, Format, OrWarn};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::service;

#[derive(clap::Subcommand)]
enum Action {
    /// Accept a new SSH host key for a node whose machine was reinstalled or replaced
    Pin {
        /// Name of the node
        name: NodeName,
        /// New SSH host key, or its SHA256: fingerprint
        key: HostKey,
        /// UID of the cluster, if several clusters with the same name have this node
        #[arg(long, value_name = "UID")]
        cluster_uid: Option<String>,
    },
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List the hosts of all clusters, even if you have a default cluster
    #[arg(short = 'A', long)]
    all_clusters: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

pub(crate) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    match args.action {
        None => list(args.all_clusters, global).await?,
        Some(Action::Pin {
            name,
            key,
            cluster_uid,
        }) => {
            let request = PinRequest {
                name,
                host_key: key,
                cluster: global.cluster.name(),
                cluster_uid,
            };
            pin(&request, global).await?;
        }
    }
    Ok(Status::Success)
}

async fn pin(request: &PinRequest, global: &GlobalFlags) -> Result<()> {
    let record =
        service::with_client(global, async |client| Ok(client.pin(request).await?)).await?;

    match global.output {
        Format::Table => display::result(&display::with_user_flags(&format!(
            "{name} now belongs to the host with that key. If that is a new machine, run \
             `kubectl delete node {name}`, and then join it",
            name = request.name
        ))),
        format => display::document(format, &record),
    }
    Ok(())
}

async fn list(all_clusters: bool, global: &GlobalFlags) -> Result<()> {
    let mut records =
        service::with_client(global, async |client| Ok(client.hosts().await?.or_warn())).await?;
    let filter = global.cluster.for_list(all_clusters);
    records.retain(|record| filter.selects(&record.cluster, record.managed.as_ref()));

    let header = [
        "NAME", "CLUSTER", "SITE", "ADDRESS", "METHOD", "VERSION", "JOINED",
    ];
    display::list(global.output, &records, header, row);
    Ok(())
}

fn row(record: &HostRecord) -> [String; 7] {
    let machine = &record.machine;
    // Pinning a record to a new key clears its machine id.
    let joined = if machine.machine_id.is_empty() {
        "waiting for its new host".to_owned()
    } else if let Some(joined) = &record.joined {
        format!("{} ago", display::age(joined.at))
    } else {
        "not yet".to_owned()
    };

    [
        machine.name.to_string(),
        display::cluster_label(&record.cluster, record.managed.as_ref()),
        record.route.site.to_string(),
        HostPort::join(&record.route.address, record.route.port),
        machine.method.to_string(),
        machine.version.clone(),
        joined,
    ]
}
