//! The bodies of requests. Users may write them by hand, so each has a reader that lists problems.

use serde::Serialize;

use crate::document::{Field, Problem, Read};
use crate::job::{Host, JoinSettings};
use crate::value::{ClusterName, HostKey, JobId, Managed, NodeName, Period};

/// A request about one job, such as `status` or `pause`.
#[derive(Clone, Debug, Serialize)]
pub struct JobRequest {
    /// The job's id.
    pub job: JobId,
    /// How long to wait: `status` waits for the job's end, and `watch` for an event.
    pub wait: Option<Period>,
    /// The `next` of the previous reply, or 0 for the first page.
    pub from: u64,
}

/// A `status` or `watch` request, which may be about only one of the job's targets.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetRequest {
    /// The job and the page.
    #[serde(flatten)]
    pub request: JobRequest,
    /// A target. `status` also takes the name of its Node, and `watch` also takes [`Self::JOB_ITSELF`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// For `status`: the `revision` of an earlier reply, to get only the tasks that have changed
    /// since. 0 gets all tasks, and a first `revision`.
    #[serde(rename = "changedSince", skip_serializing_if = "Option::is_none")]
    pub changed_since: Option<u64>,
}

impl TargetRequest {
    /// Selects the events that are about no target, as the last token of their subject does.
    pub const JOB_ITSELF: &str = "_job";

    /// Limits a request to `target`, if there is one.
    pub fn new(request: JobRequest, target: Option<String>) -> Self {
        Self {
            request,
            target,
            changed_since: None,
        }
    }
}

impl Read for TargetRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let job = fields.required("job");
            let wait = fields.optional("wait");
            let from = fields.or_default("from");
            let target = fields.optional("target");
            let changed_since = fields.optional("changedSince");
            let request = JobRequest {
                job: job?,
                wait,
                from,
            };
            Some(Self {
                request,
                target,
                changed_since,
            })
        })
    }
}

impl Read for JobRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let job = fields.required("job");
            let wait = fields.optional("wait");
            let from = fields.or_default("from");
            Some(Self {
                job: job?,
                wait,
                from,
            })
        })
    }
}

/// A request for a page of a list. Its body may be empty.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ListRequest {
    /// The `next` of the previous reply, or 0 for the first page.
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

/// A request for host records: a page of all of them, or those of some Nodes.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct HostsRequest {
    /// The `next` of the previous reply, or 0 for the first page.
    pub from: u64,
    /// Only the records of these Nodes, in any cluster. The first release refuses this field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NodeName>,
}

impl HostsRequest {
    /// The most names in one request.
    pub const MOST_NAMES: usize = 200;

    /// Returns a request for the records of `names`, or for all records if it is empty.
    pub fn new(names: Vec<NodeName>, from: u64) -> Self {
        Self { from, names }
    }
}

impl Read for HostsRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let from = fields.or_default("from");
            let names: Vec<NodeName> = fields.or_default("names");
            if names.len() > Self::MOST_NAMES {
                let fix = format!("ask for at most {} names at a time", Self::MOST_NAMES);
                field.note(Problem::new("names", fix));
            }
            Some(Self { from, names })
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
    /// The cluster's name. It is needed only if several clusters have such a record.
    pub cluster: Option<ClusterName>,
    /// The cluster's UID. It is needed only if those clusters have the same name.
    pub cluster_uid: Option<String>,
}

impl Read for PinRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let name = fields.required("name");
            let host_key = fields.required("hostKey");
            let cluster = fields.optional("cluster");
            let cluster_uid = fields.optional("clusterUid");
            Some(Self {
                name: name?,
                host_key: host_key?,
                cluster,
                cluster_uid,
            })
        })
    }
}

/// A request for the SSH host keys that a `HostKeys` job has pinned.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PinsRequest {
    /// The hosts. Only the site, the address and the port of each are used.
    pub hosts: Vec<Host>,
}

impl PinsRequest {
    /// The most hosts in one request.
    pub const MOST_HOSTS: usize = 200;

    /// Returns a request for the keys of these hosts.
    pub fn new(hosts: Vec<Host>) -> Self {
        Self { hosts }
    }
}

impl Read for PinsRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            let hosts: Vec<Host> = fields.required("hosts")?;
            if hosts.len() > Self::MOST_HOSTS {
                let fix = format!("ask for at most {} hosts at a time", Self::MOST_HOSTS);
                field.note(Problem::new("hosts", fix));
            }
            Some(Self { hosts })
        })
    }
}

/// A request to check NATS, the agents and a cluster.
#[derive(Clone, Debug, Serialize)]
pub struct DoctorRequest {
    /// The cluster's name. The default is every cluster that has an agent.
    pub cluster: Option<ClusterName>,
    /// The cluster to check, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The number of hosts that are to join.
    pub hosts: u64,
    /// The fields `method`, `keadm` and `kubeadm`, as in a `Join` job.
    #[serde(flatten)]
    pub settings: JoinSettings,
}

impl Read for DoctorRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                cluster: fields.optional("cluster"),
                hosts: fields.or_default("hosts"),
                managed: Managed::read(fields),
                settings: JoinSettings::read_methods(fields),
            })
        })
    }
}

/// A request for a cluster's pending CSRs.
#[derive(Clone, Debug, Serialize)]
pub struct CsrsRequest {
    /// The cluster's name. The default is `default`.
    pub cluster: ClusterName,
    /// The cluster to ask, if it is one that `cluster` manages.
    #[serde(flatten)]
    pub managed: Option<Managed>,
    /// The `next` of the previous reply, or 0 for the first page.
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
