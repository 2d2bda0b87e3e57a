//! A job with its tasks, kept up to date by asking only for what has changed.

use std::sync::Arc;

use muster_client::{Client, Error};
use muster_messages::api::{JobDetail, JobInfo, TaskStatus};
use muster_messages::value::JobId;

pub(crate) struct LiveJob {
    pub(crate) info: JobInfo,
    /// The tasks that the user may see, in the job's order.
    pub(crate) tasks: Vec<Arc<TaskStatus>>,
    /// The revision from which to ask for changes.
    revision: u64,
}

impl LiveJob {
    fn with_changes(mut tasks: Vec<Arc<TaskStatus>>, changes: JobDetail) -> Self {
        for task in changes.tasks {
            match tasks.binary_search_by_key(&task.index, |known| known.index) {
                Ok(position) => tasks[position] = Arc::new(task),
                Err(position) => tasks.insert(position, Arc::new(task)),
            }
        }
        Self {
            info: changes.summary,
            tasks,
            revision: changes.revision.unwrap_or_default(),
        }
    }
}

/// Returns the job as it is now. That is `last` itself if nothing has changed.
pub(super) async fn read(
    client: Client,
    id: JobId,
    last: Option<Arc<LiveJob>>,
) -> Result<Arc<LiveJob>, Error> {
    if let Some(last) = last {
        let changes = client.job_changes(&id, last.revision).await?.value;
        if changes.tasks.is_empty() && changes.summary == last.info {
            return Ok(last);
        }

        // Otherwise the store has been restored, or a new job has taken the ID.
        let is_same_history =
            changes.revision >= Some(last.revision) && changes.summary.created == last.info.created;
        if is_same_history {
            return Ok(Arc::new(LiveJob::with_changes(last.tasks.clone(), changes)));
        }
    }

    let whole = client.job_changes(&id, 0).await?.value;
    Ok(Arc::new(LiveJob::with_changes(Vec::new(), whole)))
}
