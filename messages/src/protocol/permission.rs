//! The NATS permissions of each party. They are built from [`subject`], so the two always agree.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::subject::{
    self, AUDIT_STREAM, EVENT_STREAM, RELAY_TO_SITE, RELAY_TO_USER, STATE_BUCKET, STATE_STREAM,
    TASK_STREAM, TRANSFER_STREAM,
};
use crate::access::{User, UserRole};
use crate::api::RequestKind;
use crate::value::ids::{Queue, QueueScope, Role};
use crate::value::{ClusterName, CredentialName, SiteName};

/// The names of the requests that the first release allowed a subscriber to send.
///
/// [`RequestKind::is_read_only`] says which ones new credentials allow.
pub const READS: [&str; 5] = ["status", "watch", "jobs", "agents", "hosts"];
/// The subjects on which a NATS client gets replies, unless it sets its own inbox prefix.
const DEFAULT_INBOX: &str = "_INBOX.>";
/// The subjects on which NATS delivers the answer to a request from another account.
const FOREIGN_INBOX: &str = "_R_.>";

/// Someone who connects to NATS. One credential may be for several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "role", content = "name", rename_all = "lowercase")]
pub enum Party {
    /// The coordinators.
    Coordinator,
    /// A person or program that submits and controls jobs.
    ///
    /// Its permissions are those of a verified admin, and also those of the first release.
    Operator(CredentialName),
    /// A person or program that only reads.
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

/// The subjects that a credential may use. All others are denied.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Permissions {
    /// The subjects that it may publish on.
    pub publish: BTreeSet<String>,
    /// The subjects that it may subscribe to.
    pub subscribe: BTreeSet<String>,
}

impl Permissions {
    /// Returns all permissions that these parties need. `domain` is JetStream's, if it has one.
    pub fn of(parties: &[Party], domain: Option<&str>) -> Self {
        let mut all = Self::default();
        for party in parties {
            all.publish.extend(party.publishes());
            all.subscribe.extend(party.subscribes());

            if let Party::Operator(name) = party {
                let mut verified = Self::of_user(&User::admin(name.clone()));
                all.publish.append(&mut verified.publish);
                all.subscribe.append(&mut verified.subscribe);
            }
        }

        // A server checks a subject of its own domain without the domain, and any other as it is.
        if let Some(domain) = domain {
            let in_domain = |subject: &String| in_domain(subject, domain);
            let prefixed: Vec<String> = all.publish.iter().filter_map(in_domain).collect();
            all.publish.extend(prefixed);
        }
        all
    }

    /// Returns the permissions of a verified user.
    ///
    /// They allow every request under the user's own name, so that it is the coordinator that
    /// refuses one, with a reason and an audit entry. They allow no use of JetStream, through which
    /// a user could write to a stream.
    pub fn of_user(user: &User) -> Self {
        let mut granted = Self::default();
        granted
            .publish
            .insert(format!("{}.*", user.subject_prefix()));
        granted
            .subscribe
            .insert(format!("{}.>", user.inbox_prefix()));

        // These subjects do not say which site a message is about.
        if !user.scope.is_limited() {
            granted.subscribe.extend(broadcasts());
        }
        if user.role >= UserRole::Admin {
            granted
                .publish
                .insert(sessions_of(RELAY_TO_SITE, Some(user)));
            granted
                .subscribe
                .insert(sessions_of(RELAY_TO_USER, Some(user)));
        }
        granted
    }
}

/// Returns the form that a JetStream subject has in `domain`, or `None` for any other subject.
fn in_domain(subject: &str, domain: &str) -> Option<String> {
    let request = if subject.starts_with("$KV.") {
        subject
    } else {
        subject.strip_prefix("$JS.API.")?
    };
    Some(format!("$JS.{domain}.API.{request}"))
}

fn owned<const N: usize>(subjects: [&str; N]) -> Vec<String> {
    subjects.map(str::to_owned).into()
}

/// Returns the subjects of events, samples and progress, which anyone who reads may subscribe to.
fn broadcasts() -> Vec<String> {
    owned([
        subject::EVENTS,
        subject::UNDER_METRICS,
        subject::UNDER_PROGRESS,
    ])
}

/// Returns the subjects of one user's sessions in one direction. A grant limits them to a site.
fn sessions_of(direction: &str, verified: Option<&User>) -> String {
    format!("{direction}.*.{}.>", subject::session_user(verified))
}

