//! Works out an agent's roles from its flags and its credentials.

use std::num::NonZeroU16;
use std::ops::RangeInclusive;

use clap::ValueEnum;
use ipnet::IpNet;
use muster_agent::{
    ClusterConfig, Config, NodeRole, RemoteAccess, SiteConfig, StatsConfig, Supervision,
};
use muster_bus::{Enrolment, Verifier};
use muster_cluster::kubelet::{Credentials, Endpoint, Trust};
use muster_messages::permission::Party;
use muster_messages::sample::Sample;
use muster_messages::subject;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, NodeName, Period, SiteName};

use super::roles::RolesConfig;
use crate::error::{Error, Result};
use crate::flags::{
    GlobalFlags, KubeletFlags, PRIVATE_RANGES, SourceFlags, SshFlags, parse_range, period_in,
};
use crate::process;
use crate::state::StateDir;

/// The values of `--role`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum RoleName {
    /// Holds the kubeconfig
    Cluster,
    /// Holds SSH credentials and reaches the hosts
    Site,
    /// Reads the kubelet beside it
    Node,
}

impl RoleName {
    fn of(party: &Party) -> Option<Self> {
        match party {
            Party::Cluster(_) => Some(Self::Cluster),
            Party::Site(_) => Some(Self::Site),
            Party::Nodes(_) => Some(Self::Node),
            _ => None,
        }
    }
}

/// The values of `--deny`.
#[derive(Clone, Copy, ValueEnum)]
enum Denied {
    /// The jobs of `muster exec`
    Exec,
    /// The sessions of `muster ssh` and `muster proxy`
    Ssh,
}

impl From<Denied> for RemoteAccess {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Exec => Self::Exec,
            Denied::Ssh => Self::Ssh,
        }
    }
}

/// The flags that `muster agent` and `muster up` share.
#[derive(clap::Args)]
pub(super) struct AgentFlags {
    /// Roles of the agent, separated by commas: cluster, site or node [default: as in --creds, or else cluster,site]
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<RoleName>,
    /// Site to serve (repeatable) [default: as in --creds, or else the cluster's name]
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<SiteName>,
    /// IP range that the agent may connect to over SSH (repeatable) [default: as in --creds, or else all private ranges]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_range)]
    allow: Vec<IpNet>,
    /// Remote access that the site role refuses, separated by commas: exec, or ssh, which includes proxy
    #[arg(
        long,
        env = "MUSTER_DENY",
        value_name = "ACCESS",
        value_delimiter = ','
    )]
    deny: Vec<Denied>,
    /// Number of hosts in each site to work on at the same time
    #[arg(long, value_name = "N", default_value = "200")]
    capacity: NonZeroU16,
    /// Name of the agent in lists and events [default: the hostname, and the process ID or the supervisor's ID]
    #[arg(long)]
    name: Option<String>,
    /// For the node role: name of this machine's Node [default: the hostname]
    #[arg(long, env = "MUSTER_NODE_NAME", value_name = "NAME")]
    node: Option<NodeName>,
    /// For the node role: URL of the kubelet [default: https://127.0.0.1:10250, or else http://127.0.0.1:10350]
    #[arg(long, value_name = "URL")]
    kubelet: Option<Endpoint>,
    /// How often to read each node's usage, from 1s to 10m. With `--stats-via off`, a site's agent reads none
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = period_in(STATS_INTERVALS))]
    stats_interval: Period,
    /// How long to wait for a node's usage, from 1s to 10m
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = period_in(STATS_INTERVALS))]
    stats_timeout: Period,
    #[command(flatten)]
    kubelets: KubeletFlags,
    #[command(flatten)]
    ssh: SshFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

const STATS_INTERVALS: RangeInclusive<Period> = Period::seconds(1)..=Sample::LONGEST_INTERVAL;

/// The roles that an agent has, and whom it serves in them.
pub(super) struct Assignment {
    roles: Vec<RoleName>,
    cluster: ClusterName,
    /// Empty without the site role.
    sites: Vec<SiteName>,
}

impl Assignment {
    /// Returns the prefix for reply subjects. Each role's permissions allow only its own.
    pub(super) fn inbox(&self) -> Option<String> {
        let role = self.parties().iter().find_map(Party::role)?;
        Some(subject::inbox(Some(&role)))
    }

    pub(super) fn is_only_for_sites(&self) -> bool {
        self.roles.iter().all(|role| *role == RoleName::Site)
    }

    fn has(&self, role: RoleName) -> bool {
        self.roles.contains(&role)
    }

