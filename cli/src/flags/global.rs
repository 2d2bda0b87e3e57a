//! The flags that every command takes.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster_bus::Endpoint;
use muster_messages::value::Period;

use super::cluster::ClusterFlags;
use super::nats::NatsFlags;
use crate::display::{Format, LogFormat};
use crate::error::Result;
use crate::state::StateDir;

const LONGEST_API_SERVER_WAIT: Period = Period::minutes(3);

/// The flags that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Common options", next_display_order = 1000)]
pub(crate) struct GlobalFlags {
    #[command(flatten)]
    pub(crate) nats: NatsFlags,
    #[command(flatten)]
    pub(crate) cluster: ClusterFlags,
    /// The folder for keys, stored jobs and downloads [default: ~/.local/state/muster]
    #[arg(long, global = true, env = "MUSTER_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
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

impl GlobalFlags {
    /// Returns the address of the running service, or `None` if the command is to embed one.
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>> {
        self.nats.endpoint()
    }

    /// Whether the command runs its own broker, coordinator and agent.
    pub(crate) fn is_embedded(&self) -> Result<bool> {
        Ok(self.endpoint()?.is_none())
    }

    pub(crate) fn open_state(&self) -> Result<StateDir> {
        StateDir::open(self.state_dir.as_deref())
    }

    /// Returns how long a job waits for an API server that does not answer.
    pub(crate) fn api_server_wait(&self) -> Duration {
        let timeout = self.timeout.unwrap_or(Period::MAX);
        timeout.min(LONGEST_API_SERVER_WAIT).duration()
    }
}
