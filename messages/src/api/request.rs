//! The requests, as users may write them.

use serde::Serialize;

use crate::document::{Field, Read};
use crate::job::JoinSettings;
use crate::value::{ClusterName, HostKey, JobId, Managed, NodeName, Period};

/// A request about one job, such as `status` or `pause`.
#[derive(Clone, Debug, Serialize)]
pub struct JobRequest {
    /// The job.
    pub job: JobId,
    /// How long to wait: `status` for the job's end, `watch` for an event.
    pub wait: Option<Period>,
    /// The `next` of the reply before, to go on from there.
    pub from: u64,
}

impl Read for JobRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (job, wait, from) = (
                fields.required("job"),
                fields.optional("wait"),
                fields.or_default("from"),
            );
            Some(Self {
                job: job?,
                wait,
                from,
            })
        })
    }
}

/// A request for a list, whose body may be empty.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ListRequest {
    /// The `next` of the reply before, to go on from there.
    pub from: u64,
}

impl Read for ListRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                from: fields.or_default("from"),
            })
        })
    }
}

/// A request to give a host record a new SSH key.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PinRequest {
    /// The Node's name.
    pub name: NodeName,
    /// The key of the machine that is to have that name.
    pub host_key: HostKey,
    /// The cluster's name; needed only where several clusters have such a record.
    pub cluster: Option<ClusterName>,
    /// The cluster's UID; needed only where those clusters share their name.
    pub cluster_uid: Option<String>,
}

impl Read for PinRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (name, host_key) = (fields.required("name"), fields.required("hostKey"));
            let (cluster, cluster_uid) =
                (fields.optional("cluster"), fields.optional("clusterUid"));
            Some(Self {
                name: name?,
                host_key: host_key?,
                cluster,
                cluster_uid,
            })
        })
    }
}

/// A request to check the broker, the agents and a cluster.
#[derive(Clone, Debug, Serialize)]
pub struct DoctorRequest {
    /// The cluster's name. The default is every cluster that has an agent.
    pub cluster: Option<ClusterName>,
    /// The cluster that is meant, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// How many hosts are to join.
    pub hosts: u64,
    /// `method`, `keadm` and `kubeadm`, as a job has them.
    #[serde(flatten)]
    pub settings: JoinSettings,
}

impl Read for DoctorRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let (cluster, hosts) = (fields.optional("cluster"), fields.or_default("hosts"));
            Some(Self {
                cluster,
                hosts,
                managed: Managed::read(fields),
                settings: JoinSettings::read_entrance(fields),
            })
        })
    }
}

/// A request for a cluster's pending CSRs.
#[derive(Clone, Debug, Serialize)]
pub struct CsrsRequest {
    /// The cluster's name. The default is `default`.
    pub cluster: ClusterName,
    /// The cluster that is meant, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The `next` of the reply before, to go on from there.
    pub from: u64,
}

impl Read for CsrsRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                cluster: fields.or_default("cluster"),
                managed: Managed::read(fields),
                from: fields.or_default("from"),
            })
        })
    }
}
