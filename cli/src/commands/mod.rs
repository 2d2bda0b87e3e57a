//! The commands.
//!
//! | Module | Commands that |
//! |---|---|
//! | [`jobs`] | Build a job of one kind from flags |
//! | [`control`] | Submit, show and steer jobs of any kind |
//! | [`fleet`] | List and check clusters, agents and hosts |
//! | [`admin`] | Set up a deployment and its credentials |
//! | [`serve`] | Run as a service |
//! | [`help`] | Generate completions and man pages |

mod admin;
mod control;
mod fleet;
mod help;
mod jobs;
mod serve;

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Subcommand};
use muster_messages::event::Action;
use muster_messages::value::JobId;

use self::admin::{enroll, init, revoke};
use self::control::{explain, job_file, list, steer, watch};
use self::fleet::{agents, clusters, csrs, doctor, hosts, inventory, refused};
use self::jobs::{JobCommand, host_keys};
use crate::Cli;
use crate::display::Format;
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;

/// Every command, in the order of `muster --help`.
#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Job(JobCommand),
    /// Submit a job file, and follow the job
    Submit(Box<job_file::SubmitArgs>),
    /// Check a job file, offline
    Validate(job_file::JobFile),
    /// Show an inventory as it is read, offline
    Inventory(inventory::Args),
    /// Print the JSON Schema of job files
    Schema,
    /// List jobs, or show one job's targets
    Jobs {
        /// The job to show
        job: Option<JobId>,
    },
    /// Replay a job's events from the start, then follow them
    Watch {
        /// The job [default: the latest]
        job: Option<JobId>,
    },
    /// Show a job's timeline, with the cause, the evidence and the fix for what failed
    Explain {
        /// The job
        job: JobId,
        /// A target or a Node's name [default: those that did not succeed]
        target: Option<String>,
    },
    /// Let no further target of a job start
    Pause {
        /// The job
        job: JobId,
    },
    /// Go on with a job that is paused, or whose embedded command has stopped
    Resume(Box<steer::Args>),
    /// Run a job's targets that failed again, and only those
    Retry(Box<steer::Args>),
    /// Cancel a job; a join that has started on a host runs to its end
    Cancel {
        /// The job
        job: JobId,
    },
    /// List the clusters that can be reached, and their health
    Clusters,
    /// List agents
    Agents,
    /// List host records, or pin one to a new key
    Hosts {
        #[command(subcommand)]
        action: Option<hosts::Action>,
    },
    // Not a `JobCommand`, so that the help lists it beside `hosts`.
    /// Read hosts' SSH keys through their sites' agents, and pin them
    Hostkeys(host_keys::Args),
    /// List the kubelets' pending CSRs, and why each is pending
    Csrs,
    /// List the latest messages that agents took from their queues and would not run
    Refused,
    /// Check the broker, the agents and the cluster
    Doctor(doctor::Args),
    /// Run a broker, a coordinator and an agent as one service
    Up(Box<serve::up::Args>),
    /// Run a coordinator
    Coordinator(serve::coordinator::Args),
    /// Run an agent
    Agent(Box<serve::agent::Args>),
    /// Make a deployment: NATS's configuration, keys and the first credentials
    Init(init::Args),
    /// Make the credentials of a cluster's, a site's or the node agents, or of a person; or for each site of an inventory, an installer
    Enroll(enroll::Args),
    /// Cut such credentials off
    Revoke(revoke::Args),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(hide = true)]
    Manual {
        #[arg(value_name = "FOLDER")]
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
        matches!(self, Self::Up(_) | Self::Coordinator(_) | Self::Agent(_))
    }

    pub(crate) async fn run(self, global: &GlobalFlags) -> Result<Status> {
        self.check_global_flags(global)?;

        match self {
            Self::Job(command) => command.run(global).await,
            Self::Hostkeys(args) => host_keys::run(args, global).await,

            Self::Submit(args) => job_file::submit(*args, global).await,
            Self::Validate(file) => job_file::validate(&file, global),
            Self::Schema => Ok(job_file::schema()),
            Self::Jobs { job: None } => list::all_jobs(global).await,
            Self::Jobs { job: Some(job) } => list::one_job(&job, global).await,
            Self::Watch { job } => watch::run(job, global).await,
            Self::Explain { job, target } => explain::run(&job, target.as_deref(), global).await,
            Self::Pause { job } => steer::pause(&job, global).await,
            Self::Resume(args) => steer::restart(Action::Resume, *args, global).await,
            Self::Retry(args) => steer::restart(Action::Retry, *args, global).await,
            Self::Cancel { job } => steer::cancel(&job, global).await,

            Self::Inventory(args) => inventory::run(&args, global),
            Self::Clusters => clusters::run(global).await,
            Self::Agents => agents::run(global).await,
            Self::Hosts { action } => hosts::run(action, global).await,
            Self::Csrs => csrs::run(global).await,
            Self::Refused => refused::run(global).await,
            Self::Doctor(args) => doctor::run(args, global).await,

            Self::Up(args) => serve::up::run(&args, global).await,
            Self::Coordinator(args) => serve::coordinator::run(&args, global).await,
            Self::Agent(args) => serve::agent::run(&args, global).await,

            Self::Init(args) => init::run(&args, global),
            Self::Enroll(args) => enroll::run(&args, global),
            Self::Revoke(args) => revoke::run(&args, global).await,

            Self::Completions { shell } => Ok(help::completions(&Cli::command(), shell)),
            Self::Manual { directory } => help::manual(&Cli::command(), &directory),
            Self::KeepBroker { program } => keep_broker(&program),
            Self::FillTemplate => Ok(Status::success_if(muster_agent::fill_template().is_ok())),
        }
    }

    /// Refuses the values of global flags that only one command understands.
    fn check_global_flags(&self, global: &GlobalFlags) -> Result<()> {
        if global.cluster.names_several() && !matches!(self, Self::Job(JobCommand::Apply(_))) {
            return Err(Error::bad_input(
                "only `muster apply` takes several clusters; name one",
            ));
        }
        if global.output == Format::Kurl && !matches!(self, Self::Job(JobCommand::Nodes(_))) {
            return Err(Error::bad_input("-o kurl is only for `muster nodes`"));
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
