//! What each party may do on NATS. It follows from [`subject`], so the two can't drift apart.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::subject::{self, EVENT_STREAM, STATE_BUCKET, STATE_STREAM, TASK_STREAM};
use crate::task::{Lane, Queue, Role};
use crate::value::{ClusterName, CredentialName, SiteName};

/// The requests that change nothing and make no agent act.
pub const READS: [&str; 5] = ["status", "watch", "jobs", "agents", "hosts"];
const USUAL_INBOX: &str = "_INBOX.>";
/// Where the answer to a request from another account goes.
const FOREIGN_INBOX: &str = "_R_.>";

/// Someone who connects to NATS. One credential may be for several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "role", content = "name", rename_all = "lowercase")]
pub enum Party {
    /// The coordinators.
    Coordinator,
    /// A person or program that submits and steers jobs.
    Operator(CredentialName),
    /// One that only reads.
    Subscriber(CredentialName),
    /// A cluster's agents.
    Cluster(ClusterName),
    /// A site's agents.
    Site(SiteName),
    /// All node agents of a cluster.
    Nodes(ClusterName),
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator => f.write_str("coordinator"),
            Self::Operator(name) if **name == *"operator" => f.write_str(name),
            Self::Subscriber(name) if **name == *"subscriber" => f.write_str(name),
            Self::Operator(name) => write!(f, "operator-{name}"),
            Self::Subscriber(name) => write!(f, "subscriber-{name}"),
            Self::Cluster(name) => write!(f, "cluster-{name}"),
            Self::Site(name) => write!(f, "site-{name}"),
            Self::Nodes(name) => write!(f, "nodes-{name}"),
        }
    }
}

/// Subjects that are allowed. All others are not.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Permissions {
    /// To publish on.
    pub publish: BTreeSet<String>,
    /// To subscribe to.
    pub subscribe: BTreeSet<String>,
}

impl Permissions {
    /// All that these parties need, with JetStream in this domain if it is in one.
    pub fn of(parties: &[Party], domain: Option<&str>) -> Self {
        let mut all = Self::default();
        for party in parties {
            all.publish.extend(party.publishes());
            all.subscribe.extend(party.subscribes());
        }
        // A server checks a subject of its own domain without the domain, and any other as it is.
        let in_domain = |subject: &String| {
            let request = subject
                .strip_prefix("$JS.API.")
                .or(subject.starts_with("$KV.").then_some(subject))?;
            Some(format!("$JS.{}.API.{request}", domain?))
        };
        all.publish
            .extend(all.publish.iter().filter_map(in_domain).collect::<Vec<_>>());
        all
    }
}

fn texts<const N: usize>(subjects: [&str; N]) -> Vec<String> {
    subjects.map(str::to_owned).into()
}

fn reads() -> Vec<String> {
    READS.map(|name| format!("{}.{name}", subject::API)).into()
}

/// The subjects that pull from a consumer, and those that acknowledge in the old form and in the new.
fn pulling(stream: &str, consumer: &str) -> [String; 4] {
    [
        format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
        format!("$JS.API.CONSUMER.INFO.{stream}.{consumer}"),
        format!("$JS.ACK.{stream}.{consumer}.>"),
        format!("$JS.ACK.*.*.{stream}.{consumer}.>"),
    ]
}

fn reading(stream: &str) -> Vec<String> {
    let requests = ["STREAM.INFO", "STREAM.MSG.GET", "CONSUMER.CREATE"]
        .map(|request| format!("$JS.API.{request}.{stream}"));
    let consumers = ["CREATE", "DELETE", "INFO", "MSG.NEXT"]
        .map(|request| format!("$JS.API.CONSUMER.{request}.{stream}.>"));
    requests.into_iter().chain(consumers).collect()
}

fn owning(stream: &str) -> Vec<String> {
    [
        reading(stream),
        ["CREATE", "UPDATE", "PURGE"]
            .map(|request| format!("$JS.API.STREAM.{request}.{stream}"))
            .into(),
    ]
    .concat()
}

/// An agent makes no consumer, since one could read any queue.
fn working(role: Role, cluster: &str) -> Vec<String> {
    let queue = Queue {
        lane: Lane::shared(),
        role,
    };
    let own = [
        subject::calls(&queue.role),
        subject::heartbeats(&queue.role),
        subject::tickets(cluster, &queue),
    ];
    own.into_iter()
        .chain(pulling(TASK_STREAM, &subject::consumer(&queue)))
        .collect()
}