    fn parties(&self) -> Vec<Party> {
        let mut parties = Vec::new();
        if self.has(RoleName::Cluster) {
            parties.push(Party::Cluster(self.cluster.clone()));
        }
        parties.extend(self.sites.iter().cloned().map(Party::Site));
        if self.has(RoleName::Node) {
            parties.push(Party::Nodes(self.cluster.clone()));
        }
        parties
    }

    /// Fails unless credentials for the `enrolled` parties allow every role.
    fn check_against(&self, enrolled: &[Party]) -> Result<()> {
        let parties = self.parties();
        let wanted = match parties.iter().find(|party| !enrolled.contains(party)) {
            Some(party) => party.to_string(),
            None if parties.is_empty() => "an agent".to_owned(),
            None => return Ok(()),
        };

        let enrolled: Vec<_> = enrolled.iter().map(ToString::to_string).collect();
        Err(Error::bad_input(format!(
            "these credentials are for {}, not for {wanted}; issue the right ones with \
             `muster enroll`",
            enrolled.join(" and ")
        )))
    }
}

impl AgentFlags {
    /// Adds the SSH keys that renewals have delivered, and a name that survives restarts.
    pub(super) fn apply(&mut self, supervision: &Supervision) {
        self.ssh.prefer_keys(supervision.ssh_keys());
        let stable_name = || format!("{}-{}", process::hostname(), supervision.id());
        self.name.get_or_insert_with(stable_name);
    }

    /// Returns the agent's roles. The credentials decide what the flags leave open.
    pub(super) fn assignment(
        &self,
        global: &GlobalFlags,
        enrollment: Option<&Enrolment>,
    ) -> Result<Assignment> {
        let enrolled: &[Party] = enrollment.map_or(&[], |enrollment| &enrollment.parties);

        let roles = if !self.roles.is_empty() {
            self.roles.clone()
        } else if enrollment.is_some() {
            enrolled.iter().filter_map(RoleName::of).collect()
        } else {
            vec![RoleName::Cluster, RoleName::Site]
        };
        let cluster = (global.cluster.name())
            .or_else(|| enrolled.iter().find_map(cluster_of))
            .unwrap_or_default();
        let sites = if roles.contains(&RoleName::Site) {
            self.sites_to_serve(enrolled, &cluster)
        } else {
            Vec::new()
        };

        let assignment = Assignment {
            roles,
            cluster,
            sites,
        };
        if enrollment.is_some() {
            assignment.check_against(enrolled)?;
        }
        Ok(assignment)
    }

    fn sites_to_serve(&self, enrolled: &[Party], cluster: &ClusterName) -> Vec<SiteName> {
        let mut sites = self.sites.clone();
        if sites.is_empty() {
            sites.extend(enrolled.iter().filter_map(site_of));
        }
        if sites.is_empty() {
            sites.push(cluster.into());
        }
        sites
    }

    /// Prepares the agent's roles. `coordinator_key` returns the key that verifies tasks.
    pub(super) async fn configure(
        &self,
        global: &GlobalFlags,
        enrollment: Option<&Enrolment>,
        coordinator_key: impl AsyncFnOnce(&StateDir) -> Result<Verifier>,
    ) -> Result<RolesConfig> {
        let assignment = self.assignment(global, enrollment)?;
        let name = self.name.clone().unwrap_or_else(process::unique_name);
        let stats = StatsConfig {
            interval: self.stats_interval,
            timeout: self.stats_timeout,
            ..self.kubelets.to_stats_config()
        };
        self.refuse_unused_flags(&assignment, global)?;

        let mut agent_options = self.sources.to_options()?;
        agent_options.stats = (!stats.routes.is_empty()).then(|| stats.clone());
        agent_options.denied = self.deny.iter().copied().map(RemoteAccess::from).collect();

        let mut config = RolesConfig {
            agent: None,
            agent_options,
            node: None,
        };
        if assignment.has(RoleName::Node) {
            config.node = Some(self.node_role(&name, &assignment, &stats, global)?);
        }
        // The node role takes no tasks, and so needs neither a key nor a state directory.
        if !assignment.has(RoleName::Cluster) && !assignment.has(RoleName::Site) {
            return Ok(config);
        }

        let state = global.open_state()?;
        let mut agent = Config {
            name,
            lane: QueueScope::shared(),
            coordinator: coordinator_key(&state).await?,
            sealing_key: match enrollment.and_then(|enrollment| enrollment.sealing_key.as_ref()) {
                Some(key) => key.parse()?,
                None => state.sealing_key()?,
            },
            sources: self.sources.to_sources(&state)?,
            site: None,
            clusters: Vec::new(),
        };
        if assignment.has(RoleName::Site) {
            agent.site = Some(self.site_role(assignment.sites.clone(), enrollment)?);
        }
        if assignment.has(RoleName::Cluster) {
            let role = cluster_role(assignment.cluster, stats, global).await?;
            agent.clusters.push(role);
        }

        config.agent = Some(agent);
        Ok(config)
    }

