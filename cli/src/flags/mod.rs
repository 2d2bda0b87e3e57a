//! Flags that several commands share, and what they turn into.

mod carry;
mod credentials;
mod entrance;
mod nats;
mod preparation;
mod site;
mod ssh;
mod stats;

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use muster_agent::{ClusterConfig, StatsConfig};
use muster_bus::Endpoint;
use muster_cluster::{Cluster, Source};
use muster_messages::api::ApiError;
use muster_messages::document::Problem;
use muster_messages::value::{ClusterName, Period};

pub(crate) use carry::sealing_key;
pub(crate) use entrance::{EntranceFlags, KeadmFlags};
pub(crate) use preparation::PreparationFlags;
pub(crate) use site::{SiteFlags, SourceFlags};
pub(crate) use ssh::SshFlags;
pub(crate) use stats::KubeletFlags;

use self::nats::NatsFlags;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// For people
    Table,
    /// One document
    Json,
    /// One document a line; for a job, its events
    Jsonl,
    /// For `muster nodes`: kURL's JSON
    Kurl,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Common options", next_display_order = 1000)]
pub(crate) struct Common {
    #[command(flatten)]
    pub(crate) nats: NatsFlags,
    /// The cluster's name [default: the service's only cluster, else "default"]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) cluster: Option<ClusterName>,
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The folder for keys, stored jobs and downloads [default: ~/.local/state/muster]
    #[arg(long, global = true, env = "MUSTER_STATE_DIR", value_name = "FOLDER")]
    pub(crate) state_dir: Option<PathBuf>,
    /// How long the job may take, such as 90s [default: 24h; for monitor, 90m]; for watch, how long to follow it; for nodes, how long kubelets have [5s]
    #[arg(long, global = true, value_name = "TIME")]
    pub(crate) timeout: Option<Period>,
    /// The form of the results
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    pub(crate) output: Format,
    /// The form of the log
    #[arg(long, global = true, env = "MUSTER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,
}

impl Common {
    /// The service's address; `None` means embedded.
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>> {
        self.nats.endpoint()
    }

    pub(crate) fn source(&self) -> Source {
        Source { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    pub(crate) async fn connect_cluster(&self) -> Result<Cluster> {
        Ok(Cluster::connect(&self.source()).await?)
    }

    pub(crate) async fn cluster_role(&self, name: ClusterName, stats: StatsConfig) -> Result<ClusterConfig> {
        Ok(ClusterConfig::new(name, self.connect_cluster().await?, stats)?)
    }

    /// For wherever a kubeconfig would go unused.
    pub(crate) fn refuse_kubeconfig(&self) -> Result<()> {
        if self.kubeconfig.is_none() && self.context.is_none() {
            return Ok(());
        }
        Err(Error::bad_input(
            "--kubeconfig and --context belong to the agent that has the cluster role; here, name its cluster with --cluster",
        ))
    }
}

/// Reads arguments that clap must not quote in an error, since people put passwords in them.
pub(crate) fn targets<T: std::str::FromStr<Err: ToString>>(arguments: &[String]) -> Result<Vec<T>> {
    let problems = arguments.iter().filter_map(|text| Some(Problem::new("", text.parse::<T>().err()?.to_string())));
    match problems.collect::<Vec<_>>() {
        none if none.is_empty() => Ok(arguments.iter().filter_map(|text| text.parse().ok()).collect()),
        problems => Err(ApiError::from(problems).into()),
    }
}

/// Reads `KEY=VALUE`.
pub(crate) fn pair<K, V>(text: &str) -> std::result::Result<(K, V), String>
where
    K: std::str::FromStr<Err: ToString>,
    V: std::str::FromStr<Err: ToString>,
{
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((
        key.parse().map_err(|error: K::Err| error.to_string())?,
        value.parse().map_err(|error: V::Err| error.to_string())?,
    ))
}

/// Reads an address range, or one address.
pub(crate) fn range(text: &str) -> std::result::Result<ipnet::IpNet, &'static str> {
    text.parse()
        .or_else(|_| text.parse::<std::net::IpAddr>().map(ipnet::IpNet::from))
        .map_err(|_| "write it as in 192.168.0.0/24")
}
