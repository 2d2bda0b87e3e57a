//! Taking up the job of an earlier embedded command.

use std::collections::BTreeSet;

use muster_agent::{Agent, ClusterConfig, SiteConfig, StatsConfig};
use muster_messages::api::JobSummary;
use muster_messages::event::Action;
use muster_messages::job::Kind;
use muster_messages::task::Lane;
use serde::{Deserialize, Serialize};

use super::{configure, take_turn, tidying};
use crate::client::Client;
use crate::commands::steer;
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{Common, PlaceFlags, SourceFlags, SshFlags};
use crate::prompt;
use crate::state::StateDir;

/// How a job's command reached its hosts and its cluster.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Setup {
    place: PlaceFlags,
    ssh: SshFlags,
    sources: SourceFlags,
}

impl Setup {
    pub(super) fn new(place: &PlaceFlags, ssh: &SshFlags, sources: &SourceFlags) -> Self {
        Self {
            place: place.settled(),
            ssh: ssh.settled(),
            sources: sources.settled(),
        }
    }

    pub(super) fn save(&self, state: &StateDir, lane: &Lane) -> Result<()> {
        let path = state.lane(lane)?;
        std::fs::write(&path, serde_json::to_vec(self).unwrap_or_default())
            .map_err(with_file(&path))
    }

    fn with_flags(self, args: &steer::Args, common: &Common) -> Result<Self> {
        if let (Some(earlier), Some(user)) = (&self.ssh.user, &args.ssh.user)
            && earlier != user
        {
            let message = format!(
                "the user {earlier} is part of the job; cancel it, and run its command with --user {user}"
            );
            return Err(Error::bad_input(message));
        }
        let (ssh, sources) = (
            args.ssh.clone().or(self.ssh),
            args.sources.clone().or(self.sources),
        );
        Ok(Self::new(&common.place.or(self.place), &ssh, &sources))
    }
}

/// Resumes or retries the job of an earlier command, with that command's set-up for whatever no flag gives.
pub(in crate::commands) async fn take_up(
    client: &Client,
    (job, lane): (&JobSummary, &Lane),
    action: Action,
    args: &steer::Args,
    common: &Common,
) -> Result<Status> {
    let state = StateDir::open(common)?;
    let _turn = take_turn(&state, lane).await?;
    let saved: Setup =
        serde_json::from_slice(&std::fs::read(state.lane(lane)?).unwrap_or_default())
            .unwrap_or_default();
    let setup = saved.with_flags(args, common)?;
    let tasks = client.status(&job.job, None).await?.tasks;
    let sites = tasks
        .into_iter()
        .map(|task| task.site)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let site = SiteConfig {
        sites,
        access: setup.ssh.access(None)?,
        capacity: u16::MAX.into(),
    };
    prompt::unlock_keys(&site.access)?;
    let clusters = reconnect(job, &setup.place, common).await?;
    let config = configure(&state, lane.clone(), clusters, site, &setup.sources)?;
    // What has mended the canary must serve the rest too.
    setup.save(&state, lane)?;

    let mut agent = None;
    let start = async || {
        Agent::start(client.bus.clone(), config)
            .await
            .map(|started| agent = Some(started))
            .map_err(Error::from)
    };
    let result = steer::steer_and_follow(client, &job.job, action, start, common).await;
    futures::future::OptionFuture::from(agent.map(|agent| agent.stop(tidying(&result)))).await;
    result
}

async fn reconnect(
    job: &JobSummary,
    place: &PlaceFlags,
    common: &Common,
) -> Result<Vec<ClusterConfig>> {
    let Some(uid) = &job.cluster_uid else {
        return Ok(Vec::new());
    };
    if place.contexts.len() > 1 {
        return Err(Error::bad_input(
            "that job is for several contexts; run its command again",
        ));
    }
    let cluster = place.connect(None, common.patience()).await?;
    let within = job
        .managed
        .as_ref()
        .filter(|_| !matches!(job.kind, Kind::Apply | Kind::Logs));
    if muster_agent::reach(&cluster, within).await?.uid() != uid {
        return Err(Error::bad_input(format!(
            "the job is not for the cluster at {}; give --kubeconfig or --context",
            cluster.server()
        )));
    }
    Ok(vec![ClusterConfig::new(
        job.cluster.clone(),
        cluster,
        StatsConfig::default(),
    )?])
}
