//! What a join would do, for a dry run.

use muster_messages::call::Intent;
use muster_messages::failure::Failure;
use muster_messages::ticket::Entrance;

use super::plan::Plan;
use super::{Join, keadm};

impl Join<'_> {
    pub(super) async fn describe(&self, plan: &Plan) -> Result<Vec<String>, Failure> {
        let (host, settings, name) = (&self.order.host, &self.order.settings, &plan.name);
        let approving = if settings.approve_csrs {
            ", approving its CSRs that pass the rules"
        } else {
            ""
        };
        let wait = format!(
            "wait up to {} for the Node {name} to be Ready{approving}",
            settings.ready_timeout()
        );
        if plan.intent == Intent::Keep {
            return Ok(vec![
                format!("change nothing: the host has joined with {}", plan.method),
                wait,
            ]);
        }
        let (install, command) = match &plan.entrance {
            Entrance::Keadm(entrance) => (
                Some(format!(
                    "upload keadm {} to /usr/local/bin, unless it is there",
                    entrance.version
                )),
                format!(
                    "run keadm {} --token=…",
                    keadm::arguments(&plan.facts, name, entrance, &host.settings, settings)
                        .join(" ")
                ),
            ),
            Entrance::Kubeadm(entrance) => (
                None,
                format!(
                    "mint a bootstrap token, and run kubeadm join for {name} at {}",
                    entrance.api_server
                ),
            ),
        };
        let preparing = settings.install.then(|| {
            format!(
                "install and configure containerd and what {} needs",
                plan.method.service()
            )
        });
        let archives = self.archives(&plan.facts).await?;
        let imports = archives.iter().map(|archive| {
            format!(
                "import {}, unless the host has {}",
                archive.name,
                archive.images.join(", ")
            )
        });
        let clearing = (plan.intent == Intent::Retry)
            .then(|| "clear what Muster's earlier attempt left".to_owned());
        Ok(preparing
            .into_iter()
            .chain(install)
            .chain(imports)
            .chain(clearing)
            .chain([command, wait])
            .collect())
    }
}
