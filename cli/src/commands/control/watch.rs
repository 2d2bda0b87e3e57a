//! `muster watch`: replays a job's events, and then follows them.

use muster_client::Client;
use muster_messages::api::JobInfo;
use muster_messages::value::JobId;

use super::list::jobs_to_choose_from;
use crate::commands::jobs::handler_for;
use crate::error::{Error, Result, Status};
use crate::flags::GlobalFlags;
use crate::run::Follower;
use crate::{display, service};

pub(crate) async fn run(job: Option<JobId>, global: &GlobalFlags) -> Result<Status> {
    service::with_client(global, async |client| {
        let info = match &job {
            Some(job) => client.job_info(job).await?,
            None => latest_job(client).await?,
        };
        if global.is_embedded()? && info.ended.is_none() {
            display::note(
                "an embedded job moves only while its own command runs; if that has stopped, \
                 `muster resume` goes on",
            );
        }

        Follower::new(client, handler_for(&info.kind), global.output)
            .follow_for(&info.job, global.timeout)
            .await
    })
    .await
}

async fn latest_job(client: &Client) -> Result<JobInfo> {
    let jobs = jobs_to_choose_from(client).await?;
    jobs.into_iter()
        .next()
        .ok_or_else(|| Error::bad_input("there are no jobs to watch"))
}