    /// Fails if a flag is given that none of the agent's roles would use.
    fn refuse_unused_flags(&self, assignment: &Assignment, global: &GlobalFlags) -> Result<()> {
        let has_cluster_role = assignment.has(RoleName::Cluster);
        let has_node_role = assignment.has(RoleName::Node);

        if !has_cluster_role && !has_node_role {
            global.cluster.refuse_kubeconfig()?;
        }
        if !has_cluster_role && global.cluster.managed().is_some() {
            return Err(Error::bad_input(
                "--workload and --member are only for the cluster role; add --role cluster",
            ));
        }
        if !assignment.has(RoleName::Site) && !self.deny.is_empty() {
            return Err(Error::bad_input(
                "--deny is for the site role; pass it to each site's own agent",
            ));
        }
        if !has_node_role && self.kubelet.is_some() {
            return Err(Error::bad_input(
                "--kubelet is for the node role; add --role node",
            ));
        }
        Ok(())
    }

    fn site_role(
        &self,
        sites: Vec<SiteName>,
        enrollment: Option<&Enrolment>,
    ) -> Result<SiteConfig> {
        if self.ssh.accept_new_host_keys {
            tracing::warn!("any host whose key is not known yet will be trusted unchecked");
        }

        let allowed = if self.allow.is_empty() {
            default_ranges(enrollment)?
        } else {
            self.allow.clone()
        };
        Ok(SiteConfig {
            sites,
            access: self.ssh.to_access(Some(allowed))?,
            capacity: self.capacity.get().into(),
        })
    }

    fn node_role(
        &self,
        agent_name: &str,
        assignment: &Assignment,
        stats: &StatsConfig,
        global: &GlobalFlags,
    ) -> Result<NodeRole> {
        let node = match &self.node {
            Some(node) => node.clone(),
            None => (process::hostname().to_lowercase().parse())
                .map_err(|error| Error::bad_input(format!("{error}; pass --node")))?,
        };
        let site = match self.sites.first().or(assignment.sites.first()) {
            Some(site) => site.clone(),
            None => SiteName::from(&assignment.cluster),
        };

        // edgecore asks for no credentials, so they are required only if the user has named some.
        let needs_credentials =
            global.cluster.names_kubeconfig() || matches!(stats.trust, Trust::File(_));
        let credentials = match Credentials::load(&global.cluster.source(), &stats.trust) {
            Ok(credentials) => Some(credentials),
            Err(error) if needs_credentials => return Err(error.into()),
            Err(_) => None,
        };

        Ok(NodeRole {
            agent: agent_name.to_owned(),
            cluster: assignment.cluster.clone(),
            site,
            kubelet: self.kubelet.clone(),
            stats: stats.clone(),
            node,
            credentials,
        })
    }
}

/// Connects to the agent's cluster. With `--workload` or `--member`, that is the managed cluster.
async fn cluster_role(
    name: ClusterName,
    stats: StatsConfig,
    global: &GlobalFlags,
) -> Result<ClusterConfig> {
    let manager = global.cluster.connect(global.api_server_wait()).await?;
    let cluster = muster_agent::reach(&manager, global.cluster.managed().as_ref()).await?;
    Ok(ClusterConfig::new(name, cluster, stats)?)
}

/// Returns the address ranges in the credentials, or else the private ones.
fn default_ranges(enrollment: Option<&Enrolment>) -> Result<Vec<IpNet>> {
    let ranges: Vec<&str> = match enrollment {
        Some(Enrolment { allow, .. }) if !allow.is_empty() => {
            allow.iter().map(String::as_str).collect()
        }
        _ => PRIVATE_RANGES.into(),
    };

    ranges
        .into_iter()
        .map(|range| parse_range(range).map_err(Error::bad_input))
        .collect()
}

fn cluster_of(party: &Party) -> Option<ClusterName> {
    match party {
        Party::Cluster(name) | Party::Nodes(name) => Some(name.clone()),
        _ => None,
    }
}

fn site_of(party: &Party) -> Option<SiteName> {
    match party {
        Party::Site(name) => Some(name.clone()),
        _ => None,
    }
}
