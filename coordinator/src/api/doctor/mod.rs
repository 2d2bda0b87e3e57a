//! The requests `doctor` and `health`, which check NATS, the agents and each agent's cluster.

mod agents;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::Timestamp;
use muster_bus::Bus;
use muster_messages::access::{Scope, UserRole};
use muster_messages::api::{AgentInfo, ApiError, Diagnosis, DoctorRequest, Page};
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::host::HostRecord;
use muster_messages::job::{Feature, Keadm, Kubeadm};
use muster_messages::query::Query;
use muster_messages::subject::STATE_BUCKET;
use muster_messages::task::{Queue, QueueScope, Role};
use muster_messages::value::{ClusterName, SiteName};

use self::agents::{
    VERSION, check_agreement, check_clock, check_online, check_refusals, no_cluster_agent,
};
use super::access::{self, VisibleSites};
use super::caller::Caller;
use super::context::ApiContext;
use super::page;
use super::request::Request;
use crate::error::Error;
use crate::store::Kv;

/// Runs every check for a subscriber, who may not make an agent connect to other addresses.
pub(super) async fn diagnose_read_only(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<Diagnosis>, ApiError> {
    let DoctorRequest { settings, .. } = request.parse()?;
    if settings.keadm != Keadm::default() || settings.kubeadm != Kubeadm::default() {
        let message = "a subscriber can't check other keadm or kubeadm settings than the cluster's \
                       own; remove them, or use an operator's credentials";
        return Err(ApiError::new(Code::REQUEST_INVALID, message));
    }
    diagnose(api, request).await
}

/// Runs every check. A part that can't be reached gives a failed check, and not an error.
pub(super) async fn diagnose(
    api: &ApiContext,
    request: &Request<'_>,
) -> Result<Page<Diagnosis>, ApiError> {
    let doctor = Doctor {
        api,
        lane: request.caller.lane()?,
        request: request.parse()?,
        scope: request.caller.scope(),
    };
    require_rights(&request.caller, &doctor.request)?;

    let (records, hosts_check) = or_failed_check(api.hosts.all().await);
    let mut roles = doctor.roles(doctor.sites_in_use(records));
    let visible = VisibleSites::of(doctor.scope, &api.hosts).await?;
    roles.retain(|role, _| visible.contains_agents_of(role));

    let role_checks = roles
        .iter()
        .map(|(role, agents)| doctor.check_role(role, agents));
    let (mut broker_checks, role_checks) =
        futures::join!(doctor.check_broker(), join_all(role_checks));

    broker_checks.extend(hosts_check);
    let mut diagnoses = diagnoses_of("broker", broker_checks);
    if !roles.keys().any(|role| matches!(role, Role::Cluster(_))) {
        diagnoses.extend(diagnoses_of("cluster", vec![no_cluster_agent()]));
    }
    diagnoses.extend(role_checks.concat());
    Ok(page::whole(diagnoses))
}

/// Fails unless the caller may use the request's cluster and settings, as in a join.
fn require_rights(caller: &Caller, request: &DoctorRequest) -> Result<(), ApiError> {
    if let Some(cluster) = &request.cluster {
        caller.require_cluster(cluster)?;
    }

    let settings = &request.settings;
    if let Some(setting) = access::admin_setting(settings) {
        caller.require_role(UserRole::Admin, format_args!("the setting {setting}"))
    } else if settings.keadm != Keadm::default() {
        caller.require_role(UserRole::Operator, "checking other keadm settings")
    } else {
        Ok(())
    }
}

/// Returns the items that were read from the store, or else no items and a failed check.
fn or_failed_check<T>(read: Result<Vec<T>, Error>) -> (Vec<T>, Option<Check>) {
    match read {
        Ok(items) => (items, None),
        // `Doctor::check_records` names every unreadable record.
        Err(Error::Damaged(_)) => (Vec::new(), None),
        Err(error) => (Vec::new(), Some(error.failure().into())),
    }
}

fn diagnoses_of(part: &str, checks: Vec<Check>) -> Vec<Diagnosis> {
    let diagnosis = |check| Diagnosis {
        part: part.to_owned(),
        check,
    };
    checks.into_iter().map(diagnosis).collect()
}

/// One run of the checks.
struct Doctor<'a> {
    api: &'a ApiContext,
    lane: QueueScope,
    request: DoctorRequest,
    scope: &'a Scope,
}

