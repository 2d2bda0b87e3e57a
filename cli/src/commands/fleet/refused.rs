//! `muster refused`: lists the latest messages that agents would not run.

use crate::display::{self, OrWarn};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::service;

pub(crate) async fn run(global: &GlobalFlags) -> Result<Status> {
    let refusals =
        service::with_client(global, async |client| Ok(client.refused().await?.or_warn())).await?;

    let header = ["AGE", "AGENT", "SUBJECT", "BYTES", "REASON"];
    display::list(global.output, &refusals, header, |refusal| {
        [
            display::age(refusal.at),
            refusal.agent.clone(),
            refusal.subject.clone(),
            refusal.size.to_string(),
            refusal.reason.clone(),
        ]
    });
    Ok(Status::Success)
}
