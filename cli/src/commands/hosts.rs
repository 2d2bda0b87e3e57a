//! `muster hosts`: the host records.

use std::collections::BTreeMap;

use jiff::Timestamp;
use muster_messages::api::PinRequest;
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, Job, Means};
use muster_messages::value::{HostKey, HostPort, NodeName, SiteName};

use crate::client::Client;
use crate::display::{self, elapsed};
use crate::error::{Result, Status};
use crate::flags::{Common, Format};
use crate::service::Service;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Give a name to the machine with this SSH key, after a reinstall or a hardware swap
    Pin {
        /// The Node's name
        name: NodeName,
        /// The new host's public key, or its SHA256: fingerprint
        key: HostKey,
        /// The cluster's UID, where several of one name have such a record
        #[arg(long, value_name = "UID")]
        cluster_uid: Option<String>,
    },
}

pub(super) async fn run(action: Option<Action>, common: &Common) -> Result<Status> {
    let Some(Action::Pin {
        name,
        key,
        cluster_uid,
    }) = action
    else {
        return list(common).await;
    };
    let request = PinRequest {
        name,
        host_key: key,
        cluster: common.cluster(),
        cluster_uid,
    };
    let record = Service::with(common, async |client| client.pin(&request).await).await?;
    match common.output {
        Format::Table => display::result(&format!(
            "{} now belongs to the host with that key; if that is a new machine, delete the old Node and join it",
            request.name
        )),
        format => display::document(format, &record),
    }
    Ok(Status::Success)
}

async fn list(common: &Common) -> Result<Status> {
    let mut records = Service::with(common, records).await?;
    records.retain(|record| {
        common
            .place
            .clusters
            .first()
            .is_none_or(|cluster| record.cluster == *cluster)
    });
    records.retain(|record| {
        common
            .place
            .managed()
            .is_none_or(|managed| record.managed == Some(managed))
    });
    display::list(
        common.output,
        &records,
        [
            "NAME", "CLUSTER", "SITE", "ADDRESS", "METHOD", "VERSION", "JOINED",
        ],
        |record| {
            let HostRecord { machine, route, .. } = record;
            let address = route.port.map_or_else(
                || route.address.to_string(),
                |port| {
                    HostPort {
                        host: route.address.clone(),
                        port,
                    }
                    .to_string()
                },
            );
            let joined = match &record.joined {
                _ if machine.machine_id.is_empty() => "awaits its new host".to_owned(),
                Some(joined) => format!("{} ago", elapsed(joined.at, Timestamp::now())),
                None => "not yet".to_owned(),
            };
            [
                machine.name.to_string(),
                display::place(&record.cluster, record.managed.as_ref()),
                route.site.to_string(),
                address,
                machine.method.to_string(),
                machine.version.clone(),
                joined,
            ]
        },
    );
    Ok(Status::Success)
}

/// By cluster and name. A record that changes while they are listed comes twice, and the later one counts.
async fn records(client: &Client) -> Result<Vec<HostRecord>> {
    let key = |record: &HostRecord| {
        (
            record.cluster.clone(),
            record.machine.name.clone(),
            record.cluster_uid.clone(),
        )
    };
    let latest: BTreeMap<_, _> = client
        .list::<HostRecord>("hosts")
        .await?
        .into_iter()
        .map(|record| (key(&record), record))
        .collect();
    Ok(latest.into_values().collect())
}

/// The site of each target that the job logs in to, and its host where that is known beforehand.
pub(super) async fn of(job: &Job, client: &Client) -> Result<Vec<(SiteName, Option<Host>)>> {
    let (sites, hosts): (_, Vec<_>) = match job {
        Job::Join(join) => (
            BTreeMap::new(),
            (0..join.hosts.len()).map(|index| job.host(index)).collect(),
        ),
        Job::Leave(leave) if !leave.settings.unreachable => {
            let is_of_cluster = |record: &HostRecord| match &job.common().cluster_uid {
                Some(uid) => record.cluster_uid == *uid,
                None => record.cluster == job.cluster() && record.managed == job.common().managed,
            };
            let routes: BTreeMap<_, _> = records(client)
                .await?
                .into_iter()
                .filter(is_of_cluster)
                .map(|record| (record.machine.name, record.route))
                .collect();
            let host = |index| {
                leave
                    .member(index)
                    .and_then(|member| member.host(routes.get(&member.name), None))
            };
            (
                routes
                    .iter()
                    .map(|(name, route)| (name.clone(), route.site.clone()))
                    .collect(),
                (0..leave.nodes.len()).map(host).collect(),
            )
        }
        Job::Logs(logs) => {
            let over_ssh = job
                .targets()
                .into_iter()
                .zip(&logs.sources)
                .filter(|(_, source)| source.means == Means::Ssh);
            return Ok(over_ssh
                .map(|(target, source)| (target.site, source.host.host()))
                .collect());
        }
        _ => return Ok(Vec::new()),
    };
    Ok(job
        .targets_with(&sites)
        .into_iter()
        .map(|target| target.site)
        .zip(hosts)
        .collect())
}
