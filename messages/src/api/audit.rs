//! The entries of the audit log, and the request `audit`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::access::{Scope, User, UserRole};
use crate::document::{Field, Read};
use crate::failure::Code;
use crate::value::{Address, ClusterName, HostPort, JobId, Moment, SiteName, SitePattern, choice};

choice!(
    /// What became of a request.
    #[non_exhaustive]
    AuditOutcome, "an outcome" {
        /// It was allowed, and is not known to have ended. A job has this outcome while it runs.
        Started = "started",
        /// It was carried out. For a job, every target has succeeded.
        Succeeded = "succeeded",
        /// It was invalid, or it or some target of its job has failed.
        Failed = "failed",
        /// Its job was canceled.
        Canceled = "canceled",
        /// It matched a job that was stored before, and started no other.
        Repeated = "repeated",
        /// The user lacks a right that it needs.
        Refused = "refused",
    }
);

/// Who asked for what, and what became of it.
///
/// It holds names and codes, and none of the values of a job's settings, which may be secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditEntry {
    /// Identifies the entry. It is stored in several records, which [`Self::merge`] combines.
    pub id: String,
    /// When the request arrived.
    pub at: Timestamp,
    /// The user's name. Unless it is `verified`, it is only what the client said.
    pub user: String,
    /// Whether NATS's permissions prove that name.
    pub verified: bool,
    /// The role of a verified user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<UserRole>,
    /// What was asked for: a kind of job in lowercase, such as `join`, or else the request's name.
    pub action: String,
    /// Whether the user had the rights for it.
    pub allowed: bool,
    /// What became of it.
    pub outcome: AuditOutcome,
    /// The code of the error, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// More about the request or its outcome, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The job that it created or was about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    /// Whether that job only checks and plans.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// The clusters that it was about.
    #[serde(default)]
    pub clusters: BTreeSet<ClusterName>,
    /// The nodes, hosts, sites or clusters that it was about.
    #[serde(default)]
    pub targets: BTreeSet<AuditTarget>,
}

/// One thing that a request was about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditTarget {
    /// The name of the node, site or cluster, or the address of a host with no name.
    pub name: String,
    /// Its site, unless it is in no one site.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
}

impl AuditTarget {
    /// Returns the target with this name.
    pub fn new(name: impl ToString, site: Option<SiteName>) -> Self {
        let name = name.to_string();
        Self { name, site }
    }
}

impl AuditEntry {
    /// Returns the entry of an allowed request by an unknown user, with no targets.
    pub fn new(id: String, at: Timestamp, action: String) -> Self {
        Self {
            id,
            at,
            user: "unknown".to_owned(),
            verified: false,
            role: None,
            action,
            allowed: true,
            outcome: AuditOutcome::Started,
            code: None,
            detail: None,
            job: None,
            dry_run: false,
            clusters: BTreeSet::new(),
            targets: BTreeSet::new(),
        }
    }

    /// Names the user: the `verified` one, or else the one that the client has `claimed` to be.
    #[must_use]
    pub fn by(mut self, verified: Option<&User>, claimed: Option<&str>) -> Self {
        if let Some(name) = verified.map(|user| &*user.name).or(claimed) {
            name.clone_into(&mut self.user);
        }
        self.verified = verified.is_some();
        self.role = verified.map(|user| user.role);
        self
    }

    /// Adds a later record of the same entry, which has more targets or the final outcome.
    pub fn merge(&mut self, mut later: Self) {
        let mut targets = std::mem::take(&mut self.targets);
        targets.extend(std::mem::take(&mut later.targets));

        if later.outcome != AuditOutcome::Started {
            *self = later;
        }
        self.targets = targets;
    }

    /// Returns the part of the entry that `reader` may see: all of their own, and of other users'
    /// the targets in their scope.
    pub fn visible_to(mut self, reader: &User) -> Option<Self> {
        let scope = &reader.scope;
        if !scope.is_limited() || (self.verified && self.user == *reader.name) {
            return Some(self);
        }
        if !self.is_in_clusters_of(scope) {
            return None;
        }

        let count = self.targets.len();
        self.targets
            .retain(|target| scope.has_site(target.site.as_ref()));
        if self.targets.len() < count || !self.allowed {
            self.detail = None;
        }
        (!self.targets.is_empty()).then_some(self)
    }

    /// An entry with no cluster is about sites as a whole, so a scope must name those sites.
    fn is_in_clusters_of(&self, scope: &Scope) -> bool {
        if self.clusters.is_empty() {
            return scope.sites().is_some();
        }
        self.clusters.iter().all(|name| scope.has_cluster(name))
    }
}

/// A request for a page of the audit log. An entry must match every field that is set.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AuditRequest {
    /// The name of a target.
    pub node: Option<String>,
    /// The site of a target.
    pub site: Option<SitePattern>,
    /// A cluster's name.
    pub cluster: Option<ClusterName>,
    /// The user's name. For an unverified `USER@HOST`, `USER` is enough.
    pub user: Option<String>,
    /// The action.
    pub action: Option<String>,
    /// The job's id, or its first characters.
    pub job: Option<JobId>,
    /// The earliest time.
    pub since: Option<Moment>,
    /// The time before which the request must have arrived.
    pub until: Option<Moment>,
    /// Whether only refusals are wanted.
    pub refused: bool,
    /// The `next` of the previous reply, or 0 for the first page.
    pub from: u64,
}

