//! The flags of the commands that submit a job. They override what a job file says.

use std::num::NonZeroU16;

use muster_messages::check::Waiver;
use muster_messages::job::{Job, Rollout};
use muster_messages::value::{ClusterName, IdempotencyKey};

use super::global::GlobalFlags;
use super::rollout::RolloutFlags;
use super::ssh::SshFlags;

/// The flags of every command that submits a job.
#[derive(clap::Args, Default)]
pub(crate) struct SubmitFlags {
    /// Unique name for this request. Repeating it returns the same job instead of creating another
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<IdempotencyKey>,
    /// Print the job's ID and return at once. Needs a service
    #[arg(long)]
    pub(crate) detach: bool,
}

/// The flags of the commands that change hosts.
#[derive(clap::Args, Default)]
pub(crate) struct RunFlags {
    /// Run the checks and show the plan, without changing anything
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Continue even if the check with this code fails, such as host.swap (repeatable)
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    waive: Vec<Waiver>,
    /// Number of hosts to work on at the same time [default: 50]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    #[command(flatten)]
    pub(crate) submit: SubmitFlags,
    #[command(flatten)]
    rollout: RolloutFlags,
    #[command(flatten)]
    pub(crate) ssh: SshFlags,
}

/// The flags of the commands that change agents.
#[derive(clap::Args)]
pub(crate) struct AgentRunFlags {
    /// Run the checks and show the plan, without restarting any agent
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Number of agents to work on at the same time [default: 50]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    /// Print the job's ID and return at once
    #[arg(long)]
    pub(crate) detach: bool,
    #[command(flatten)]
    rollout: RolloutFlags,
}

impl From<AgentRunFlags> for RunFlags {
    fn from(flags: AgentRunFlags) -> Self {
        Self {
            dry_run: flags.dry_run,
            concurrency: flags.concurrency,
            submit: SubmitFlags {
                idempotency_key: None,
                detach: flags.detach,
            },
            rollout: flags.rollout,
            ..Self::default()
        }
    }
}

impl From<SubmitFlags> for RunFlags {
    fn from(submit: SubmitFlags) -> Self {
        Self {
            submit,
            ..Self::default()
        }
    }
}

impl RunFlags {
    /// Writes these flags and the global ones into a job of any kind.
    pub(crate) fn write_into(&self, job: &mut Job, global: &GlobalFlags) {
        // An `Apply` job can list its clusters, and then needs no default.
        let lists_clusters = job.spec().clusters() != [ClusterName::default()].into();

        let common = job.common_mut();
        if !global.cluster.names_several() {
            override_with(&mut common.managed, global.cluster.managed());
        }
        if lists_clusters {
            override_with(&mut common.cluster, global.cluster.flag());
        } else {
            common.cluster = global.cluster.name_for_job(common.cluster.take());
        }
        override_with(&mut common.timeout, global.timeout);
        override_with(&mut common.concurrency, self.concurrency);
        let idempotency_key = self.submit.idempotency_key.clone();
        override_with(&mut common.idempotency_key, idempotency_key);
        common.rollout = Rollout::from(&self.rollout).or(&common.rollout);
        common.dry_run |= self.dry_run;
        common.waive.extend_from_slice(&self.waive);

        if let Some(ssh) = job.spec_mut().ssh_mut() {
            override_with(&mut ssh.defaults.user, self.ssh.user.clone());
        }
    }
}

/// Replaces a job's field if the flag is given.
fn override_with<T>(field: &mut Option<T>, flag: Option<T>) {
    if flag.is_some() {
        *field = flag;
    }
}
