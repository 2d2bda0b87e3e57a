//! The commands.
//!
//! | Module | Commands that |
//! |---|---|
//! | [`jobs`] | Build a job of one kind from flags |
//! | [`replace`] | Replace a node's machine, with several jobs |
//! | [`session`] | Open a shell or a connection on one host |
//! | [`control`] | Submit, show and control jobs of any kind |
//! | [`fleet`] | List and check clusters, agents and hosts |
//! | [`console`] | Show all of that in a browser |
//! | [`context`] | Save and select named contexts |
//! | [`admin`] | Set up a deployment and its credentials, and change its agents |
//! | [`serve`] | Run a service, and back up and restore its store |
//! | [`generate`] | Generate completions and man pages |

mod admin;
mod console;
mod context;
mod control;
mod fleet;
mod generate;
mod jobs;
mod replace;
mod serve;
mod session;
mod workers;

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Subcommand};
use muster_messages::event::Action;

use self::admin::{enroll, init, revoke};
use self::control::{explain, job_file, list, steer, watch};
use self::fleet::{
    agents, audit, clusters, csrs, diff, doctor, hosts, inventory, pins, refused, sites,
};
use self::jobs::{JobCommand, host_keys};
use crate::Cli;
use crate::display::Format;
use crate::error::{Error, Result, Status};
use crate::flags::{Defaults, GlobalFlags};
use crate::run::JobName;

/// Every command. The doc comments are the summaries in `muster --help`.
#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Job(JobCommand),
    /// Read the SSH host keys of hosts, and pin (trust) them for later jobs
    Hostkeys(host_keys::Args),
    /// List or delete the pinned SSH host keys
    Pins(pins::Args),
    /// Put a new or reinstalled machine under the name of a dead node
    Replace(Box<replace::Args>),
    /// Open a root shell or run a command on one host, through its site's agent
    Ssh(Box<session::ssh::Args>),
    /// Connect standard input and output to a host's port, for ssh's ProxyCommand
    Proxy(Box<session::proxy::Args>),
    /// Run the job in a YAML or JSON job file
    Submit(Box<job_file::SubmitArgs>),
    /// Check a job file without running it
    Validate(job_file::JobFile),
    /// Show the hosts that Muster finds in an inventory file
    Inventory(inventory::Args),
    /// Show how the cluster differs from an inventory
    Diff(diff::Args),
    /// Print the JSON Schema of job files
    Schema,
    /// List jobs, or show one job's targets or settings
    Jobs(list::Args),
    /// Follow a job's progress from its start
    Watch {
        /// Job ID, a unique prefix of it, or "latest"
        #[arg(default_value = "latest")]
        job: JobName,
    },
    /// Show what happened in a job, why a host failed, and how to fix it
    Explain {
        /// Job ID, a unique prefix of it, or "latest"
        #[arg(default_value = "latest")]
        job: JobName,
        /// Target or Node to explain, by its name in `muster jobs JOB` [default: all that did not succeed]
        target: Option<String>,
    },
    /// Pause a job. Hosts in progress finish; no new ones start
    Pause {
        /// Job ID, a unique prefix of it, or "latest"
        job: JobName,
    },
    /// Continue a paused or interrupted job
    Resume(Box<steer::Args>),
    /// Run a job again for only the hosts that failed
    Retry(Box<steer::Args>),
    /// Cancel a job. A join that is already running on a host finishes
    Cancel {
        /// Job ID, a unique prefix of it, or "latest"
        job: JobName,
    },
    /// List the clusters that Muster can reach, with their health
    Clusters,
    /// List the agents, or upgrade them and renew their credentials
    Agents {
        #[command(subcommand)]
        action: Option<Box<admin::agents::Action>>,
    },
    /// List the sites with their health, or retire or change a site
    Sites(sites::Args),
    /// Serve a web console that shows the fleet and its jobs live
    Console(console::Args),
    /// List the hosts that Muster has joined
    Hosts(hosts::Args),
    /// List pending kubelet certificate signing requests (CSRs), and why they wait
    Csrs,
    /// List messages that agents refused to run, such as tasks with a bad signature
    Refused,
    /// Show who asked for what: changes, remote sessions and refusals
    Audit(audit::Args),
    /// Check NATS, the agents and the cluster, and suggest fixes
    Doctor(doctor::Args),
    /// Run a complete service in one process: NATS, a coordinator and an agent
    Up(Box<serve::up::Args>),
    /// Run the coordinator, which stores jobs and schedules their tasks
    Coordinator(serve::coordinator::Args),
    /// Run an agent, which does the work on a cluster or on a site's hosts
    Agent(Box<serve::agent::Args>),
    /// Run an agent so that it can be upgraded and renewed remotely
    Supervise(serve::supervise::Args),
    /// Save the jobs, host records, sites and audit log to a file
    Backup(serve::backup::BackupArgs),
    /// Add the records of a backup that are missing from the store
    Restore(serve::backup::RestoreArgs),
    /// Create the NATS configuration, keys and credentials for a new service
    Init(init::Args),
    /// Issue credentials for an agent or a person, or an installer for each site
    Enroll(enroll::Args),
    /// Revoke the credentials of an agent or a person
    Revoke(revoke::Args),
    /// Save and select the service and the cluster that commands use
    Context {
        #[command(subcommand)]
        action: Option<context::Action>,
    },
    /// Print a shell completion script
    Completions {
        /// Shell to print the script for: bash, elvish, fish, powershell or zsh
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(hide = true)]
    Manual {
        /// Directory for the man pages
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    // Muster runs these two as its own child processes.
    #[command(hide = true, name = muster_broker::KEEPER_COMMAND)]
    KeepBroker { program: PathBuf },
    #[command(hide = true, name = muster_agent::FILL_TEMPLATE)]
    FillTemplate,
}

