//! The long-running commands: `up`, `coordinator` and `agent`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use ipnet::IpNet;
use muster_agent::{Agent, Config};
use muster_bus::{Bus, Verifier};
use muster_messages::failure::describe;
use muster_messages::task::Lane;
use muster_messages::value::SiteName;

use super::{interruption, process_name};
use crate::broker::Listen;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, SiteFlags};
use crate::service::{Service, start_coordinator};
use crate::state::StateDir;

/// How long a stopping agent lets its tasks finish before it gives them back.
const DRAIN: Duration = Duration::from_secs(20);
/// How long a service waits for the parts that may be starting beside it.
const START_UP: Duration = Duration::from_secs(10);
/// Loopback and link-local are left out: they lead to the agent's own machine and to clouds' metadata services.
const PRIVATE_RANGES: [&str; 5] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum RoleName {
    /// Holds the kubeconfig
    Cluster,
    /// Holds SSH credentials and reaches the hosts
    Site,
}

#[derive(clap::Args)]
struct AgentFlags {
    /// The agent's roles
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',', default_value = "cluster,site")]
    roles: Vec<RoleName>,
    /// A site to serve; may be repeated [default: named after the cluster]
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<SiteName>,
    /// An address range that the agent may connect to; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range, default_values = PRIVATE_RANGES)]
    allow: Vec<IpNet>,
    /// How many hosts of each site it works on at once
    #[arg(long, value_name = "N", default_value = "200")]
    capacity: NonZeroU16,
    /// Its name in events and listings [default: this machine's name and the process id]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    site: SiteFlags,
}

#[derive(clap::Args)]
pub(crate) struct AgentArgs {
    /// The coordinator's public key, or a file with it [default: coordinator.pub in the state folder]
    #[arg(long, env = "MUSTER_COORDINATOR_KEY", value_name = "KEY|FILE")]
    coordinator_key: Option<String>,
    #[command(flatten)]
    agent: AgentFlags,
}

#[derive(clap::Args)]
pub(crate) struct UpArgs {
    /// Where the broker listens [default: 127.0.0.1:4222, or a free port]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    agent: AgentFlags,
}

pub(super) async fn up(args: &UpArgs, common: &Common) -> Result<Status> {
    if common.endpoint()?.is_some() {
        let fix = "unset it, or run `muster coordinator` and `muster agent` on that server";
        return Err(Error::bad_input(format!("`muster up` runs its own broker, but --nats (NATS_URL) is set; {fix}")));
    }
    let (stop, state) = (interruption(), StateDir::open(common)?);
    let config = args.agent.config(&state, state.signer()?.verifier(), common).await?;
    if args.listen.is_some_and(|address| !address.ip().is_loopback()) {
        tracing::warn!("the broker listens beyond loopback without TLS; keep it on a network that you trust");
    }
    let service = Service::embed(&state, args.listen.map_or(Listen::Prefer(4222), Listen::Exactly)).await?;
    let agent = Agent::start(service.client.0.clone(), config).await?;
    if let Some(endpoint) = service.broker().map(|broker| &broker.endpoint) {
        let creds = endpoint.creds.as_deref().map(|path| path.display().to_string()).unwrap_or_default();
        match common.output {
            Format::Table => {
                display::result(&format!("export NATS_URL={endpoint}\nexport NATS_CREDS={}", muster_ssh::quote(&creds)))
            }
            _ => display::document(Format::Jsonl, &serde_json::json!({"url": endpoint.to_string(), "creds": creds})),
        }
    }
    tracing::info!("ready");
    stop.await;
    drain(agent).await;
    service.close().await;
    Ok(Status::Success)
}

pub(super) async fn coordinator(common: &Common) -> Result<Status> {
    common.refuse_kubeconfig()?;
    let signer = StateDir::open(common)?.signer()?;
    let public_key = signer.verifier();
    let bus = connect(common, "muster coordinator").await?;
    let (stop, coordinator) = (interruption(), start_coordinator(&bus, signer).await?);
    tracing::info!("ready; agents take --coordinator-key {public_key}");
    stop.await;
    coordinator.stop().await;
    Ok(Status::Success)
}

pub(super) async fn agent(args: &AgentArgs, common: &Common) -> Result<Status> {
    let (state, bus) = (StateDir::open(common)?, connect(common, "muster agent").await?);
    let config =
        args.agent.config(&state, coordinator_key(args.coordinator_key.as_deref(), &state).await?, common).await?;
    let (stop, agent) = (interruption(), Agent::start(bus, config).await?);
    tracing::info!("ready");
    stop.await;
    drain(agent).await;
    Ok(Status::Success)
}

/// A second signal ends the wait; the tasks' leases then run out.
async fn drain(agent: Agent) {
    tracing::info!("stopping");
    tokio::select! { () = agent.stop(DRAIN) => {}, () = interruption() => {} }
}

impl AgentFlags {
    async fn config(&self, state: &StateDir, coordinator: Verifier, common: &Common) -> Result<Config> {
        let name = common.cluster.clone().unwrap_or_default();
        let site = if self.roles.contains(&RoleName::Site) {
            let sites = if self.sites.is_empty() { vec![(&name).into()] } else { self.sites.clone() };
            if self.site.ssh.accept_new_host_keys {
                tracing::warn!("any host whose key is not known yet will be trusted unchecked");
            }
            Some(self.site.sources.config(
                state,
                self.site.ssh.access(Some(self.allow.clone()))?,
                sites,
                self.capacity.get().into(),
            )?)
        } else {
            None
        };
        let cluster = if self.roles.contains(&RoleName::Cluster) {
            Some((name, common.connect_cluster().await?))
        } else {
            common.refuse_kubeconfig().map(|()| None)?
        };
        Ok(Config {
            name: self.name.clone().unwrap_or_else(process_name),
            lane: Lane::shared(),
            coordinator,
            sealing_key: state.site_key()?,
            cluster,
            site,
        })
    }
}

async fn connect(common: &Common, name: &str) -> Result<Bus> {
    let endpoint = common.endpoint()?;
    let endpoint = endpoint
        .ok_or_else(|| Error::bad_input(format!("`{name}` needs --nats; `muster up` brings its own broker")))?;
    let started = Instant::now();
    loop {
        match Bus::connect(&endpoint, name).await {
            Err(error) if started.elapsed() < START_UP => tracing::debug!("{}", describe(&error)),
            connected => return Ok(connected?),
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn coordinator_key(given: Option<&str>, state: &StateDir) -> Result<Verifier> {
    if let Some(given) = given {
        let text = std::fs::read_to_string(given).unwrap_or_else(|_| given.to_owned());
        let neither =
            |_| Error::bad_input("--coordinator-key is neither a coordinator's public key nor a file with one");
        return text.parse().map_err(neither);
    }
    let (path, started) = (state.coordinator_public_key(), Instant::now());
    while !path.exists() && started.elapsed() < START_UP / 2 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let missing = |_| {
        Error::bad_input("the agent needs the coordinator's public key: give --coordinator-key its coordinator.pub")
    };
    Ok(std::fs::read_to_string(&path).map_err(missing)?.parse()?)
}

fn range(text: &str) -> std::result::Result<IpNet, &'static str> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| "write it as in 192.168.0.0/24")
}
