//! Downloads the records that a task has stored as its output.

use futures::TryStreamExt;
use muster_client::Client;
use muster_messages::api::TaskStatus;
use muster_messages::failure::Code;
use serde::de::DeserializeOwned;

use crate::display::{self, OrWarn};
use crate::error::Result;

/// Returns a task's records, or as many as are still stored.
///
/// `what` names them in the note that is printed if they have expired.
pub(crate) async fn download_records<T: DeserializeOwned + Send + 'static>(
    client: &Client,
    task: &TaskStatus,
    what: &str,
) -> Result<Vec<T>> {
    let mut records = Vec::new();
    let Some(output) = &task.output else {
        return Ok(records);
    };

    let mut batches = client.download(output);
    loop {
        match batches.try_next().await {
            Ok(Some(batch)) => records.extend(batch.or_warn()),
            Ok(None) => return Ok(records),
            Err(error) if error.code() == Code::TRANSFER_LOST => {
                display::note(&format!("{}: {what} are no longer stored", task.target));
                return Ok(records);
            }
            Err(error) => return Err(error.into()),
        }
    }
}
