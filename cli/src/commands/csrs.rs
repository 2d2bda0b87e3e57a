//! `muster csrs`: the kubelets' pending CSRs, and why each is pending.

use jiff::Timestamp;

use super::inquiry;
use crate::display::{self, elapsed};
use crate::error::{Result, Status};
use crate::flags::Common;

pub(super) async fn run(common: &Common) -> Result<Status> {
    let csrs = inquiry::with_cluster_agent(common, async |client, lane| {
        client
            .csrs(
                &inquiry::cluster(client, lane, common).await?,
                common.place.managed(),
                lane,
            )
            .await
    })
    .await?;
    display::list(
        common.output,
        &csrs,
        ["CSR", "NODE", "PURPOSE", "REQUESTER", "AGE", "RULE", "WHY"],
        |csr| {
            let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
            let age = elapsed(csr.created, Timestamp::now());
            [
                csr.name.clone(),
                or_dash(&csr.node),
                csr.purpose.to_string(),
                csr.requester.clone(),
                age,
                or_dash(&csr.rule),
                or_dash(&csr.reason),
            ]
        },
    );
    Ok(Status::Success)
}
