//! `muster csrs`: lists the kubelets' pending CSRs, and why each is pending.

use crate::display::{self, OrWarn, or_dash};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::run::cluster_query::{resolve_cluster, with_cluster_agent};

pub(crate) async fn run(global: &GlobalFlags) -> Result<Status> {
    let managed = global.cluster.managed();
    let csrs = with_cluster_agent(global, async |client, scope| {
        let cluster = resolve_cluster(client, scope, global.cluster.name()).await?;
        let cluster = cluster.unwrap_or_default();
        Ok(client
            .csrs(&cluster, managed.as_ref(), scope)
            .await?
            .or_warn())
    })
    .await?;

    let header = ["CSR", "NODE", "PURPOSE", "REQUESTER", "AGE", "RULE", "WHY"];
    display::list(global.output, &csrs, header, |csr| {
        [
            csr.name.clone(),
            or_dash(csr.node.as_ref()),
            csr.purpose.to_string(),
            csr.requester.clone(),
            display::age(csr.created),
            or_dash(csr.rule.as_ref()),
            or_dash(csr.reason.as_ref()),
        ]
    });
    Ok(Status::Success)
}
