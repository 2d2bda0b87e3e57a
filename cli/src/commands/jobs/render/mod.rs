//! `muster render`: builds machines' user-data.
//!
//! It is built in this process if the inputs are enough, and otherwise by the cluster agent.

mod flags;
mod inputs;
mod machines;
mod output;

use muster_agent::UserDataBuilder;
use muster_bus::SealingKey;
use muster_client::Client;
use muster_messages::job::{Job, Monitor, MonitorTarget, Render, RenderTarget};
use muster_messages::sealed::RenderInputs;
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{Ip, Labels, Period};
use serde_bytes::ByteBuf;
use serde_json::json;

use self::flags::RenderFlags;
use self::inputs::InputFlags;
use self::machines::MachineFlags;
use self::output::OutputFlags;
use crate::display::{self, Format, JobView, OrWarn};
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::run::cluster_query::{EmbeddedClusterAgent, choose_cluster, with_cluster_agent_or};
use crate::run::{
    DefaultHandler, Follower, JobHandler, JobOptions, exit_status, print_followed_job, run_job,
};
use crate::service;

/// The job's default timeout. It is short, since only this command can decrypt the result.
const TIMEOUT: Period = Period::minutes(15);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// After rendering, wait until the Nodes are Ready, and add labels that a kubelet may not set itself. Needs --out or --secret
    #[arg(long)]
    monitor: bool,
    #[command(flatten)]
    render: RenderFlags,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    machines: MachineFlags,
}

/// Builds the user-data. With `--monitor`, it then runs a `Monitor` job with `monitor_handler`.
pub(super) async fn run(
    args: Args,
    global: &GlobalFlags,
    monitor_handler: &dyn JobHandler,
) -> Result<Status> {
    let then_monitor = args.monitor;
    let mut rendering = Rendering::new(args, global).await?;

    let status = if rendering.build_locally(global.output).await? {
        Status::Success
    } else {
        service::announce_mode(global)?;
        let embedded = EmbeddedClusterAgent::new(rendering.job.common.cluster.clone());
        with_cluster_agent_or(embedded, global, async |client, scope| {
            rendering.build_on_agent(client, scope, global).await
        })
        .await?
    };

    if !then_monitor || status != Status::Success {
        return Ok(status);
    }
    let monitor = monitor_job(rendering.job, rendering.later_labels);
    run_job(monitor, monitor_handler, &JobOptions::default(), global).await
}

/// A checked `Render` job, with its local inputs and the place for its results.
struct Rendering {
    job: Render,
    /// With `--monitor`, each machine's labels that its kubelet may not set itself.
    later_labels: Vec<Labels>,
    inputs: RenderInputs,
    output: OutputFlags,
    /// The key to which an agent encrypts the user-data. It exists only in this process.
    key: SealingKey,
}

impl Rendering {
    async fn new(args: Args, global: &GlobalFlags) -> Result<Self> {
        let output = args.output;
        if output.is_stdout() && (args.monitor || global.output != Format::Table) {
            return Err(Error::bad_input(
                "--monitor and -o need standard output, where the user-data would go; pass \
                 --out DIR",
            ));
        }

        let mut job = args.render.into_job(args.machines.choose(global).await?)?;
        let later_labels = if args.monitor {
            job.take_labels_through_api()
        } else {
            Vec::new()
        };
        let inputs = args.inputs.read(job.settings.profile)?;
        output.write_into(&mut job);
        output.prepare(&job)?;

        let key = SealingKey::ephemeral();
        job.settings.recipient = if output.secret {
            None
        } else {
            Some(key.public())
        };
        job.common.cluster = global.cluster.name_for_job(job.common.cluster);
        job.common.managed = global.cluster.managed().or(job.common.managed);

        let problems = Job::Render(Box::new(job.clone())).problems();
        if !problems.is_empty() {
            return Err(problems.into());
        }
        Ok(Self {
            job,
            later_labels,
            inputs,
            output,
            key,
        })
    }