impl Doctor<'_> {
    /// Returns the roles to check, each with its known agents.
    fn roles(&self, sites_in_use: BTreeSet<SiteName>) -> BTreeMap<Role, Vec<AgentInfo>> {
        let mut roles = BTreeMap::<_, Vec<_>>::new();
        for agent in self.api.presence.details_in(&self.lane) {
            roles
                .entry(agent.status.role.clone())
                .or_default()
                .push(agent);
        }
        for site in sites_in_use {
            roles.entry(Role::Site(site)).or_default();
        }
        for site in self.api.sites.all() {
            let role = Role::Site(site.record.site.clone());
            if site.record.is_retired() {
                roles.remove(&role);
            } else if site.needs_agent() && self.lane.is_shared() {
                roles.entry(role).or_default();
            }
        }

        roles.retain(|role, _| match role {
            Role::Cluster(name) => self.is_requested(name),
            _ => true,
        });
        if let Some(cluster) = &self.request.cluster {
            roles.entry(Role::Cluster(cluster.clone())).or_default();
        }
        roles
    }

    fn is_requested(&self, cluster: &ClusterName) -> bool {
        let requested = self.request.cluster.as_ref();
        requested.is_none_or(|requested| requested == cluster)
    }

    /// Returns the service's sites that have a host record or a running job.
    ///
    /// They are checked even if they have never had an agent.
    fn sites_in_use(&self, records: Vec<HostRecord>) -> BTreeSet<SiteName> {
        let mut sites = BTreeSet::new();
        if !self.lane.is_shared() {
            return sites;
        }

        for record in records {
            if self.is_requested(&record.cluster) {
                sites.insert(record.route.site);
            }
        }

        for view in self.api.jobs.running() {
            let job = view.record();
            if !job.lane.is_shared() || !self.is_requested(&job.job.cluster()) {
                continue;
            }
            for (index, target) in view.targets.iter().enumerate() {
                if let Role::Site(site) = job.pulling_role(index, &target.site) {
                    sites.insert(site);
                }
            }
        }
        sites
    }

    async fn check_broker(&self) -> Vec<Check> {
        let bus = &self.api.bus;
        let mut checks = vec![check_version(bus), check_write(&self.api.kv).await];
        checks.extend(self.api.store_monitor.checks().await);
        checks.extend(bus.weaknesses());
        checks.extend(bus.storage_weaknesses().await);
        if let Err(Failure {
            code, message, fix, ..
        }) = self.api.audit.check().await
        {
            checks.push(Check::warning(code, message, fix));
        }

        // The rest names agents, nodes and jobs of any site.
        if self.scope.is_limited() {
            return checks;
        }
        let (refusals, failed) = or_failed_check(self.api.refusals.list().await);
        checks.extend(failed);
        checks.extend(check_refusals(&refusals, Timestamp::now()));

        // This comes last, so that it includes what the other checks could not read.
        match self.check_records().await {
            Ok(damaged) => checks.extend(damaged),
            Err(error) => checks.push(error.failure().into()),
        }
        checks
    }

    /// Returns a check for each record that can't be read, and for each that has been replaced.
    async fn check_records(&self) -> Result<Vec<Check>, Error> {
        let mut checks = Vec::new();
        for damage in self.api.kv.damaged_records().await? {
            checks.push(damage.failure().into());
        }
        for key in self.api.jobs.damaged_task_copies().await? {
            checks.push(Check::warning(
                Code::STORE_DAMAGED,
                format!("a task's record could not be read, and was moved to {key}"),
                format!(
                    "check nats-server's disk; the copy is pruned with its job, or deleted by \
                     `nats kv del {STATE_BUCKET} {key}`"
                ),
            ));
        }
        Ok(checks)
    }

    async fn check_role(&self, role: &Role, agents: &[AgentInfo]) -> Vec<Diagnosis> {
        let statuses = agents.iter().map(|agent| &agent.status);
        let online: Vec<_> = statuses.filter(|agent| agent.online).collect();
        let mut checks = vec![check_online(role, &online)];
        checks.extend(check_agreement(&online));
        checks.extend(self.check_features(role));
        checks.extend(agents.iter().filter_map(check_clock));

        if let Role::Cluster(name) = role
            && !online.is_empty()
        {
            checks.extend(self.check_cluster(name).await);
        }
        diagnoses_of(&role.to_string(), checks)
    }

    /// Warns of an agent that has the coordinator's version number, but is an older build.
    fn check_features(&self, role: &Role) -> Option<Check> {
        let features = Feature::settings_and_waivers();
        let queue = Queue {
            lane: self.lane.clone(),
            role: role.clone(),
        };
        let agent = self.api.presence.outdated_agent(&queue, &features)?;
        if agent.version != VERSION {
            return None;
        }

        Some(Check::warning(
            Code::AGENT_VERSION,
            format!("{} is an older build than the coordinator", agent.name),
            format!("upgrade {}", agent.name),
        ))
    }

    async fn check_cluster(&self, cluster: &ClusterName) -> Vec<Check> {
        let settings = Box::new(self.request.settings.clone());
        let hosts = self.request.hosts.try_into().unwrap_or(usize::MAX);
        let query = Query::Checks(settings, hosts);

        let managed = self.request.managed.as_ref();
        let answer = self.api.queries.query(&self.lane, cluster, managed, query);
        answer.await.unwrap_or_else(|failure| vec![failure.into()])
    }
}

fn check_version(bus: &Bus) -> Check {
    if let Some(warning) = bus.version_warning() {
        return Check::warning(Code::BROKER_VERSION, warning, "upgrade nats-server");
    }
    let version = bus.client().server_info().version;
    Check::passed(Code::BROKER_VERSION, format!("nats-server {version}"))
}

/// Writes to the store, since only a write shows a full disk or a stream with no leader.
async fn check_write(kv: &Kv) -> Check {
    match kv.modify("doctor", |_| Some(Timestamp::now())).await {
        Ok(_) => Check::passed(Code::STORE_UNAVAILABLE, "JetStream accepts writes"),
        Err(error) => Check::failed(
            Code::STORE_UNAVAILABLE,
            describe(&error),
            "read nats-server's log, and check its disk",
        ),
    }
}

#[cfg(test)]
mod tests {
    use muster_bus::During;
    use muster_messages::check::Outcome;
    use muster_messages::refusal::Refusal;

    use super::*;

    #[test]
    fn a_read_that_fails_is_a_failed_check_and_not_an_empty_list() {
        let read = Err::<Vec<Refusal>, _>("timed out").during("read the store");
        let (_, check) = or_failed_check(read.map_err(Error::from));

        let check = check.unwrap();
        assert_eq!(check.outcome, Outcome::Failed);
        assert_eq!(check.code, Code::STORE_UNAVAILABLE);
    }
}
