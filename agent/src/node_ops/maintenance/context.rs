//! Finds a task's Node and its host, and proves that they are one machine.

use std::time::Duration;

use muster_messages::cluster_op::{ClusterOp, NodeDetail, NodeHealth, Survey};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Host, MaintenanceSettings, Method, NodeTarget};
use muster_messages::value::{NodeName, ShellCommand};
use tokio::time::Instant;

use crate::host::{BootId, Facts, Remote, parse_key};
use crate::methods::{self, FactsQuery};
use crate::node_ops::connect;
use crate::node_ops::identity::{Identity, Proof};
use crate::node_ops::relocate::connect_or_follow;
use crate::roles::site::{RemoteAccess, Site};
use crate::runtime::{Abort, Claim};

/// How long an attempt waits for a host that an earlier one may have rebooted.
const RETURN_LIMIT: Duration = Duration::from_secs(10 * 60);
const RETURN_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A node whose host the agent has logged in to.
pub(crate) struct NodeContext<'a> {
    pub(crate) site: &'a Site,
    pub(crate) claim: &'a Claim,
    pub(crate) maintenance: &'a MaintenanceSettings,
    pub(crate) name: &'a NodeName,
    pub(crate) host: Remote,
    /// The Node, as it was when the attempt began.
    pub(crate) node: NodeDetail,
    /// The Node's version and boot ID, as they were when the attempt began.
    pub(crate) health: NodeHealth,
    /// The host, as it was when the attempt began.
    pub(crate) facts: Facts,
    /// The method that the host has joined with.
    pub(crate) method: Method,
    pub(crate) survey: Survey,
    /// Whether this agent runs on the host.
    pub(super) hosts_agent: bool,
    pub(super) check: Option<ShellCommand>,
    /// Where the host was found, with the key that it showed.
    route: Host,
}

impl<'a> NodeContext<'a> {
    /// Reads the Node, logs in to its host, and fails unless the host holds the Node's credentials.
    pub(super) async fn open(
        site: &'a Site,
        claim: &'a Claim,
        target: &'a NodeTarget,
        maintenance: &'a MaintenanceSettings,
    ) -> Result<Self, Abort> {
        let name = &target.name;
        let check = decrypt_check(site, maintenance)?;
        let node = connect::read_node(claim).await?;
        let node = node.ok_or_else(|| not_found(name))?;

        let route = connect::host_of(claim, target, Some(&node));
        let mut route = route.ok_or_else(|| connect::no_address(name))?;
        let mut host = log_in(site, claim, &route, maintenance).await?;
        route.host_key = Some(parse_key(host.host_key())?);

        let facts = methods::read_facts(&mut host, claim, &FactsQuery::default()).await?;
        let joined_with = facts.membership.as_ref().map(|it| it.method);
        let Some(method) = joined_with else {
            return Err(no_credentials(name).into());
        };
        let (survey, health) = futures::try_join!(
            claim.request::<Survey>(ClusterOp::Survey(Some(method))),
            claim.request::<Option<NodeHealth>>(ClusterOp::Health {}),
        )?;

        let identity = Identity::of(claim, name, Some(&node), survey.entrance.clone());
        if identity.prove(&facts)? != Proof::Credentials(method) {
            return Err(no_credentials(name).into());
        }

        Ok(Self {
            site,
            claim,
            maintenance,
            name,
            host,
            node,
            health: health.ok_or_else(|| not_found(name))?,
            hosts_agent: is_this_machine(&facts).await,
            facts,
            method,
            survey,
            check,
            route,
        })
    }

    /// Replaces the connection with a new one to the same machine, whose address may have changed.
    pub(crate) async fn log_in_again(&mut self) -> Result<(), Abort> {
        let mut host = connect_or_follow(self.site, self.claim, &self.route, false).await?;
        if host.machine_id().await? != self.facts.machine_id {
            return Err(Abort::Failed(Failure::new(
                Code::HOST_MISMATCH,
                "the host at that address now has a different machine id",
                "check which machine has the address, and that /etc/machine-id is kept on its disk",
            )));
        }

        self.host = host;
        Ok(())
    }
}

/// Returns the job's check. An agent that refuses `muster exec` refuses this too.
fn decrypt_check(
    site: &Site,
    settings: &MaintenanceSettings,
) -> Result<Option<ShellCommand>, Failure> {
    if settings.has_check() {
        site.check_allowed(RemoteAccess::Exec)?;
    }
    let Some(sealed) = settings.sealed_settings.values().next() else {
        return Ok(settings.check.clone());
    };

    Ok(site.open_settings(sealed)?.commands.pop())
}

/// Logs in. It waits for a host that an earlier attempt may have rebooted.
async fn log_in(
    site: &Site,
    claim: &Claim,
    host: &Host,
    settings: &MaintenanceSettings,
) -> Result<Remote, Abort> {
    let started = Instant::now();
    loop {
        match connect::log_in_at(site, claim, host, settings.accept_new_host_keys).await {
            Err(Abort::Failed(failure))
                if claim.has_acted
                    && connect::may_be_booting(&failure)
                    && started.elapsed() < RETURN_LIMIT =>
            {
                tokio::time::sleep(RETURN_POLL_INTERVAL).await;
            }
            result => return result,
        }
    }
}

/// Returns whether this process runs on the host. A container has its host's boot ID, and a
/// sandboxed service may see only the machine id.
async fn is_this_machine(facts: &Facts) -> bool {
    let has_content = async |path: &str, id: &str| {
        let content = tokio::fs::read_to_string(path).await;
        !id.is_empty() && content.is_ok_and(|content| content.trim() == id)
    };
    has_content(BootId::PATH, facts.boot.as_str()).await
        || has_content("/etc/machine-id", &facts.machine_id).await
}

fn not_found(name: &NodeName) -> Failure {
    Failure::new(
        Code::NODE_NOT_FOUND,
        format!("there is no Node named {name}"),
        "check the name and the cluster; `muster nodes` lists the nodes",
    )
}

fn no_credentials(name: &NodeName) -> Failure {
    Failure::new(
        Code::HOST_MISMATCH,
        "the host at that address has not joined with kubeadm or keadm",
        format!("if the node's host is at another address, pass it as {name}=HOST"),
    )
}
