//! Lists what a join would do, for a dry run.

use muster_messages::call::Intent;
use muster_messages::failure::Failure;

use super::Join;
use super::plan::Plan;
use crate::methods;

impl Join<'_> {
    /// Returns the steps that a real run would take.
    pub(super) async fn describe(&mut self, plan: &Plan) -> Result<Vec<String>, Failure> {
        if plan.intent == Intent::Keep {
            let keep = format!(
                "change nothing: the host has already joined with {}",
                plan.method
            );
            return Ok(vec![keep, self.describe_wait(plan)]);
        }

        let mut steps = Vec::new();
        if self.order.settings.install {
            steps.extend(self.describe_preparation(plan).await?);
        }
        steps.extend(self.program(&plan.endpoint, &plan.facts).describe());
        for archive in self.image_archives(&plan.facts).await? {
            let images = archive.images.join(", ");
            steps.push(format!(
                "import {}, unless the host already has {images}",
                archive.name
            ));
        }
        if plan.intent == Intent::Retry {
            steps.push("clean up after Muster's earlier attempt".to_owned());
        }
        steps.push(methods::through(&plan.endpoint).describe_join(&self.new_node(plan)));
        steps.push(self.describe_wait(plan));
        Ok(steps)
    }

    fn describe_wait(&self, plan: &Plan) -> String {
        let settings = &self.order.settings;
        let mut wait = format!(
            "wait up to {} for the Node {} to be Ready",
            settings.ready_timeout(),
            plan.name
        );
        if settings.approve_csrs {
            wait.push_str(", approving its CSRs that pass the rules");
        }
        wait
    }
}
