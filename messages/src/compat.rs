//! Names and types that programs written against an earlier release use. New code uses none.
//!
//! Each module here is re-exported by the public module of the same name.
#![allow(deprecated, reason = "this module defines the deprecated items")]

pub(crate) mod api {
    use std::collections::BTreeMap;

    use jiff::Timestamp;
    use serde::{Deserialize, Serialize};

    use super::job::Kind;
    use crate::api::event::{JobState, TaskState};
    use crate::api::{JobInfo, TaskStatus};
    use crate::value::ids::QueueScope;
    use crate::value::{ClusterName, JobId, Managed};

    /// A [`JobInfo`] that can name only the kinds of the first release.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct JobSummary {
        /// The job's id.
        pub job: JobId,
        /// The job's kind, or [`Kind::Nodes`] for a newer kind.
        pub kind: Kind,
        /// The name of the job's cluster.
        pub cluster: ClusterName,
        /// The cluster to work on, if it is one that `cluster` manages.
        #[serde(flatten)]
        pub managed: Option<Managed>,
        /// Whether the job only checks and plans.
        #[serde(default, rename = "dryRun", skip_serializing_if = "std::ops::Not::not")]
        pub dry_run: bool,
        /// The job's state.
        pub state: JobState,
        /// When the job was accepted.
        pub created: Timestamp,
        /// When its last task ended.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub ended: Option<Timestamp>,
        /// The number of targets.
        pub targets: usize,
        /// The number of tasks in each state.
        pub counts: BTreeMap<TaskState, usize>,
        /// The name that the submitter gave.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub by: Option<String>,
        /// Why the job is paused, if it is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub paused: Option<String>,
        /// When its tasks expire.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub deadline: Option<Timestamp>,
        /// The UID of the cluster's kube-system namespace, once it is known.
        #[serde(
            default,
            rename = "clusterUid",
            skip_serializing_if = "Option::is_none"
        )]
        pub cluster_uid: Option<String>,
        /// The private scope of an embedded command's job.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub lane: Option<QueueScope>,
    }

    /// A [`JobDetail`](crate::api::JobDetail) that can name only the kinds of the first release.
    #[derive(Clone, Debug, Serialize, Deserialize)]
    pub struct JobStatus {
        /// The job without its tasks.
        #[serde(flatten)]
        pub summary: JobSummary,
        /// One page of its tasks, in the job's order.
        pub tasks: Vec<TaskStatus>,
        /// The `from` of the next page, if there is one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<u64>,
    }

    /// Copies the fields that [`JobInfo`] and [`JobSummary`] share, and converts the kind.
    macro_rules! convert {
        ($from:ident => $to:ident { $($field:ident: $value:expr),* }) => {
            impl From<$from> for $to {
                fn from(job: $from) -> Self {
                    Self {
                        job: job.job,
                        kind: job.kind.into(),
                        cluster: job.cluster,
                        managed: job.managed,
                        dry_run: job.dry_run,
                        state: job.state,
                        created: job.created,
                        ended: job.ended,
                        targets: job.targets,
                        counts: job.counts,
                        by: job.by,
                        paused: job.paused,
                        deadline: job.deadline,
                        cluster_uid: job.cluster_uid,
                        lane: job.lane,
                        $($field: $value),*
                    }
                }
            }
        };
    }

    convert!(JobInfo => JobSummary {});
    convert!(JobSummary => JobInfo { verified: false });
}

pub(crate) mod call {
    pub use crate::protocol::call::{
        AttemptStatus as Standing, CLAIM_DURATION as LEASE, CallBody as Say,
    };
}

pub(crate) mod job {
    use crate::job::{Job, JobKind};
    pub use crate::job::{
        LogRecord as Excerpt, LogTransport as Means, MonitorTarget as Newcomer,
        NodeTarget as Member, RenderTarget as Blank, SshAccess as Reach,
    };
    use crate::value::{Managed, choice};

    choice!(
        /// The kinds of job in the first release.
        #[deprecated(note = "use `JobKind`, which also has the newer kinds")]
        Kind, "a kind of job" {
            /// Joins hosts to a cluster.
            Join = "Join",
            /// Takes nodes out of a cluster.
            Leave = "Leave",
            /// Follows machines that join by other means.
            Monitor = "Monitor",
            /// Makes machines' user-data.
            Render = "Render",
            /// Lists a cluster's nodes. It also stands in for every newer kind.
            Nodes = "Nodes",
            /// Creates or updates objects.
            Apply = "Apply",
            /// Collects logs.
            Logs = "Logs",
            /// Reads and pins hosts' SSH keys.
            HostKeys = "HostKeys",
        }
    );

    impl From<Kind> for JobKind {
        fn from(kind: Kind) -> Self {
            match kind {
                Kind::Join => Self::Join,
                Kind::Leave => Self::Leave,
                Kind::Monitor => Self::Monitor,
                Kind::Render => Self::Render,
                Kind::Nodes => Self::Nodes,
                Kind::Apply => Self::Apply,
                Kind::Logs => Self::Logs,
                Kind::HostKeys => Self::HostKeys,
            }
        }
    }

    /// A newer kind becomes [`Kind::Nodes`], the kind that changes nothing and has no hosts.
    impl From<JobKind> for Kind {
        fn from(kind: JobKind) -> Self {
            kind.released().unwrap_or(Self::Nodes)
        }
    }

    impl JobKind {
        /// Returns whether the programs of the first release can read this kind.
        pub fn is_in_first_release(&self) -> bool {
            self.released().is_some()
        }

        fn released(&self) -> Option<Kind> {
            Kind::ALL
                .iter()
                .copied()
                .find(|kind| Self::from(*kind) == *self)
        }
    }

    impl Job {
        /// Returns the job's kind, or [`Kind::Nodes`] for a kind that [`Kind`] lacks.
        #[deprecated(note = "use `job_kind`")]
        pub fn kind(&self) -> Kind {
            self.job_kind().into()
        }

        /// Returns the same as [`Job::for_retry`].
        #[deprecated(note = "renamed to `for_retry`")]
        pub fn again(&self, is_kept: impl Fn(usize) -> bool) -> Self {
            self.for_retry(is_kept)
        }

        /// Returns the same as [`Job::bound_managed_cluster`].
        #[deprecated(note = "renamed to `bound_managed_cluster`")]
        pub fn pinned_within(&self) -> Option<&Managed> {
            self.bound_managed_cluster()
        }
    }
}

pub(crate) mod manifest {
    pub use crate::manifest::ApplyResult as Fate;
}

pub(crate) mod task {
    pub use crate::protocol::query::{
        LogLocations as Whereabouts, Query as Question, ReadyNode, SignedQuery as Examination,
    };
    pub use crate::value::ids::QueueScope as Lane;
}

/// The earlier name of [`cluster_op`](crate::cluster_op) and [`sealed`](crate::sealed).
pub mod ticket {
    pub use crate::protocol::cluster_op::{
        Artifact, ClusterOp as Want, ClusterRequest as Ask, Drain, JoinEndpoint as Entrance,
        KeadmEndpoint as KeadmEntrance, KubeadmEndpoint as KubeadmEntrance, Lookup, NodeDetail,
        Piece, Software, Survey, Ticket,
    };
    pub use crate::protocol::sealed::{RenderInputs, SealedCredential, Secret};
}

pub(crate) mod watch {
    pub use crate::protocol::watch::{NodeObservation as Sighting, ProbeFindings as Clues};
}
