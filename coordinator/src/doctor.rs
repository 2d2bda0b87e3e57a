//! Checks the broker and the agents, and has each cluster's agent check its cluster.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use muster_messages::api::{AgentStatus, Diagnosis, DoctorRequest, Page};
use muster_messages::check::Check;
use muster_messages::failure::{Code, describe};
use muster_messages::task::{Lane, Question, Role};
use muster_messages::value::{ClusterName, SiteName};

use crate::{Shared, refusals};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) async fn examine(
    shared: &Shared,
    lane: &Lane,
    request: DoctorRequest,
) -> Page<Diagnosis> {
    let mut roles = BTreeMap::<Role, Vec<AgentStatus>>::new();
    for agent in shared.presence.list_in(lane) {
        roles.entry(agent.role.clone()).or_default().push(agent);
    }
    if lane.is_shared() {
        for site in sites_in_use(shared, request.cluster.as_ref()).await {
            roles.entry(Role::Site(site)).or_default();
        }
    }
    match &request.cluster {
        Some(wanted) => {
            roles.retain(|role, _| !matches!(role, Role::Cluster(name) if name != wanted));
            roles.entry(Role::Cluster(wanted.clone())).or_default();
        }
        None if !roles.keys().any(|role| matches!(role, Role::Cluster(_))) => {
            roles.insert(Role::Cluster(ClusterName::default()), Vec::new());
        }
        None => {}
    }
    let request = &request;
    let parts = roles.iter().map(async |(role, agents)| {
        let mut checks = agents_of(role, agents);
        if let Role::Cluster(name) = role
            && agents.iter().any(|agent| agent.online)
        {
            checks.extend(cluster(shared, lane, name, request).await);
        }
        under(&role.to_string(), checks)
    });
    let (broker, parts) = futures::join!(broker(shared), futures::future::join_all(parts));
    Page {
        items: under("broker", broker)
            .into_iter()
            .chain(parts.concat())
            .collect(),
        next: None,
    }
}

/// An agent that has stopped, or has been silent since before this coordinator started, is in no list.
async fn sites_in_use(shared: &Shared, cluster: Option<&ClusterName>) -> BTreeSet<SiteName> {
    let is_wanted = |name: &ClusterName| cluster.is_none_or(|wanted| wanted == name);
    let records = shared
        .hosts(None, 0, usize::MAX)
        .await
        .map(|page| page.items)
        .unwrap_or_default();
    let mut sites: BTreeSet<_> = records
        .into_iter()
        .filter(|record| is_wanted(&record.cluster))
        .map(|record| record.route.site)
        .collect();
    for view in
        shared.jobs.running().iter().filter(|view| {
            view.record().lane.is_shared() && is_wanted(&view.record().job.cluster())
        })
    {
        let (job, targets) = (view.record(), view.targets.iter().enumerate());
        let at_sites = targets.filter(|(index, target)| {
            matches!(job.caller_role(*index, &target.site), Role::Site(_))
        });
        sites.extend(at_sites.map(|(_, target)| target.site.clone()));
    }
    sites
}

fn under(part: &str, checks: Vec<Check>) -> Vec<Diagnosis> {
    checks
        .into_iter()
        .map(|check| Diagnosis {
            part: part.to_owned(),
            check,
        })
        .collect()
}

async fn broker(shared: &Shared) -> Vec<Check> {
    let version = match shared.bus.version_warning() {
        Some(warning) => Check::warning(Code::BROKER_VERSION, warning, "upgrade nats-server"),
        None => Check::passed(
            Code::BROKER_VERSION,
            format!("nats-server {}", shared.bus.client().server_info().version),
        ),
    };
    // Only a write shows a full disk or a stream without a leader.
    let store = match shared
        .store
        .modify("doctor", |_| Some(Timestamp::now()))
        .await
    {
        Ok(_) => Check::passed(Code::STORE_UNAVAILABLE, "JetStream stored a write"),
        Err(error) => Check::failed(
            Code::STORE_UNAVAILABLE,
            describe(&error),
            "read nats-server's log, and check its disk",
        ),
    };
    let refused = refusals::warning(
        &shared.refusals().await.unwrap_or_default(),
        Timestamp::now(),
    );
    [
        vec![version, store],
        shared.bus.weaknesses(),
        shared.bus.storage_weaknesses().await,
        Vec::from_iter(refused),
    ]
    .concat()
}

fn agents_of(role: &Role, agents: &[AgentStatus]) -> Vec<Check> {
    let online: Vec<_> = agents.iter().filter(|agent| agent.online).collect();
    let names: Vec<&str> = online.iter().map(|agent| agent.agent.as_str()).collect();
    let start = format!("start `muster agent` for {role}");
    let mut checks = vec![match role {
        _ if !online.is_empty() => {
            Check::passed(Code::AGENT_OFFLINE, format!("online: {}", names.join(", ")))
        }
        Role::Cluster(_) => Check::failed(Code::AGENT_OFFLINE, "no agent is online", start),
        _ => Check::warning(
            Code::AGENT_OFFLINE,
            "no agent is online, so its tasks wait",
            start,
        ),
    }];
    for AgentStatus { agent, version, .. } in online.iter().filter(|agent| agent.version != VERSION)
    {
        let message = format!("{agent} is version {version}, and the coordinator is {VERSION}");
        checks.push(Check::warning(
            Code::AGENT_VERSION,
            message,
            "upgrade the older one",
        ));
    }
    let differ = |of: fn(&AgentStatus) -> &Option<String>| {
        online
            .iter()
            .map(|agent| of(agent))
            .collect::<BTreeSet<_>>()
            .len()
            > 1
    };
    if differ(|agent| &agent.cluster_uid) {
        let message = "its agents have kubeconfigs for different clusters";
        checks.push(Check::failed(
            Code::CLUSTER_MISMATCH,
            message,
            "give each cluster its own --cluster name",
        ));
    }
    if differ(|agent| &agent.sealing_key) {
        let message = "its agents have different keys, so a job can't carry a secret to them";
        checks.push(Check::warning(
            Code::SITE_CREDENTIAL,
            message,
            "give them all the same site.key",
        ));
    }
    checks
}

async fn cluster(
    shared: &Shared,
    lane: &Lane,
    name: &ClusterName,
    request: &DoctorRequest,
) -> Vec<Check> {
    let question = Question::Checks(
        Box::new(request.settings.clone()),
        request.hosts.try_into().unwrap_or(usize::MAX),
    );
    shared
        .ask(lane, name, request.managed.as_ref(), question)
        .await
        .unwrap_or_else(|failure| vec![failure.into()])
}