fn read_only_requests() -> Vec<String> {
    let kinds = RequestKind::ALL.iter().filter(|kind| kind.is_read_only());
    kinds.map(|kind| subject::request(*kind)).collect()
}

/// Returns the subjects on which answers to Muster's own programs are published.
fn answers() -> Vec<String> {
    owned([&format!("{}.>", subject::INBOXES), FOREIGN_INBOX])
}

/// Returns the subjects that pull from a consumer, and both forms of those that acknowledge.
fn pulling(stream: &str, consumer: &str) -> [String; 4] {
    [
        format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
        format!("$JS.API.CONSUMER.INFO.{stream}.{consumer}"),
        format!("$JS.ACK.{stream}.{consumer}.>"),
        format!("$JS.ACK.*.*.{stream}.{consumer}.>"),
    ]
}

/// Returns the subjects that read a stream, with consumers of one's own.
fn reading(stream: &str) -> Vec<String> {
    let mut subjects = Vec::new();
    for request in ["STREAM.INFO", "STREAM.MSG.GET", "CONSUMER.CREATE"] {
        subjects.push(format!("$JS.API.{request}.{stream}"));
    }
    for request in ["CREATE", "DELETE", "INFO", "MSG.NEXT"] {
        subjects.push(format!("$JS.API.CONSUMER.{request}.{stream}.>"));
    }
    subjects
}

/// Returns the subjects that create, change, purge and read a stream.
fn owning(stream: &str) -> Vec<String> {
    let mut subjects = reading(stream);
    for request in ["CREATE", "UPDATE", "PURGE"] {
        subjects.push(format!("$JS.API.STREAM.{request}.{stream}"));
    }
    subjects
}

/// Returns the subjects that every agent with tasks publishes on.
///
/// An agent may create no consumer, since a consumer could read any queue.
fn running_tasks(role: Role, cluster: &str) -> Vec<String> {
    let queue = Queue {
        lane: QueueScope::shared(),
        role,
    };
    let mut subjects = vec![
        subject::calls(&queue.role),
        subject::heartbeats(&queue.role),
        subject::tickets(cluster, &queue),
    ];
    subjects.extend(pulling(TASK_STREAM, &subject::consumer(&queue)));
    subjects
}

fn coordinator_publishes() -> Vec<String> {
    let mut subjects = owned([
        subject::TASKS,
        subject::EVENTS,
        subject::TRANSFERS,
        subject::AUDIT,
        subject::EXAMINATIONS,
        subject::ROLL_CALL,
        &format!("$KV.{STATE_BUCKET}.>"),
        "$JS.API.INFO",
        DEFAULT_INBOX,
    ]);
    subjects.extend(answers());
    for stream in [TASK_STREAM, EVENT_STREAM, TRANSFER_STREAM, STATE_STREAM] {
        subjects.extend(owning(stream));
    }

    let audit = owning(AUDIT_STREAM).into_iter();
    subjects.extend(audit.filter(|subject| !subject.contains(".PURGE.")));
    subjects
}

fn operator_publishes() -> Vec<String> {
    let mut subjects = owned([
        &format!("{}.*", subject::API),
        "$SRV.>",
        "$JS.API.INFO",
        "$JS.API.STREAM.NAMES",
        &format!("$JS.FC.{EVENT_STREAM}.>"),
        &sessions_of(RELAY_TO_SITE, None),
    ]);
    subjects.extend(reading(EVENT_STREAM));
    subjects
}

