//! Finds out what `--install` would do to a host, and whether it would work, before it does it.
//!
//! Only a dry run reads the repositories. A real run learns the same from the preparation script,
//! which gets its packages before it configures anything, so the host downloads its lists once.

mod changes;
mod checks;
mod diagnosis;
mod forecast;

use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::cluster_op::{JoinEndpoint, Survey};
use muster_messages::failure::{Code, Failure};
use muster_render::Preparation;

use self::checks::Installation;
pub(super) use self::diagnosis::{OUTPUT_LINES, diagnose};
use self::forecast::Forecast;
use super::Join;
use super::plan::Plan;
use crate::host::{Facts, Script};
use crate::methods;
use crate::runtime::Abort;

/// How long the host may take, which includes reading every repository's lists.
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

impl Join<'_> {
    /// Returns the checks of the host's package manager and repositories, and of what the
    /// installation would replace.
    pub(super) async fn check_packages(
        &mut self,
        survey: &Survey,
        facts: &Facts,
    ) -> Result<Vec<Check>, Abort> {
        // One of the cluster's checks explains why there is no endpoint.
        let Some(endpoint) = &survey.entrance else {
            return Ok(Vec::new());
        };
        let preparation = match self.preparation(endpoint, facts) {
            Ok(preparation) => preparation,
            Err(failure) => return Ok(vec![failure.into()]),
        };

        let forecast = self.forecast(&preparation, self.claim.is_dry_run()).await?;
        let installation = Installation {
            preparation: &preparation,
            forecast: &forecast,
            facts,
            may_reboot: self.order.settings.preparation.reboot,
        };
        Ok(installation.checks())
    }

    /// Returns what the preparation would change, as steps of a dry run's plan.
    pub(super) async fn describe_preparation(
        &mut self,
        plan: &Plan,
    ) -> Result<Vec<String>, Failure> {
        let preparation = self.preparation(&plan.endpoint, &plan.facts)?;
        let forecast = self.forecast(&preparation, false).await?;
        Ok(changes::list(&preparation, &forecast))
    }

    /// Returns what to install and configure on this host.
    pub(super) fn preparation(
        &self,
        endpoint: &JoinEndpoint,
        facts: &Facts,
    ) -> Result<Preparation, Failure> {
        let endpoint = methods::through(endpoint);
        methods::preparation(
            endpoint,
            facts,
            &self.order.settings,
            &self.kubernetes,
            None,
        )
    }

    /// Returns the preparation's script, told about the job's waivers.
    pub(super) fn with_waivers(&self, script: &str) -> String {
        let kernel = Code::HOST_KERNEL.to_string();
        if self.claim.task.waive.iter().any(|code| **code == kernel) {
            return format!("MUSTER_SKIP_MODULES=yes\n{script}");
        }
        script.to_owned()
    }

    async fn forecast(
        &mut self,
        preparation: &Preparation,
        simulate: bool,
    ) -> Result<Forecast, Failure> {
        let script = Script::new("check the installation", include_str!("inspect.sh"))
            .with("functions", &self.with_waivers(&preparation.functions()))
            .with("simulate", if simulate { "yes" } else { "" })
            .with("lines", &OUTPUT_LINES.to_string())
            .within(TIME_LIMIT);
        Ok(Forecast::read(&self.host.run(&script).await?))
    }
}