impl AuditRequest {
    /// Returns whether the request asks for this entry.
    pub fn matches(&self, entry: &AuditEntry) -> bool {
        let login = entry.user.split('@').next().unwrap_or_default();
        let is_user = |name: &String| *name == entry.user || name == login;
        let is_action = |action: &String| action.eq_ignore_ascii_case(&entry.action);
        let is_job = |id: &JobId| entry.job.as_ref().is_some_and(|job| job.starts_with(&**id));
        let is_cluster = |name| entry.clusters.contains(name);

        self.user.as_ref().is_none_or(is_user)
            && self.action.as_ref().is_none_or(is_action)
            && self.job.as_ref().is_none_or(is_job)
            && self.cluster.as_ref().is_none_or(is_cluster)
            && self.since.is_none_or(|since| entry.at >= since.0)
            && self.until.is_none_or(|until| entry.at < until.0)
            && !(self.refused && entry.allowed)
            && self.matches_targets(entry)
    }

    fn matches_targets(&self, entry: &AuditEntry) -> bool {
        if self.node.is_none() && self.site.is_none() {
            return true;
        }
        entry
            .targets
            .iter()
            .any(|target| self.matches_target(target))
    }

    /// Returns whether a target matches the fields `node` and `site`.
    pub fn matches_target(&self, target: &AuditTarget) -> bool {
        let AuditTarget { name, site } = target;
        let is_node = |node: &String| is_name_or_address(node, name);
        let is_site = |sites: &SitePattern| site.as_ref().is_some_and(|it| sites.matches(it));
        self.node.as_ref().is_none_or(is_node) && self.site.as_ref().is_none_or(is_site)
    }
}

/// Returns whether `wanted` is a target's name, or its address without the port.
fn is_name_or_address(wanted: &str, target: &str) -> bool {
    let is_address = |(address, _port): (Address, _)| address.eq_ignore_ascii_case(wanted);
    // Parsing every name of a large job would take most of a search's time.
    let may_have_port = target.contains([':', '[']);
    wanted.eq_ignore_ascii_case(target)
        || (may_have_port && HostPort::split(target).is_ok_and(is_address))
}

impl Read for AuditRequest {
    fn read(field: Field<'_>) -> Option<Self> {
        field.record(|fields| {
            Some(Self {
                node: fields.optional("node"),
                site: fields.optional("site"),
                cluster: fields.optional("cluster"),
                user: fields.optional("user"),
                action: fields.optional("action"),
                job: fields.optional("job"),
                since: fields.optional("since"),
                until: fields.optional("until"),
                refused: fields.or_default("refused"),
                from: fields.or_default("from"),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document;

    /// Returns ana's join in the cluster prod. Each target is `NAME/SITE`.
    fn join(targets: &[&str]) -> AuditEntry {
        let ana = User::admin("ana".parse().unwrap());
        let entry = AuditEntry::new("1".into(), Timestamp::UNIX_EPOCH, "join".into());
        let mut entry = entry.by(Some(&ana), Some("someone else"));

        entry.clusters.insert("prod".parse().unwrap());
        entry.detail = Some("2 succeeded".into());
        for (name, site) in targets.iter().filter_map(|text| text.split_once('/')) {
            let target = AuditTarget::new(name, site.parse().ok());
            entry.targets.insert(target);
        }
        entry
    }

    #[test]
    fn the_final_outcome_and_all_targets_are_kept_in_any_order() {
        let started = join(&["a/shop-1"]);
        let mut failed = join(&["b/shop-2"]);
        failed.outcome = AuditOutcome::Failed;

        for (mut first, second) in [(started.clone(), failed.clone()), (failed, started)] {
            first.merge(second);
            assert_eq!(first.outcome, AuditOutcome::Failed);
            assert_eq!(first.targets, join(&["a/shop-1", "b/shop-2"]).targets);
        }
    }

    #[test]
    fn a_reader_sees_their_own_entries_and_the_targets_in_their_scope() {
        let entry = join(&["a/shop-1", "b/shop-2", "prod/"]);
        for (reader, expected) in [
            ("bo.viewer", Some("a b prod")),
            ("bo.viewer@%@prod", Some("a b prod")),
            ("bo.viewer@shop-1", Some("a")),
            ("bo.viewer@shop-1@staging", None),
            ("bo.admin@depot", None),
            ("ana.viewer@depot", Some("a b prod")),
        ] {
            let user = format!("muster.v1.users.{reader}").parse().unwrap();
            let names = entry.clone().visible_to(&user).map(|entry| {
                let names: Vec<_> = entry.targets.into_iter().map(|it| it.name).collect();
                names.join(" ")
            });
            assert_eq!(names.as_deref(), expected, "{reader}");
        }
    }

    #[test]
    fn an_entry_must_match_every_filter() {
        let entry = join(&["a/shop-1", "b/shop-2", "10.0.0.21:2222/shop-2"]);
        for (filters, is_match) in [
            ("{}", true),
            ("{user: ana, action: Join, cluster: prod}", true),
            ("{user: someone else}", false),
            ("{node: a, site: shop-1}", true),
            ("{node: a, site: shop-2}", false),
            ("{since: '1970-01-01T00:00Z'}", true),
            ("{until: '1970-01-01T00:00Z'}", false),
            ("{node: 10.0.0.21}", true),
            ("{node: 10.0.0.2}", false),
            ("{job: j1}", false),
            ("{refused: true}", false),
        ] {
            let request: AuditRequest = document::read(filters.as_bytes()).unwrap();
            assert_eq!(request.matches(&entry), is_match, "{filters}");
        }
    }
}
