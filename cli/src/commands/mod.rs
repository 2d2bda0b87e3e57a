//! The commands.

mod apply;
mod clusters;
mod csrs;
mod doctor;
mod embedded;
mod enroll;
mod explain;
mod follow;
mod hostkeys;
mod hosts;
mod init;
mod inquiry;
mod inventory;
mod join;
mod leave;
mod list;
mod logs;
mod monitor;
mod nodes;
mod offline;
mod render;
mod serve;
mod steer;
mod submit;

use std::path::PathBuf;

use clap::Subcommand;
use muster_messages::event::Action;
use muster_messages::value::JobId;

use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Join hosts over SSH, and wait until their Nodes are Ready
    Join(Box<join::Args>),
    /// Follow machines that join by other means, until their Nodes are Ready
    Monitor(monitor::Args),
    /// Make machines' first-boot user-data
    #[command(disable_version_flag = true)]
    Render(Box<render::Args>),
    /// List nodes, with their capacity and use
    Nodes(nodes::Args),
    /// Create or update objects, in one cluster or several
    Apply(apply::Args),
    /// Collect the logs of hosts, or of all of a workload cluster, into a folder
    Logs(Box<logs::Args>),
    /// Drain nodes, reset their hosts, and remove them from the cluster
    Leave(Box<leave::Args>),
    /// Submit a job file, and follow the job
    Submit(Box<submit::Args>),
    /// Check a job file, offline
    Validate(offline::JobFile),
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
    /// Read hosts' SSH keys through their sites' agents, and pin them
    Hostkeys(hostkeys::Args),
    /// List the kubelets' pending CSRs, and why each is pending
    Csrs,
    /// List the latest messages that agents took from their queues and would not run
    Refused,
    /// Check the broker, the agents and the cluster
    Doctor(doctor::Args),
    /// Run a broker, a coordinator and an agent as one service
    Up(Box<serve::UpArgs>),
    /// Run a coordinator
    Coordinator(serve::CoordinatorArgs),
    /// Run an agent
    Agent(Box<serve::AgentArgs>),
    /// Make a deployment: NATS's configuration, keys and the first credentials
    Init(init::Args),
    /// Make the credentials of a cluster's, a site's or the node agents, or of a person; or for each site of an inventory, an installer
    Enroll(enroll::EnrollArgs),
    /// Cut such credentials off
    Revoke(enroll::RevokeArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(hide = true)]
    Manual { folder: PathBuf },
    #[command(hide = true)]
    KeepBroker { program: PathBuf },
    #[command(hide = true, name = muster_agent::FILL_TEMPLATE)]
    FillTemplate,
}

impl Command {
    pub(crate) fn is_service(&self) -> bool {
        matches!(self, Self::Up(_) | Self::Coordinator(_) | Self::Agent(_))
    }

    pub(crate) async fn run(self, common: &Common) -> Result<Status> {
        if !matches!(self, Self::Apply(_)) {
            common.place.refuse_several()?;
        }
        match self {
            Self::Nodes(args) => nodes::run(args, common).await,
            _ if common.output == Format::Kurl => {
                Err(Error::bad_input("-o kurl is only for `muster nodes`"))
            }
            Self::Join(args) => join::run(*args, common).await,
            Self::Monitor(args) => monitor::run(args, common).await,
            Self::Render(args) => render::run(*args, common).await,
            Self::Apply(args) => apply::run(args, common).await,
            Self::Logs(args) => logs::run(*args, common).await,
            Self::Clusters => clusters::run(common).await,
            Self::Csrs => csrs::run(common).await,
            Self::Leave(args) => leave::run(*args, common).await,
            Self::Submit(args) => submit::run(&args, common).await,
            Self::Validate(file) => offline::validate(&file, common),
            Self::Schema => Ok(offline::schema()),
            Self::Jobs { job: None } => list::jobs(common).await,
            Self::Jobs { job: Some(job) } => list::job(&job, common).await,
            Self::Watch { job } => follow::watch(job, common).await,
            Self::Cancel { job } => steer::cancel(&job, common).await,
            Self::Pause { job } => steer::pause(&job, common).await,
            Self::Resume(args) => steer::go_on(Action::Resume, &args, common).await,
            Self::Retry(args) => steer::go_on(Action::Retry, &args, common).await,
            Self::Inventory(args) => inventory::run(&args, common),
            Self::Hostkeys(args) => hostkeys::run(args, common).await,
            Self::Agents => list::agents(common).await,
            Self::Refused => list::refused(common).await,
            Self::Explain { job, target } => explain::run(&job, target.as_deref(), common).await,
            Self::Hosts { action } => hosts::run(action, common).await,
            Self::Doctor(args) => doctor::run(args, common).await,
            Self::Up(args) => serve::up(&args, common).await,
            Self::Coordinator(flags) => serve::coordinator(&flags, common).await,
            Self::Agent(args) => serve::agent(&args, common).await,
            Self::Init(args) => init::run(&args, common),
            Self::Enroll(args) => enroll::enroll(&args, common),
            Self::Revoke(args) => enroll::revoke(&args, common).await,
            Self::Completions { shell } => Ok(offline::completions(shell)),
            Self::Manual { folder } => offline::manual(&folder),
            Self::FillTemplate => {
                Ok(muster_agent::fill_template().map_or(Status::Failure, |()| Status::Success))
            }
            Self::KeepBroker { program } => match crate::broker::keeper::run(&program) {
                Ok(()) => Ok(Status::Success),
                Err(error) => Err(Error::unreachable(format!(
                    "could not run {}: {error}",
                    program.display()
                ))),
            },
        }
    }
}

/// Resolves on Ctrl-C or SIGTERM, counting from this call.
fn interruption() -> impl Future<Output = ()> {
    use tokio::signal::unix::{SignalKind, signal};
    let signals = (
        signal(SignalKind::interrupt()),
        signal(SignalKind::terminate()),
    );
    async {
        match signals {
            (Ok(mut interrupt), Ok(mut terminate)) => {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            }
            _ => std::future::pending().await,
        }
    }
}

/// Tells this process from others on any machine.
fn process_name() -> String {
    format!(
        "{}-{}",
        rustix::system::uname().nodename().to_string_lossy(),
        std::process::id()
    )
}
