//! An agent's roles: from flags to running.

use std::num::NonZeroU16;
use std::time::Duration;

use clap::ValueEnum;
use ipnet::IpNet;
use muster_agent::{Agent, ClusterConfig, Config, NodeRole, SiteConfig, StatsConfig};
use muster_bus::{Bus, Enrolment, Verifier};
use muster_cluster::kubelet::{Credentials, Endpoint, Trust};
use muster_messages::permission::Party;
use muster_messages::sample::Sample;
use muster_messages::subject;
use muster_messages::task::Lane;
use muster_messages::value::{ClusterName, NodeName, Period, SiteName};
use muster_metrics::Page;
use tokio::task::JoinHandle;

use crate::commands::{interruption, process_name};
use crate::error::{Error, Result};
use crate::flags::{Common, KubeletFlags, SiteFlags, range};
use crate::state::StateDir;

/// How long a stopping agent lets its tasks finish before it gives them back.
const DRAIN: Duration = Duration::from_secs(20);
/// Loopback and link-local are left out: they lead to the agent's own machine and to clouds' metadata services.
pub(crate) const PRIVATE_RANGES: [&str; 5] = [
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "fc00::/7",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum RoleName {
    /// Holds the kubeconfig
    Cluster,
    /// Holds SSH credentials and reaches the hosts
    Site,
    /// Reads the kubelet beside it
    Node,
}

#[derive(clap::Args)]
pub(super) struct AgentFlags {
    /// The agent's roles [default: as in --creds, else cluster,site]
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<RoleName>,
    /// A site to serve; may be repeated [default: as in --creds, else named after the cluster]
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<SiteName>,
    /// An address range that the agent may connect to; may be repeated [default: as in --creds, else the private ones]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range)]
    allow: Vec<IpNet>,
    /// How many hosts of each site it works on at once
    #[arg(long, value_name = "N", default_value = "200")]
    capacity: NonZeroU16,
    /// Its name in events and listings [default: this machine's name and the process id]
    #[arg(long)]
    name: Option<String>,
    /// For the node role: its Node's name [default: this machine's name]
    #[arg(long, env = "MUSTER_NODE_NAME", value_name = "NAME")]
    node: Option<NodeName>,
    /// For the node role: its kubelet [default: https://127.0.0.1:10250, else http://127.0.0.1:10350]
    #[arg(long, value_name = "URL")]
    kubelet: Option<Endpoint>,
    /// How often each kubelet is read
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = interval)]
    stats_interval: Period,
    /// How long it has to answer
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = interval)]
    stats_timeout: Period,
    #[command(flatten)]
    kubelets: KubeletFlags,
    #[command(flatten)]
    site: SiteFlags,
}

/// Roles that are ready to start.
pub(super) struct Plan {
    tasks: Option<Config>,
    node: Option<NodeRole>,
}

/// Whom an agent serves.
pub(super) struct Duties(Vec<Party>);

impl Duties {
    /// The permissions of each role allow its own.
    pub(super) fn inbox(&self) -> Option<String> {
        self.0
            .iter()
            .find_map(Party::role)
            .map(|role| subject::inbox(Some(&role)))
    }
}

fn cluster_in(parties: &[Party]) -> Option<ClusterName> {
    parties.iter().find_map(|party| {
        if let Party::Cluster(name) | Party::Nodes(name) = party {
            Some(name.clone())
        } else {
            None
        }
    })
}

fn sites_in(parties: &[Party]) -> Vec<SiteName> {
    parties
        .iter()
        .filter_map(|party| {
            if let Party::Site(name) = party {
                Some(name.clone())
            } else {
                None
            }
        })
        .collect()
}

