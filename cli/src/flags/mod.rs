//! Flags that several commands share, and what they turn into.

mod carry;
mod credentials;
mod entrance;
mod inventory;
mod nats;
mod place;
mod preparation;
mod rollout;
mod site;
mod ssh;
mod stats;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use muster_bus::Endpoint;
use muster_messages::api::ApiError;
use muster_messages::document::Problem;
use muster_messages::value::{ClusterName, Period};

pub(crate) use carry::sealing_key;
pub(crate) use entrance::{EntranceFlags, KeadmFlags};
pub(crate) use inventory::InventoryFlags;
pub(crate) use preparation::PreparationFlags;
pub(crate) use rollout::RolloutFlags;
pub(crate) use site::{SiteFlags, SourceFlags};
pub(crate) use ssh::{SshFlags, local_user};
pub(crate) use stats::KubeletFlags;

use self::nats::NatsFlags;
pub(crate) use self::place::PlaceFlags;
use crate::error::Result;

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
    #[command(flatten)]
    pub(crate) place: PlaceFlags,
    /// The folder for keys, stored jobs and downloads [default: ~/.local/state/muster]
    #[arg(long, global = true, env = "MUSTER_STATE_DIR", value_name = "FOLDER")]
    pub(crate) state_dir: Option<PathBuf>,
    /// How long the job may take, such as 90s [default: 24h; for monitor, 90m]; for watch, how long to follow it; for nodes, how long kubelets have [5s]
    #[arg(long, global = true, value_name = "TIME")]
    pub(crate) timeout: Option<Period>,
    /// The form of the results
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "table"
    )]
    pub(crate) output: Format,
    /// The form of the log
    #[arg(
        long,
        global = true,
        env = "MUSTER_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub(crate) log_format: LogFormat,
}

impl Common {
    /// The service's address; `None` means embedded.
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>> {
        self.nats.endpoint()
    }

    pub(crate) fn cluster(&self) -> Option<ClusterName> {
        self.place.clusters.first().cloned()
    }

    /// How long a job waits for an API server that does not answer.
    pub(crate) fn patience(&self) -> Duration {
        self.timeout
            .unwrap_or(Period::MAX)
            .min(Period::minutes(3))
            .duration()
    }
}

/// Reads arguments that clap must not quote in an error, since people put passwords in them.
pub(crate) fn targets<T: std::str::FromStr<Err: ToString>>(arguments: &[String]) -> Result<Vec<T>> {
    let problems = arguments
        .iter()
        .filter_map(|text| Some(Problem::new("", text.parse::<T>().err()?.to_string())));
    match problems.collect::<Vec<_>>() {
        none if none.is_empty() => Ok(arguments
            .iter()
            .filter_map(|text| text.parse().ok())
            .collect()),
        problems => Err(ApiError::from(problems).into()),
    }
}

fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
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