impl Party {
    /// Returns the party's role, if it is an agent that takes tasks.
    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Cluster(name) => Some(Role::Cluster(name.clone())),
            Self::Site(name) => Some(Role::Site(name.clone())),
            _ => None,
        }
    }

    /// Returns whether the party is a person or a user's program, and not a part of the service.
    pub fn is_user(&self) -> bool {
        matches!(self, Self::Operator(_) | Self::Subscriber(_))
    }

    /// Returns whether the party belongs in the account that has JetStream. See [`bridges`].
    pub fn is_trusted(&self) -> bool {
        matches!(self, Self::Coordinator | Self::Operator(_))
    }

    fn publishes(&self) -> Vec<String> {
        match self {
            Self::Coordinator => coordinator_publishes(),
            Self::Operator(_) => operator_publishes(),
            Self::Subscriber(_) => read_only_requests(),
            Self::Cluster(name) => {
                let mut subjects = running_tasks(Role::Cluster(name.clone()), name);
                subjects.extend([subject::renewals(name), subject::samples(name)]);
                subjects.extend(answers());
                subjects
            }
            Self::Site(name) => {
                let mut subjects = running_tasks(Role::Site(name.clone()), "*");
                subjects.push(subject::PROGRESS.to_owned());
                subjects.push(format!("{RELAY_TO_USER}.{name}.>"));
                subjects
            }
            Self::Nodes(name) => vec![subject::samples(name)],
        }
    }

    fn subscribes(&self) -> Vec<String> {
        let inbox = format!("{}.>", subject::inbox(self.role().as_ref()));
        match self {
            Self::Coordinator => {
                let api = format!("{}.*", subject::API);
                owned([
                    &inbox,
                    &api,
                    subject::USER_REQUESTS,
                    "$SRV.>",
                    subject::CALLS,
                    subject::HEARTBEATS,
                    subject::RENEWALS,
                    subject::SAMPLES,
                ])
            }
            Self::Operator(_) => {
                let sessions = sessions_of(RELAY_TO_USER, None);
                [owned([DEFAULT_INBOX, &sessions]), broadcasts()].concat()
            }
            Self::Subscriber(_) => [owned([DEFAULT_INBOX]), broadcasts()].concat(),
            Self::Cluster(name) => vec![
                inbox,
                subject::ROLL_CALL.to_owned(),
                subject::heartbeats(&Role::Cluster(name.clone())),
                subject::samples(name),
                subject::all_tickets(&QueueScope::shared(), name),
                subject::examinations(&QueueScope::shared(), name),
            ],
            Self::Site(name) => {
                let sessions = format!("{RELAY_TO_SITE}.{name}.>");
                owned([&inbox, subject::ROLL_CALL, &sessions])
            }
            Self::Nodes(_) => Vec::new(),
        }
    }
}

/// A subject that one NATS account exports, and the other imports.
pub struct Bridge {
    /// The subject, which may have wildcards.
    pub subject: String,
    /// Whether the trusted account exports it.
    pub is_from_trusted: bool,
    /// Whether it carries requests to the exporting account. If not, it carries messages from it.
    pub is_service: bool,
}

/// Returns every subject that crosses between the trusted account and the one for everybody else.
///
/// There are two accounts because JetStream sends its answer to any subject that a request names,
/// even a stream's. From another account, that subject is out of reach.
pub fn bridges() -> Vec<Bridge> {
    let [pull, info, ..] = pulling(TASK_STREAM, "*");
    let mut trusted_services =
        owned([subject::CALLS, subject::RENEWALS, &pull, &info, "$JS.ACK.>"]);
    trusted_services.extend(read_only_requests());

    let mut bridges = Vec::new();
    for subject in trusted_services {
        bridges.push(Bridge::service(subject).exported_by_trusted());
    }
    for subject in [subject::ROLL_CALL, subject::EVENTS] {
        bridges.push(Bridge::stream(subject).exported_by_trusted());
    }
    bridges.push(Bridge::stream(format!("{RELAY_TO_SITE}.>")).exported_by_trusted());
    bridges.push(Bridge::stream(format!("{RELAY_TO_USER}.>")));
    bridges.push(Bridge::service(subject::EXAMINATIONS));
    bridges.extend([subject::HEARTBEATS, subject::SAMPLES, subject::PROGRESS].map(Bridge::stream));
    bridges
}

impl Bridge {
    fn stream(subject: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            is_from_trusted: false,
            is_service: false,
        }
    }

    fn service(subject: impl Into<String>) -> Self {
        Self {
            is_service: true,
            ..Self::stream(subject)
        }
    }

    fn exported_by_trusted(self) -> Self {
        Self {
            is_from_trusted: true,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscriber_may_send_exactly_the_read_only_requests() {
        let subscriber = Party::Subscriber("grafana".parse().unwrap());
        let newer = ["nodes", "clusters", "csrs", "health", "fleet", "sites"];
        let names = READS.iter().chain(&newer);
        let expected = names.map(|name| format!("muster.v1.api.{name}"));
        assert_eq!(
            Permissions::of(&[subscriber], None).publish,
            expected.collect()
        );
    }
}