    /// Builds and writes the user-data if that needs no cluster, and returns whether it did.
    ///
    /// Either way, it finds a template's mistakes before any job is stored.
    async fn build_locally(&self, format: Format) -> Result<bool> {
        let builder = UserDataBuilder::new(&self.job.settings, self.inputs.clone())?;
        let Some((profile, warnings)) = builder.offline_profile()? else {
            return Ok(false);
        };
        if self.output.secret {
            return Ok(false);
        }
        for warning in warnings {
            display::note(&format!("warning: {}; {}", warning.message, warning.fix));
        }

        // A sandbox for each machine would be slow. One trial is enough: the user can interrupt.
        if let Some(first) = self.job.machines.first() {
            builder.build_sandboxed(first, &profile).await?;
        }

        let mut written = Vec::new();
        for machine in &self.job.machines {
            let user_data = builder.build(&self.job.with_site_label(machine), &profile)?;
            let file = self.output.write(&self.job, machine, user_data)?;
            if format != Format::Table {
                let file = file.map(|file| file.display().to_string());
                written.push(json!({"name": machine.name, "file": file}));
            }
        }

        if format != Format::Table {
            display::json_list(format, &written);
        }
        Ok(true)
    }

    /// Has the cluster agent of `scope` build the user-data, and writes what it sends back.
    async fn build_on_agent(
        &mut self,
        client: &Client,
        scope: &QueueScope,
        global: &GlobalFlags,
    ) -> Result<Status> {
        let common = &mut self.job.common;
        common.timeout = global.timeout.or(common.timeout).or(Some(TIMEOUT));

        let job = self.address_to_agent(client, scope).await?;
        let id = client.submit(&job, scope).await?.job;
        let follower = Follower::new(client, &DefaultHandler, global.output);
        let Some(view) = follower.stream_events(&id).await? else {
            return Ok(Status::Interrupted);
        };

        let results = client.user_data(&id).await?;
        for result in &results.value {
            if let Some(machine) = self.job.machines.get(result.index) {
                let user_data: ByteBuf = self.key.open(&result.sealed)?;
                self.output
                    .write(&self.job, machine, user_data.into_vec())?;
            }
        }

        // What could be read is written first, since nobody can decrypt it later.
        results.complete()?;

        if self.output.is_stdout() {
            note_findings(&view);
        } else {
            print_followed_job(global.output, &view);
        }
        Ok(exit_status(&view.detail.summary))
    }

    /// Chooses the job's cluster, and returns the job with its secrets encrypted to that cluster's agent.
    async fn address_to_agent(&mut self, client: &Client, scope: &QueueScope) -> Result<Job> {
        let agents = client.agents_of(scope).await?.or_warn();
        let common = &mut self.job.common;
        if scope.is_shared() {
            common.cluster = choose_cluster(common.cluster.take(), &agents)?;
        }

        if self.inputs != RenderInputs::default() {
            let role = Role::Cluster(common.cluster.clone().unwrap_or_default());
            let sealed = muster_bus::seal(agents.sealing_key(&role)?, &self.inputs)?;
            self.job.settings.sealed_inputs = Some(sealed);
        }

        let mut job = Job::Render(Box::new(self.job.clone()));
        agents.seal_settings(&mut job, &[])?;
        Ok(job)
    }
}

/// Prints the tasks' findings on standard error, since standard output has the user-data.
fn note_findings(job: &JobView) {
    for task in &job.detail.tasks {
        for line in display::findings(task, &job.detail.summary) {
            display::note(&display::printable(&line));
        }
    }
}

/// Returns the job that follows these machines until they are Ready, and sets their labels.
fn monitor_job(render: Render, labels: Vec<Labels>) -> Job {
    let mut monitor = Monitor::default();
    monitor.common.cluster = render.common.cluster;
    monitor.common.managed = render.common.managed;

    for (machine, labels) in render.machines.into_iter().zip(labels) {
        let address = static_address(&machine);
        let mut target = MonitorTarget::named(machine.name, address);
        target.site = machine.site;
        target.labels = labels;
        monitor.machines.push(target);
    }
    Job::Monitor(monitor)
}

fn static_address(machine: &RenderTarget) -> Option<Ip> {
    let cidr = machine.network.addresses.first()?;
    cidr.split('/').next()?.parse().ok()
}
