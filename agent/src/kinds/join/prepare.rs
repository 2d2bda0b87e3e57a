//! Installs and configures what a bare host lacks, with the script that user-data has too.

use std::time::Duration;

use muster_messages::call::Intent;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{CgroupDriver, JoinSettings, Method};
use muster_messages::value::Release;
use muster_render::{KeadmDownload, Preparation, REBOOT_STATUS, Software};
use tokio::time::Instant;

use super::execute::try_again;
use super::plan::Plan;
use super::{Join, preflight};
use crate::host::{Detached, Launch, Marker, Script};
use crate::runtime::Abort;

/// For a host that has been told to reboot to go down.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(180);

/// `kubernetes` is the API server's version.
pub(super) fn preparation(
    plan: &Plan,
    settings: &JoinSettings,
    kubernetes: &str,
    keadm: Option<KeadmDownload>,
) -> Result<Preparation, Failure> {
    let software = match plan.method {
        Method::Keadm => Software::Edgecore(keadm),
        Method::Kubeadm => {
            let unknown = |error| {
                Failure::new(
                    Code::VERSION_SKEW,
                    format!("the API server's {error}"),
                    "install the kubelet by other means",
                )
            };
            Software::Kubelet(kubernetes.parse::<Release>().map_err(unknown)?.to_string())
        }
    };
    let has_containerd = match &settings.runtime_endpoint {
        Some(endpoint) => endpoint.is_containerd(),
        None => plan
            .facts
            .runtimes
            .first()
            .is_none_or(|runtime| ["containerd", "docker"].contains(&runtime.name.as_str())),
    };
    let wanted = &settings.preparation;
    let cluster = preflight::places(&plan.entrance)
        .into_iter()
        .take(1)
        .map(|place| place.host.to_string());
    Ok(Preparation {
        software,
        install: settings.install,
        has_containerd,
        uses_cgroupfs: settings.keadm.cgroup_driver == Some(CgroupDriver::Cgroupfs),
        proxy: wanted.proxy.as_ref().map(ToString::to_string),
        no_proxy: cluster
            .chain(wanted.no_proxy.iter().map(ToString::to_string))
            .collect(),
        registry_mirrors: wanted
            .registry_mirrors
            .iter()
            .map(|(registry, url)| (registry.to_string(), url.to_string()))
            .collect(),
        package_mirror: wanted.package_mirror.as_ref().map(ToString::to_string),
        containerd_mirror: wanted.containerd_mirror.as_ref().map(ToString::to_string),
        pause_image: wanted.pause_image.as_ref().map(ToString::to_string),
    })
}

impl Join<'_> {
    pub(super) async fn prepare(&mut self, plan: &Plan) -> Result<(), Abort> {
        let commands = preparation(plan, &self.order.settings, &self.kubernetes, None)?.script();
        let mut replaces = plan.facts.marker.clone();
        for may_reboot in [self.order.settings.preparation.reboot, false] {
            self.claim
                .step(
                    Step::Install,
                    "installing and configuring what the host lacks",
                )
                .await?;
            let has_rebooted = replaces != plan.facts.marker;
            let launch = Launch {
                marker: self.marker(plan, may_reboot),
                replaces: &replaces,
                commands: commands.clone(),
            };
            match self.host.run_detached(&launch).await? {
                Detached::Exited { status: 0, .. } => break,
                Detached::Exited {
                    status: REBOOT_STATUS,
                    ..
                } if may_reboot => self.reboot().await?,
                Detached::Exited { status, output } => {
                    return Err(failed(status, output, has_rebooted).into());
                }
                Detached::Preempted | Detached::NoResult => {
                    return Err(try_again(
                        "found the installation cut short, or another task at work",
                    ));
                }
            }
            replaces = launch.marker;
        }
        Ok(())
    }

    /// A marker that is not a join's would take away the right to clear an earlier attempt.
    fn marker(&self, plan: &Plan, is_first_run: bool) -> String {
        let attempt = format!("{}-install-{is_first_run}", self.claim.marker_id());
        match plan
            .facts
            .unfinished_attempt()
            .filter(|_| plan.intent == Intent::Retry)
        {
            Some(earlier) => Marker { attempt, ..earlier }.to_string(),
            None => format!("prepared attempt={attempt}"),
        }
    }

    async fn reboot(&mut self) -> Result<(), Abort> {
        self.claim
            .step(Step::Install, "rebooting, to turn the memory cgroup on")
            .await?;
        let script =
            |ending: &str| Script::new("reboot", include_str!("reboot.sh")).with("ending", ending);
        let (before, started) = (
            self.host.run(&script("")).await?.text("boot"),
            Instant::now(),
        );
        while self.host.run(&script(&before)).await?.text("boot") == before {
            if started.elapsed() > SHUTDOWN_LIMIT {
                return Err(Failure::new(
                    Code::INSTALL_FAILED,
                    "the host did not reboot",
                    "reboot it, and run the job again",
                )
                .into());
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        Ok(())
    }
}

fn failed(status: u32, output: Vec<String>, has_rebooted: bool) -> Failure {
    let is_error = |line: &&String| {
        ["E: ", "error", "Error", "curl: "]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let (cause, fix) = match output.iter().rfind(is_error) {
        _ if status == REBOOT_STATUS && has_rebooted => (
            "the memory cgroup is still off after a reboot".to_owned(),
            "check the kernel's command line",
        ),
        _ if status == REBOOT_STATUS => (
            "the memory cgroup is off until a reboot".to_owned(),
            "reboot the host, or add --reboot",
        ),
        cause => (
            cause
                .cloned()
                .unwrap_or_else(|| format!("exit status {status}")),
            "mend the cause, or name a --package-mirror or --proxy",
        ),
    };
    Failure::new(
        Code::INSTALL_FAILED,
        format!("the installation failed: {cause}"),
        fix,
    )
    .with_evidence(output)
}