impl AgentFlags {
    /// What the flags leave open, the credentials settle.
    pub(super) fn duties(&self, common: &Common, enrolment: Option<&Enrolment>) -> Result<Duties> {
        let enrolled = enrolment.map_or(&[][..], |enrolment| &enrolment.parties);
        let cluster = common
            .cluster()
            .or(cluster_in(enrolled))
            .unwrap_or_default();
        let sites = [
            self.sites.clone(),
            sites_in(enrolled),
            vec![(&cluster).into()],
        ]
        .into_iter()
        .find(|sites| !sites.is_empty());
        let has = |role, is_usual, is_its: fn(&Party) -> bool| match (&self.roles[..], enrolment) {
            ([], Some(_)) => enrolled.iter().any(is_its),
            ([], None) => is_usual,
            (given, _) => given.contains(&role),
        };
        let mut parties = Vec::new();
        parties.extend(
            has(RoleName::Cluster, true, |party| {
                matches!(party, Party::Cluster(_))
            })
            .then(|| Party::Cluster(cluster.clone())),
        );
        parties.extend(
            sites
                .filter(|_| {
                    has(RoleName::Site, true, |party| {
                        matches!(party, Party::Site(_))
                    })
                })
                .into_iter()
                .flatten()
                .map(Party::Site),
        );
        parties.extend(
            has(RoleName::Node, false, |party| {
                matches!(party, Party::Nodes(_))
            })
            .then_some(Party::Nodes(cluster)),
        );
        let foreign = parties
            .iter()
            .find(|party| !enrolled.contains(party))
            .map(ToString::to_string);
        if let (Some(_), Some(wanted)) = (
            enrolment,
            foreign.or(parties.is_empty().then(|| "an agent".to_owned())),
        ) {
            let held: Vec<_> = enrolled.iter().map(ToString::to_string).collect();
            return Err(Error::bad_input(format!(
                "these credentials are for {}, not for {wanted}; see `muster enroll`",
                held.join(" and ")
            )));
        }
        Ok(Duties(parties))
    }

    /// The node role alone takes no task, and so needs neither a key nor a state folder.
    pub(super) async fn plan(
        &self,
        common: &Common,
        enrolment: Option<&Enrolment>,
        coordinator: impl AsyncFnOnce(&StateDir) -> Result<Verifier>,
    ) -> Result<Plan> {
        let Duties(parties) = self.duties(common, enrolment)?;
        let (cluster, sites) = (cluster_in(&parties).unwrap_or_default(), sites_in(&parties));
        let [is_cluster, is_node] =
            [Party::Cluster, Party::Nodes].map(|party| parties.contains(&party(cluster.clone())));
        let stats = StatsConfig {
            interval: self.stats_interval,
            timeout: self.stats_timeout,
            ..self.kubelets.config()
        };
        let name = self.name.clone().unwrap_or_else(process_name);
        if !is_cluster && !is_node {
            common.place.refuse_kubeconfig()?;
        }
        if !is_cluster && common.place.managed().is_some() {
            return Err(Error::bad_input(
                "--workload and --member are for the cluster role",
            ));
        }
        if !is_node && self.kubelet.is_some() {
            return Err(Error::bad_input(
                "--kubelet is for the node role; add --role node",
            ));
        }
        let site = self
            .sites
            .iter()
            .chain(&sites)
            .next()
            .cloned()
            .unwrap_or_else(|| (&cluster).into());
        let node = if is_node {
            Some(self.node_role(&name, (cluster.clone(), site), &stats, common)?)
        } else {
            None
        };
        if !is_cluster && sites.is_empty() {
            return Ok(Plan { tasks: None, node });
        }
        let (state, enrolled_key) = (
            StateDir::open(common)?,
            enrolment.and_then(|enrolment| enrolment.sealing_key.as_ref()),
        );
        let tasks = Config {
            name,
            lane: Lane::shared(),
            coordinator: coordinator(&state).await?,
            sealing_key: enrolled_key.map_or_else(|| state.site_key(), |key| Ok(key.parse()?))?,
            sources: self.site.sources.sources(&state)?,
            site: (!sites.is_empty())
                .then(|| self.site_role(sites, enrolment))
                .transpose()?,
            clusters: if is_cluster {
                vec![cluster_role(cluster, stats, common).await?]
            } else {
                Vec::new()
            },
        };
        Ok(Plan {
            tasks: Some(tasks),
            node,
        })
    }

