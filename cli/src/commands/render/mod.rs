//! `muster render`: user-data, made here if the inputs are enough, and else by the cluster's agent.

mod flags;
mod inputs;
mod output;

use muster_agent::Press;
use muster_bus::SealingKey;
use muster_messages::api::{AgentStatus, ApiError, SealedUserData};
use muster_messages::job::{Job, Monitor, Newcomer, Render};
use muster_messages::task::{Lane, Role};
use muster_messages::ticket::RenderInputs;
use muster_messages::value::{Ip, Period};
use serde_bytes::ByteBuf;
use serde_json::json;

use self::flags::RenderFlags;
use self::inputs::InputFlags;
use self::output::OutputFlags;
use super::submit::{self, JobFlags};
use super::{follow, inquiry};
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, SourceFlags, sealing_key};

/// Nobody could read the result of a job that outlived this command.
const TIMEOUT: Period = Period::minutes(15);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Then follow the machines until they are Ready; needs --out or --secret
    #[arg(long)]
    monitor: bool,
    #[command(flatten)]
    render: RenderFlags,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub(super) async fn run(
    Args {
        monitor,
        render,
        inputs,
        output,
    }: Args,
    common: &Common,
) -> Result<Status> {
    if output.is_stdout() && (monitor || common.output != Format::Table) {
        return Err(Error::bad_input(
            "standard output is taken by the user-data; with --monitor or -o, give --out FOLDER",
        ));
    }
    let (mut render, key) = (render.read()?, SealingKey::ephemeral());
    let inputs = inputs.read(render.settings.profile)?;
    output.prepare(&mut render)?;
    render.settings.recipient = (!output.secret).then(|| key.public());
    render.common.cluster = common.cluster().or(render.common.cluster);
    render.common.managed = common.place.managed().or(render.common.managed);
    let problems = Job::Render(Box::new(render.clone())).problems();
    if !problems.is_empty() {
        return Err(ApiError::from(problems).into());
    }
    let status = if offline(&render, inputs.clone(), &output, common.output).await? {
        Status::Success
    } else {
        let cluster = render.common.cluster.clone();
        let through = async |client: &Client, lane: &Lane| {
            through_agent(&mut render, &inputs, &key, (client, lane), &output, common).await
        };
        inquiry::with_agent_of(cluster, common, through).await?
    };
    if !monitor || status != Status::Success {
        return Ok(status);
    }
    submit::carry_out(
        monitor_of(render),
        &JobFlags::default().into(),
        &SourceFlags::default(),
        common,
    )
    .await
}

/// Returns whether no cluster was needed. It also finds a template's mistakes before any job is stored.
async fn offline(
    render: &Render,
    inputs: RenderInputs,
    output: &OutputFlags,
    format: Format,
) -> Result<bool> {
    let press = Press::new(&render.settings, inputs)?;
    let Some((profile, doubts)) = press.offline_profile()?.filter(|_| !output.secret) else {
        return Ok(false);
    };
    doubts
        .iter()
        .for_each(|doubt| display::note(&format!("warning: {}; {}", doubt.message, doubt.fix)));
    // One trial is enough here, where the user can interrupt, and a process for each machine would be slow.
    if let Some(first) = render.machines.first() {
        press.print_confined(first, &profile).await?;
    }
    let mut written = Vec::new();
    for machine in &render.machines {
        let file = output.write(render, machine, press.print(machine, &profile)?)?;
        written.extend((format != Format::Table).then(
            || json!({"name": machine.name, "file": file.map(|file| file.display().to_string())}),
        ));
    }
    match format {
        Format::Table => {}
        Format::Jsonl => written
            .iter()
            .for_each(|one| display::document(format, one)),
        _ => display::document(format, &written),
    }
    Ok(true)
}

async fn through_agent(
    render: &mut Render,
    inputs: &RenderInputs,
    key: &SealingKey,
    (client, lane): (&Client, &Lane),
    output: &OutputFlags,
    common: &Common,
) -> Result<Status> {
    let mut agents: Vec<AgentStatus> = client.list("agents").await?;
    agents.retain(|agent| agent.embedded != lane.is_shared());
    if lane.is_shared() {
        render.common.cluster = inquiry::choose_cluster(render.common.cluster.take(), &agents)?;
    }
    if *inputs != RenderInputs::default() {
        let role = Role::Cluster(render.common.cluster.clone().unwrap_or_default());
        render.settings.sealed_inputs = Some(muster_bus::seal(
            sealing_key(&role, agents.iter())?,
            inputs,
        )?);
    }
    render.common.timeout = common.timeout.or(render.common.timeout).or(Some(TIMEOUT));
    let job = client
        .submit(&Job::Render(Box::new(render.clone())), lane)
        .await?
        .job;
    let Some(status) = follow::to_its_end(client, &job, common.output).await? else {
        return Ok(Status::Interrupted);
    };
    for SealedUserData { index, sealed } in client.user_data(&job).await? {
        if let Some(machine) = render.machines.get(index) {
            output.write(render, machine, key.open::<ByteBuf>(&sealed)?.into_vec())?;
        }
    }
    if output.is_stdout() {
        status
            .tasks
            .iter()
            .flat_map(display::findings)
            .for_each(|line| display::note(&display::printable(&line)));
        return Ok(follow::verdict(&status));
    }
    Ok(follow::conclude(common.output, &status))
}

fn monitor_of(render: Render) -> Job {
    let mut monitor = Monitor::default();
    (monitor.common.cluster, monitor.common.managed) =
        (render.common.cluster, render.common.managed);
    for machine in render.machines {
        let address = machine
            .network
            .addresses
            .first()
            .and_then(|cidr| cidr.split('/').next()?.parse::<Ip>().ok());
        monitor
            .machines
            .push(Newcomer::named(machine.name, address));
    }
    Job::Monitor(monitor)
}
