//! `muster watch`: replays a job's events, and then follows them.

use crate::commands::jobs::handler_for;
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::{Follower, JobName};
use crate::{display, service};

pub(crate) async fn run(job: &JobName, global: &GlobalFlags) -> Result<Status> {
    service::with_client(global, async |client| {
        let id = job.resolve(client, &global.cluster).await?;
        let info = client.job_info(&id).await?;
        if global.is_embedded()? && info.ended.is_none() {
            display::advice(&format!(
                "note: an embedded job makes progress only while its command is running; if that \
                 command has stopped, run `muster resume {id}`"
            ));
        }

        Follower::new(client, handler_for(&info.kind), global.output)
            .follow_for(&id, global.timeout)
            .await
    })
    .await
}