impl Party {
    /// Its role, if it takes tasks.
    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Cluster(name) => Some(Role::Cluster(name.clone())),
            Self::Site(name) => Some(Role::Site(name.clone())),
            _ => None,
        }
    }

    /// Whether it belongs in the account that has JetStream. See [`bridges`].
    pub fn is_trusted(&self) -> bool {
        matches!(self, Self::Coordinator | Self::Operator(_))
    }

    fn publishes(&self) -> Vec<String> {
        let answers = || texts([&format!("{}.>", subject::INBOXES), FOREIGN_INBOX]);
        match self {
            Self::Coordinator => {
                let store = format!("$KV.{STATE_BUCKET}.>");
                let own = [
                    subject::TASKS,
                    subject::EVENTS,
                    subject::TRANSFERS,
                    subject::EXAMINATIONS,
                    subject::ROLL_CALL,
                    &store,
                    "$JS.API.INFO",
                    USUAL_INBOX,
                ];
                [
                    texts(own),
                    answers(),
                    owning(TASK_STREAM),
                    owning(EVENT_STREAM),
                    owning(subject::TRANSFER_STREAM),
                    owning(STATE_STREAM),
                ]
                .concat()
            }
            Self::Operator(_) => {
                let own = [
                    &format!("{}.*", subject::API),
                    "$SRV.>",
                    "$JS.API.INFO",
                    "$JS.API.STREAM.NAMES",
                    &format!("$JS.FC.{EVENT_STREAM}.>"),
                ];
                [texts(own), reading(EVENT_STREAM)].concat()
            }
            Self::Subscriber(_) => reads(),
            Self::Cluster(name) => [
                working(Role::Cluster(name.clone()), name),
                vec![subject::renewals(name), subject::samples(name)],
                answers(),
            ]
            .concat(),
            Self::Site(name) => [
                working(Role::Site(name.clone()), "*"),
                texts([subject::PROGRESS]),
            ]
            .concat(),
            Self::Nodes(name) => vec![subject::samples(name)],
        }
    }

    fn subscribes(&self) -> Vec<String> {
        let inbox = format!("{}.>", subject::inbox(self.role().as_ref()));
        match self {
            Self::Coordinator => {
                let api = format!("{}.*", subject::API);
                texts([
                    &inbox,
                    &api,
                    "$SRV.>",
                    subject::CALLS,
                    subject::HEARTBEATS,
                    subject::RENEWALS,
                    subject::SAMPLES,
                ])
            }
            Self::Operator(_) | Self::Subscriber(_) => texts([
                USUAL_INBOX,
                subject::EVENTS,
                subject::UNDER_METRICS,
                subject::UNDER_PROGRESS,
            ]),
            Self::Cluster(name) => {
                let (lane, role) = (Lane::shared(), Role::Cluster(name.clone()));
                let asked = [
                    subject::all_tickets(&lane, name),
                    subject::examinations(&lane, name),
                ];
                [
                    texts([
                        &inbox,
                        subject::ROLL_CALL,
                        &subject::heartbeats(&role),
                        &subject::samples(name),
                    ]),
                    asked.into(),
                ]
                .concat()
            }
            Self::Site(_) => texts([&inbox, subject::ROLL_CALL]),
            Self::Nodes(_) => Vec::new(),
        }
    }
}

/// Subjects that one account offers the other.
pub struct Bridge {
    /// Which.
    pub subject: String,
    /// Whether the trusted account offers them.
    pub is_from_trusted: bool,
    /// Whether they are requests to that account, and not messages from it.
    pub is_service: bool,
}

/// All that crosses between the trusted account and the one for everybody else.
///
/// JetStream sends its answer to any subject that the asker names. From another account, that can't be a stream's.
pub fn bridges() -> Vec<Bridge> {
    let [pull, info, ..] = pulling(TASK_STREAM, "*");
    let groups = [
        (
            true,
            true,
            [
                texts([subject::CALLS, subject::RENEWALS, &pull, &info, "$JS.ACK.>"]),
                reads(),
            ]
            .concat(),
        ),
        (true, false, texts([subject::ROLL_CALL, subject::EVENTS])),
        (false, true, texts([subject::EXAMINATIONS])),
        (
            false,
            false,
            texts([subject::HEARTBEATS, subject::SAMPLES, subject::PROGRESS]),
        ),
    ];
    let bridges = groups
        .into_iter()
        .flat_map(|(is_from_trusted, is_service, subjects)| {
            subjects.into_iter().map(move |subject| Bridge {
                subject,
                is_from_trusted,
                is_service,
            })
        });
    bridges.collect()
}
