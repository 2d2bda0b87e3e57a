//! The checks of the container runtime.

use muster_messages::check::Check;
use muster_messages::failure::Code;

use super::Preflight;
use crate::host::{CriStatus, Runtime};
use crate::methods::RuntimeChoice;

impl Preflight<'_> {
    pub(super) fn runtime_checks(&self) -> Vec<Check> {
        let mut checks = vec![self.has_runtime()];
        if let Some(runtime) = self.runtime() {
            checks.extend(runtime.cri_status.map(cri_plugin));
            checks.extend(pending_restart(runtime));
        }
        checks
    }

    /// Checks that the host has a runtime that the method can use.
    fn has_runtime(&self) -> Check {
        const CODE: Code = Code::HOST_RUNTIME;
        let runtime = self.runtime();

        if let RuntimeChoice::DockerOnly { program } = self.requirements.runtime
            && !runtime.is_some_and(Runtime::is_docker)
        {
            let message = format!("{program} joins only with Docker, which is not running");
            return Check::failed(CODE, message, "start Docker, or use a later release");
        }

        if let Some(endpoint) = &self.order.settings.runtime_endpoint {
            if self.facts.system.has_given_socket {
                return Check::passed(CODE, format!("there is a socket at {endpoint}"));
            }
            let fix = "start that runtime, or correct --runtime-endpoint";
            return Check::failed(CODE, format!("there is no socket at {endpoint}"), fix);
        }

        if let Some(Runtime { kind, socket, .. }) = runtime {
            return Check::passed(CODE, format!("{kind} is at {socket}"));
        }
        let message = if self.facts.runtimes.is_empty() {
            "no container runtime is running"
        } else {
            "Docker is the only container runtime, and it has no CRI"
        };
        let fix = "add --install, start a runtime, or give its socket with --runtime-endpoint";
        Check::failed(CODE, message, fix)
    }
}

/// Checks containerd's CRI, which is a plugin. CRI-O and cri-dockerd serve nothing else.
fn cri_plugin(status: CriStatus) -> Check {
    const CODE: Code = Code::HOST_CRI;
    const SEE_JOURNAL: &str = "fix what `journalctl -u containerd` shows, and restart containerd";

    match status {
        CriStatus::Running => Check::passed(CODE, "containerd's CRI plugin is running"),
        CriStatus::Unresponsive => Check::failed(
            CODE,
            "containerd does not answer on its socket",
            SEE_JOURNAL,
        ),
        CriStatus::Failed => {
            Check::failed(CODE, "containerd's CRI plugin did not start", SEE_JOURNAL)
        }
        CriStatus::Disabled => Check::failed(
            CODE,
            "containerd's CRI plugin is disabled, as in Docker's package of it",
            "take cri out of disabled_plugins in /etc/containerd/config.toml, and restart \
             containerd",
        ),
    }
}

/// Warns if the runtime may not be using the cgroup driver in its configuration.
///
/// Otherwise the driver is known, and each method checks whether it suits.
fn pending_restart(runtime: &Runtime) -> Option<Check> {
    if !runtime.needs_restart {
        return None;
    }

    let name = runtime.kind;
    let driver = runtime.cgroup_driver?;
    let message = format!(
        "{name}'s configuration has the cgroup driver {driver}, but has changed since it started"
    );
    let fix = format!("restart {name}");
    Some(Check::warning(Code::HOST_CGROUP_DRIVER, message, fix))
}
