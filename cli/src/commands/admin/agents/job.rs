//! What `agents upgrade` and `agents renew` share: their flags, their question, and running their job.

use muster_messages::api::AgentInfo;
use muster_messages::job::{AgentChange, AgentJob, Job};
use muster_messages::task::Role;
use muster_messages::value::{ClusterName, Delay, Period};

use super::select::{AgentSelection, NAMED, Selected};
use crate::error::{Error, Result, Status};
use crate::flags::{AgentRunFlags, GlobalFlags, RunFlags};
use crate::run::{DefaultHandler, run_job};
use crate::{display, prompt, service};

/// The flags of a job that restarts agents.
#[derive(clap::Args)]
pub(super) struct AgentJobFlags {
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// How long a restarted agent has to reach the coordinator before it is reverted [default: 5m]
    #[arg(long, value_name = "TIME")]
    confirm_timeout: Option<Period>,
    /// How long it must then keep running, or 0 [default: 15s]
    #[arg(long, value_name = "TIME")]
    soak: Option<Delay>,
    #[command(flatten)]
    pub(super) run: AgentRunFlags,
    #[command(flatten)]
    pub(super) selection: AgentSelection,
}

/// Lists the agents of the service.
pub(super) async fn list_agents(global: &GlobalFlags) -> Result<Vec<AgentInfo>> {
    if global.is_embedded()? {
        return Err(Error::bad_input(
            "this command changes the agents of a service, and none is selected; pass --creds with \
             an admin's credentials, such as users/operator.creds in the deployment directory",
        ));
    }

    service::with_client(global, async |client| {
        let mut agents = client.agent_details().await?.complete()?;
        agents.retain(|agent| !agent.status.embedded);
        Ok(agents)
    })
    .await
}

impl AgentJobFlags {
    /// Says which agents are left out, and asks whether to `verb` the others.
    ///
    /// Returns false if there are none, or if the user declines.
    pub(super) fn confirm(&self, verb: &str, selected: &Selected) -> Result<bool> {
        for ((cause, fix), titles) in &selected.left_out {
            let titles = display::first_few(titles, NAMED);
            display::advice(&format!(
                "warning: left out the agent of {titles}, because {cause}; {fix}"
            ));
        }
        if selected.agents.is_empty() {
            display::note("nothing was changed");
            return Ok(false);
        }
        if self.yes || self.run.dry_run {
            return Ok(true);
        }

        if !prompt::is_possible() {
            return Err(Error::bad_input(
                "there is no terminal to ask for confirmation; pass --yes to go ahead, or \
                 --dry-run to see the plan",
            ));
        }
        let count = display::count(selected.agents.len(), "agent");
        let titles = display::first_few(selected.targets(), NAMED);
        display::note("Each agent restarts, which ends its ssh and proxy sessions.");
        let is_confirmed = prompt::confirm(&format!("{verb} {count} ({titles})?"));
        if !is_confirmed {
            display::note("nothing was changed");
        }
        Ok(is_confirmed)
    }

    /// Runs the job. It has not succeeded if an agent was left out.
    pub(super) async fn run<S: AgentChange>(
        self,
        settings: S,
        into_job: fn(AgentJob<S>) -> Job,
        selected: &Selected,
        all: &[AgentInfo],
        global: &GlobalFlags,
    ) -> Result<Status> {
        let mut job = AgentJob::new(settings, selected.targets());
        job.confirm_timeout = self.confirm_timeout;
        job.soak = self.soak;
        job.common.cluster = global.cluster.name().or_else(|| first_cluster(all));

        let options = RunFlags::from(self.run).into();
        let status = run_job(into_job(job), &DefaultHandler, &options, global).await?;

        let left_out = selected.left_out.values().map(Vec::len).sum();
        if status != Status::Success || left_out == 0 {
            return Ok(status);
        }
        let count = display::count(left_out, "agent");
        display::note(&format!("left out {count}; the warnings above say why"));
        Ok(Status::Failure)
    }
}

/// Returns a cluster to publish the job's events under. The job itself needs none.
fn first_cluster(agents: &[AgentInfo]) -> Option<ClusterName> {
    agents.iter().find_map(|agent| match &agent.status.role {
        Role::Cluster(name) => Some(name.clone()),
        _ => None,
    })
}
