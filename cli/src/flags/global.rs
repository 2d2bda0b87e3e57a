//! The flags that every command accepts, and where their defaults come from.
//!
//! A flag overrides an environment variable, and a variable overrides the context.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{ArgMatches, Args};
use muster_bus::Endpoint;
use muster_messages::value::Period;

use super::cluster::ClusterFlags;
use super::contexts::{ConfigFile, Context, ContextName, Contexts};
use super::nats::NatsFlags;
use super::parse::is_on_command_line;
use crate::display::{CarriedFlags, Flag, Format, LogFormat};
use crate::error::{Error, Result};
use crate::state::StateDir;

const LONGEST_API_SERVER_WAIT: Period = Period::minutes(3);
const CLUSTER_VARIABLE: &str = "MUSTER_CLUSTER";
const CONTEXT_VARIABLE: &str = "MUSTER_CONTEXT";

/// Where a command takes the values of the flags that are not given.
#[derive(Clone, Copy)]
pub(crate) enum Defaults {
    /// The NATS variables, `MUSTER_CLUSTER`, and the user's context.
    User,
    /// The NATS variables and `MUSTER_CLUSTER`. A service must not run with a person's credentials,
    /// or change when that person switches contexts.
    Service,
    /// Only the NATS variables. Here `--cluster` says whom credentials are for, so a default would
    /// issue or revoke the wrong ones.
    Admin,
    /// Nothing. The command connects to no service.
    None,
}

/// The flags that every command accepts. Each command's help lists only those that it uses.
#[derive(Args, Clone)]
#[command(next_help_heading = "Service and cluster", next_display_order = 1000)]
pub(crate) struct GlobalFlags {
    /// Muster context for this command, or "embedded" for no service [env: MUSTER_CONTEXT]
    #[arg(long, global = true, value_name = "NAME")]
    use_context: Option<ContextName>,
    #[command(flatten)]
    pub(crate) nats: NatsFlags,
    #[command(flatten)]
    pub(crate) cluster: ClusterFlags,
    /// Directory for keys, downloads and the jobs of embedded mode [default: ~/.local/state/muster]
    #[arg(long, global = true, env = "MUSTER_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Time limit for the whole job, such as 90s or 2h [default: 24h]
    #[arg(long, global = true, value_name = "TIME", help_heading = "General")]
    pub(crate) timeout: Option<Period>,
    /// Output format: table, json, or jsonl for one document per line
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "table",
        help_heading = "General"
    )]
    pub(crate) output: Format,
    /// Format of log messages: text or json
    #[arg(
        long,
        global = true,
        env = "MUSTER_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "General"
    )]
    pub(crate) log_format: LogFormat,
    /// The context that supplied the defaults.
    #[arg(skip)]
    active_context: Option<ContextName>,
}

impl GlobalFlags {
    /// Returns the flags on the command line that decide which service and cluster are used.
    ///
    /// Variables and the current context are left out, since the user's next command has them too.
    pub(crate) fn to_carried(&self, matches: &ArgMatches) -> CarriedFlags {
        let mut service = self.nats.without_variables(matches).to_arguments();
        if let Some(name) = &self.use_context {
            service.insert(0, Flag::new("--use-context", name));
        }
        if let Some(directory) = &self.state_dir
            && is_on_command_line(matches, "state_dir")
        {
            service.push(Flag::new("--state-dir", directory.display()));
        }
        self.cluster.to_carried(service)
    }

    /// Fills in the flags that are not given. `matches` tells flags from variables.
    pub(crate) fn apply_defaults(
        &mut self,
        defaults: Defaults,
        matches: &ArgMatches,
    ) -> Result<()> {
        match defaults {
            Defaults::User => self.apply_context(matches)?,
            Defaults::Service | Defaults::Admin if self.use_context.is_some() => {
                return Err(Error::bad_input(
                    "this command does not use contexts; remove --use-context",
                ));
            }
            Defaults::Service => self.cluster.default = variable(CLUSTER_VARIABLE)?,
            Defaults::Admin => {}
            Defaults::None => self.nats = self.nats.without_variables(matches),
        }
        Ok(())
    }

    fn apply_context(&mut self, matches: &ArgMatches) -> Result<()> {
        // `--use-context` is a flag, so its context overrides the variables.
        let is_chosen_by_flag = self.use_context.is_some();
        let requested = if is_chosen_by_flag {
            self.nats = self.nats.without_variables(matches);
            self.use_context.clone()
        } else {
            self.cluster.default = variable(CLUSTER_VARIABLE)?;
            variable(CONTEXT_VARIABLE)?
        };

        let Some((name, context)) = load_context(requested)? else {
            return Ok(());
        };
        if !is_chosen_by_flag && self.names_other_service_than(&context) {
            return Ok(());
        }

        self.nats = self.nats.clone().or(context.nats);
        self.cluster.default = self.cluster.default.take().or(context.cluster);
        self.active_context = Some(name);
        Ok(())
    }

    /// Whether flags or variables lead to another service, which must not get the context's
    /// credentials or its cluster.
    fn names_other_service_than(&self, context: &Context) -> bool {
        let address = |flags: &NatsFlags| -> Result<_> {
            Ok(flags.endpoint()?.map(|endpoint| endpoint.to_string()))
        };

        match (address(&self.nats), address(&context.nats)) {
            (Ok(None), _) => false,
            (Ok(given), Ok(saved)) => given != saved,
            _ => true,
        }
    }

    pub(crate) fn active_context(&self) -> Option<&ContextName> {
        self.active_context.as_ref()
    }

    /// Adds to an error that the settings come from a context, which the user may have forgotten.
    pub(crate) fn mention_context(&self, error: Error) -> Error {
        match &self.active_context {
            Some(name) => error.with_hint(&format!(
                "this command uses the context {name}, and `muster context list` shows the others"
            )),
            None => error,
        }
    }

    /// Returns the address of the running service, or `None` if the command runs embedded.
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>> {
        let endpoint = self.nats.endpoint();
        endpoint.map_err(|error| self.mention_context(error))
    }

    /// Whether the command runs its own NATS server, coordinator and agent.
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

/// Returns the context that `MUSTER_CONTEXT` names, if it is set.
pub(crate) fn context_in_variable() -> Result<Option<ContextName>> {
    variable(CONTEXT_VARIABLE)
}

/// Returns the `requested` context, or else the current one. There is none in embedded mode.
fn load_context(requested: Option<ContextName>) -> Result<Option<(ContextName, Context)>> {
    // A broken file must not block the way back to embedded mode.
    if requested.as_ref().is_some_and(ContextName::is_embedded) {
        return Ok(None);
    }

    let contexts = match ConfigFile::locate() {
        Some(file) => file.load()?,
        None => Contexts::default(),
    };
    match requested.or_else(|| contexts.current.clone()) {
        Some(name) if !name.is_embedded() => {
            let context = contexts.get(&name)?.clone();
            Ok(Some((name, context)))
        }
        _ => Ok(None),
    }
}

/// Parses an environment variable. An empty one counts as not set.
fn variable<T: FromStr<Err: std::fmt::Display>>(name: &str) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    if value.is_empty() {
        return Ok(None);
    }

    match value.to_string_lossy().parse() {
        Ok(parsed) => Ok(Some(parsed)),
        Err(error) => Err(Error::bad_input(format!("{name}: {error}"))),
    }
}
