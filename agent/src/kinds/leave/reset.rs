//! Resets the host, in the form that is safe for its version, and checks the result.

use std::fmt;

use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method};

use super::Leave;
use crate::host::{Detached, Facts, Launch, Script};
use crate::kinds::join::{keadm, kubeadm};
use crate::runtime::Abort;
use crate::version::minor_and_patch;

/// Starts the marker that a reset leaves on its host.
pub(super) const MARKER: &str = "left";

pub(super) struct Reset {
    methods: Vec<Method>,
    /// Empty when keadm is not to run.
    keadm_arguments: Vec<String>,
    facts: Facts,
}

impl fmt::Display for Reset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |method: &Method| match method {
            Method::Kubeadm => format!("run {}", kubeadm::RESET_COMMAND),
            Method::Keadm if self.keadm_arguments.is_empty() => {
                "stop edgecore and remove its files".to_owned()
            }
            Method::Keadm => format!("run keadm {}", self.keadm_arguments.join(" ")),
        };
        f.write_str(
            &self
                .methods
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join(", and "),
        )
    }
}

impl Leave<'_> {
    pub(super) async fn plan_reset(
        &mut self,
        methods: Vec<Method>,
        facts: Facts,
    ) -> Result<Option<Reset>, Abort> {
        let Some(host) = self.host.as_mut().filter(|_| !methods.is_empty()) else {
            return Ok(None);
        };
        let mut keadm_arguments = Vec::new();
        if methods.contains(&Method::Keadm) {
            let version = host
                .run(&Script::new(
                    "ask keadm for its version",
                    include_str!("keadm_version.sh"),
                ))
                .await?;
            keadm_arguments = safe_form(&version.text("version"), &facts);
        }
        Ok(Some(Reset {
            methods,
            keadm_arguments,
            facts,
        }))
    }

    pub(super) async fn reset(&mut self, reset: &Reset) -> Result<(), Abort> {
        let Some(host) = &mut self.host else {
            return Ok(());
        };
        self.claim
            .step(Step::Reset, format!("on the host: {reset}"))
            .await?;
        let script = |method: &Method| match method {
            Method::Keadm => keadm::clear(&reset.keadm_arguments),
            Method::Kubeadm => kubeadm::reset(&reset.facts, &JoinSettings::default()),
        };
        let launch = Launch {
            marker: format!("{MARKER} attempt={}", self.claim.marker_id()),
            replaces: &reset.facts.marker,
            commands: reset
                .methods
                .iter()
                .map(|method| format!("(\n{}\n)\n", script(method).text()))
                .collect(),
        };
        let Detached::Exited { output, .. } = host.run_detached(&launch).await? else {
            return Err(Abort::Retry(
                "found the reset cut short, or another task at work on the host".to_owned(),
            ));
        };
        // Both programs exit with 0 after most failures, so only the host itself can tell.
        let after = host.settled_facts(self.claim, &[], "", None).await?;
        let mut left: Vec<&str> = after
            .traces
            .iter()
            .filter(|(method, _)| reset.methods.contains(method))
            .map(|(_, trace)| trace.as_str())
            .collect();
        left.extend(
            (reset.methods.contains(&Method::Kubeadm)
                && after.system.runs("a listener on port 10250"))
            .then_some("a running kubelet"),
        );
        if left.is_empty() {
            return Ok(());
        }
        let message = format!("after its reset, the host still has {}", left.join(", "));
        Err(Failure::new(
            Code::RESET_FAILED,
            message,
            "remove that by hand, and run the job again",
        )
        .with_evidence(output)
        .into())
    }
}

/// A bare `keadm reset` deletes the cluster's kubeedge namespace if root has a kubeconfig.
fn safe_form(version: &str, facts: &Facts) -> Vec<String> {
    // Every form removes all of Kubernetes' containers on the host.
    let is_shared = facts.system.runs("kubelet");
    let form = match minor_and_patch(version).filter(|_| !is_shared) {
        None => "",
        Some((..=10, _)) => "reset --force",
        // These releases misname the kubeconfig's flag.
        Some((16, ..=4)) => "reset --force --cloudcore-ipport=/nonexistent",
        Some((..=16, _)) => "reset --force --kube-config=/nonexistent",
        Some(_) => "reset edge --force",
    };
    form.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keadm_never_gets_to_see_a_kubeconfig() {
        let form = |version| safe_form(version, &Facts::default()).join(" ");
        assert_eq!(
            ["v1.11.0", "v1.16.5"].map(form),
            ["reset --force --kube-config=/nonexistent"; 2]
        );
        assert_eq!(
            form("v1.16.4"),
            "reset --force --cloudcore-ipport=/nonexistent"
        );
        assert_eq!(
            ["v1.17.0", "v1.23.1-12+abc"].map(form),
            ["reset edge --force"; 2]
        );
        assert_eq!(["", "v0.0.0-master"].map(form), [""; 2]);

        let mut shared = Facts::default();
        shared.system.running.push("kubelet".into());
        assert!(safe_form("v1.23.1", &shared).is_empty());
    }
}
