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
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_render::{KubeletOrigin, Preparation, Software};

use self::checks::Installation;
pub(super) use self::diagnosis::{OUTPUT_LINES, diagnose};
use self::forecast::Forecast;
use super::Join;
use super::plan::Plan;
use crate::host::{Facts, Script};
use crate::methods::{self, FirstBinaries, SoftwareRequest};
use crate::runtime::Abort;

/// How long the host may take, which includes reading every repository's lists.
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

impl<'a> Join<'a> {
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
        let mut checks = installation.checks();

        if let Some(version) = self.version_to_upload(&preparation) {
            checks.push(Box::pin(self.binaries(facts, &version).check()).await);
        }
        Ok(checks)
    }

    /// Returns what the preparation would change, as steps of a dry run's plan.
    pub(super) async fn describe_preparation(
        &mut self,
        plan: &Plan,
    ) -> Result<Vec<String>, Failure> {
        let preparation = self.preparation(&plan.endpoint, &plan.facts)?;
        let forecast = self.forecast(&preparation, false).await?;

        let mut steps = Vec::new();
        if let Some(version) = self.version_to_upload(&preparation) {
            steps.extend(self.binaries(&plan.facts, &version).describe());
        }
        steps.extend(changes::list(&preparation, &forecast));
        Ok(steps)
    }

    /// Uploads the kubelet and kubeadm, if the job wants them as plain binaries.
    pub(super) async fn upload_binaries(&mut self, plan: &Plan) -> Result<(), Abort> {
        let preparation = self.preparation(&plan.endpoint, &plan.facts)?;
        let Some(version) = self.version_to_upload(&preparation) else {
            return Ok(());
        };

        let message = format!("installing kubeadm and kubelet {version}");
        self.claim.step(Step::Install, message).await?;
        let binaries = self.binaries(&plan.facts, &version);
        Box::pin(binaries.install(&mut self.host)).await
    }

    pub(super) fn kubelet_origin(&self) -> KubeletOrigin {
        if self.order.settings.installs_binaries() {
            KubeletOrigin::Uploaded
        } else {
            KubeletOrigin::Packages
        }
    }

    /// Returns the version of Kubernetes, if the job wants it as plain binaries.
    fn version_to_upload(&self, preparation: &Preparation) -> Option<String> {
        match (&preparation.software, self.kubelet_origin()) {
            (Software::Kubelet(version), KubeletOrigin::Uploaded) => Some(format!("v{version}")),
            _ => None,
        }
    }

    fn binaries<'b>(&self, facts: &'b Facts, version: &'b str) -> FirstBinaries<'b>
    where
        'a: 'b,
    {
        FirstBinaries(SoftwareRequest {
            artifacts: &self.site.artifacts,
            claim: self.claim,
            system: &facts.system,
            version,
        })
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
        let functions = preparation.functions_with(self.kubelet_origin());
        let script = Script::new("check the installation", include_str!("inspect.sh"))
            .with("functions", &self.with_waivers(&functions))
            .with("simulate", if simulate { "yes" } else { "" })
            .with("lines", &OUTPUT_LINES.to_string())
            .within(TIME_LIMIT);
        Ok(Forecast::read(&self.host.run(&script).await?))
    }
}