impl Command {
    /// Whether the command runs until it is stopped, and so logs more.
    pub(crate) fn is_service(&self) -> bool {
        matches!(
            self,
            Self::Up(_) | Self::Coordinator(_) | Self::Agent(_) | Self::Supervise(_)
        )
    }

    /// Returns where the command takes the values of the flags that are not given.
    pub(crate) fn defaults(&self) -> Defaults {
        match self {
            Self::Up(_) | Self::Coordinator(_) | Self::Agent(_) => Defaults::Service,
            Self::Init(_) | Self::Enroll(_) | Self::Revoke(_) => Defaults::Admin,
            Self::Agents {
                action: Some(action),
            } if !action.needs_service() => Defaults::None,
            Self::Context { .. }
            | Self::Supervise(_)
            | Self::Validate(_)
            | Self::Inventory(_)
            | Self::Schema
            | Self::Completions { .. }
            | Self::Manual { .. }
            | Self::KeepBroker { .. }
            | Self::FillTemplate => Defaults::None,
            _ => Defaults::User,
        }
    }

    pub(crate) async fn run(self, global: &GlobalFlags) -> Result<Status> {
        self.check_global_flags(global)?;

        match self {
            Self::Job(command) => command.run(global).await,
            Self::Hostkeys(args) => host_keys::run(args, global).await,
            Self::Pins(args) => pins::run(args, global).await,
            Self::Replace(args) => replace::run(*args, global).await,
            Self::Ssh(args) => Ok(session::ssh::run(&args, global).await),
            Self::Proxy(args) => Ok(session::proxy::run(&args, global).await),

            Self::Submit(args) => job_file::submit(*args, global).await,
            Self::Validate(file) => job_file::validate(&file, global),
            Self::Schema => Ok(job_file::schema()),
            Self::Jobs(args) => list::run(args, global).await,
            Self::Watch { job } => watch::run(&job, global).await,
            Self::Explain { job, target } => explain::run(&job, target.as_deref(), global).await,
            Self::Pause { job } => steer::pause(&job, global).await,
            Self::Resume(args) => steer::restart(Action::Resume, *args, global).await,
            Self::Retry(args) => steer::restart(Action::Retry, *args, global).await,
            Self::Cancel { job } => steer::cancel(&job, global).await,

            Self::Inventory(args) => inventory::run(&args, global),
            Self::Diff(args) => diff::run(&args, global).await,
            Self::Clusters => clusters::run(global).await,
            Self::Agents { action: None } => agents::run(global).await,
            Self::Agents {
                action: Some(action),
            } => action.run(global).await,
            Self::Sites(args) => sites::run(args, global).await,
            Self::Console(args) => console::run(args, global).await,
            Self::Hosts(args) => hosts::run(args, global).await,
            Self::Csrs => csrs::run(global).await,
            Self::Refused => refused::run(global).await,
            Self::Audit(args) => audit::run(args, global).await,
            Self::Doctor(args) => doctor::run(args, global).await,

            Self::Up(args) => serve::up::run(&args, global).await,
            Self::Coordinator(args) => serve::coordinator::run(&args, global).await,
            Self::Agent(args) => serve::agent::run(*args, global).await,
            Self::Supervise(args) => serve::supervise::run(args, global).await,
            Self::Backup(args) => serve::backup::backup(&args, global).await,
            Self::Restore(args) => serve::backup::restore(&args, global).await,

            Self::Init(args) => init::run(&args, global),
            Self::Enroll(args) => enroll::run(&args, global).await,
            Self::Revoke(args) => revoke::run(&args, global).await,

            Self::Context { action } => context::run(action, global),
            Self::Completions { shell } => Ok(generate::completions(&Cli::command(), shell)),
            Self::Manual { directory } => generate::manual(&Cli::command(), &directory),
            Self::KeepBroker { program } => keep_broker(&program),
            Self::FillTemplate => Ok(Status::success_if(muster_agent::fill_template().is_ok())),
        }
    }

    /// Refuses the values of global flags that only one command understands.
    fn check_global_flags(&self, global: &GlobalFlags) -> Result<()> {
        if global.cluster.names_several() && !matches!(self, Self::Job(JobCommand::Apply(_))) {
            return Err(Error::bad_input(
                "only the apply command accepts several clusters; pass just one",
            ));
        }
        if global.output == Format::Kurl && !matches!(self, Self::Job(JobCommand::Nodes(_))) {
            return Err(Error::bad_input("-o kurl is only for the nodes command"));
        }
        Ok(())
    }
}

fn keep_broker(program: &Path) -> Result<Status> {
    match muster_broker::run_keeper(program) {
        Ok(()) => Ok(Status::Success),
        Err(error) => Err(Error::unreachable(format!(
            "could not run {}: {error}",
            program.display()
        ))),
    }
}