    fn site_role(&self, sites: Vec<SiteName>, enrolment: Option<&Enrolment>) -> Result<SiteConfig> {
        if self.site.ssh.accept_new_host_keys {
            tracing::warn!("any host whose key is not known yet will be trusted unchecked");
        }
        let written: Vec<&str> = match enrolment.filter(|enrolment| !enrolment.allow.is_empty()) {
            Some(enrolment) => enrolment.allow.iter().map(String::as_str).collect(),
            None => PRIVATE_RANGES.into(),
        };
        let otherwise = written
            .into_iter()
            .map(range)
            .collect::<std::result::Result<_, _>>()
            .map_err(Error::bad_input)?;
        let access = self.site.ssh.access(Some(if self.allow.is_empty() {
            otherwise
        } else {
            self.allow.clone()
        }))?;
        Ok(SiteConfig {
            sites,
            access,
            capacity: self.capacity.get().into(),
        })
    }

    fn node_role(
        &self,
        agent: &str,
        (cluster, site): (ClusterName, SiteName),
        stats: &StatsConfig,
        common: &Common,
    ) -> Result<NodeRole> {
        let own_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .to_lowercase()
                .parse()
        };
        let node = self
            .node
            .clone()
            .map_or_else(own_name, Ok)
            .map_err(|error| Error::bad_input(format!("{error}; give --node")))?;
        // edgecore asks for no credentials, so none is missed unless the user has named some.
        let is_optional =
            common.place.refuse_kubeconfig().is_ok() && !matches!(stats.trust, Trust::File(_));
        let credentials = match Credentials::load(&common.place.source(), &stats.trust) {
            Err(_) if is_optional => None,
            loaded => Some(loaded?),
        };
        Ok(NodeRole {
            agent: agent.to_owned(),
            cluster,
            site,
            kubelet: self.kubelet.clone(),
            stats: stats.clone(),
            node,
            credentials,
        })
    }
}

/// With --workload or --member, that cluster is the agent's own.
async fn cluster_role(
    name: ClusterName,
    stats: StatsConfig,
    common: &Common,
) -> Result<ClusterConfig> {
    let outer = common.place.connect(None, common.patience()).await?;
    Ok(ClusterConfig::new(
        name,
        muster_agent::reach(&outer, common.place.managed().as_ref()).await?,
        stats,
    )?)
}

/// Roles that are running.
pub(super) struct Roles {
    agent: Option<Agent>,
    node: Option<JoinHandle<()>>,
}

impl Roles {
    pub(super) async fn start(bus: &Bus, Plan { tasks, node }: Plan) -> Result<Self> {
        let agent = match tasks {
            Some(config) => Some(Agent::start(bus.clone(), config).await?),
            None => None,
        };
        Ok(Self {
            agent,
            node: node.map(|role| tokio::spawn(role.run(bus.clone()))),
        })
    }

    pub(super) fn gauges(&self) -> impl Fn(&mut Page) + use<> {
        let gauges = self.agent.as_ref().map(Agent::gauges);
        move |page| gauges.iter().for_each(|gauges| gauges(page))
    }

    /// A second signal ends the wait; the tasks' leases then run out.
    pub(super) async fn stop(self) {
        self.node.iter().for_each(JoinHandle::abort);
        if let Some(agent) = self.agent {
            tokio::select! { () = agent.stop(DRAIN) => {}, () = interruption() => {} }
        }
    }
}

fn interval(text: &str) -> std::result::Result<Period, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?;
    if period > Sample::LONGEST_INTERVAL {
        Err(format!("use at most {}", Sample::LONGEST_INTERVAL))
    } else {
        Ok(period)
    }
}
