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
            checks.extend(missing_program(runtime));
            checks.extend(self.starts_at_boot(runtime));
        }
        checks.extend(self.overlay_module());
        checks
    }

    /// Warns if the runtime's unit is missing or masked. The join enables a disabled one.
    fn starts_at_boot(&self, runtime: &Runtime) -> Option<Check> {
        let unit = runtime.kind.unit();
        let service = self.facts.service(unit);
        if service.is_disabled() {
            let message = format!("the join enables {unit}.service, so that it starts at boot");
            return Some(Check::passed(Code::HOST_REBOOT, message));
        }
        if !service.is_missing() && !service.is_masked() {
            return None;
        }
        Some(Check::warning(
            Code::HOST_REBOOT,
            format!("{unit}.service is missing or masked, so the runtime may not start at boot"),
            format!("install its unit, and run `systemctl enable {unit}`"),
        ))
    }

    /// Warns if the runtime can't use its usual storage driver. It may be set up with another.
    fn overlay_module(&self) -> Option<Check> {
        let system = &self.facts.system;
        if !system.missing_modules.iter().any(|name| name == "overlay") {
            return None;
        }

        Some(Check::warning(
            Code::HOST_KERNEL,
            format!(
                "the kernel {} does not have the overlay module, which containers need",
                system.kernel
            ),
            "install the kernel's modules, or reboot if the kernel has been upgraded",
        ))
    }

    /// Checks that the host has a runtime that the method can use.
    fn has_runtime(&self) -> Check {
        const CODE: Code = Code::HOST_RUNTIME;
        let runtime = self.runtime();

        if let RuntimeChoice::DockerOnly { program } = self.requirements.runtime
            && !runtime.is_some_and(Runtime::is_docker)
        {
            let message = format!("{program} requires Docker, which is not running");
            return Check::failed(CODE, message, "start Docker, or use a later release");
        }

        if let Some(endpoint) = &self.settings.runtime_endpoint {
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
            "Docker is the only container runtime, and it does not serve CRI"
        };
        let fix = "add --install, start a runtime, or pass its socket with --runtime-endpoint";
        Check::failed(CODE, message, fix)
    }
}

/// Checks containerd's CRI, which is a plugin. CRI-O and cri-dockerd serve nothing else.
fn cri_plugin(status: CriStatus) -> Check {
    const CODE: Code = Code::HOST_CRI;
    const SEE_JOURNAL: &str =
        "fix the error that `journalctl -u containerd` shows, then restart containerd";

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
            "containerd's CRI plugin is disabled, which is the default in Docker's containerd.io \
             package",
            "remove cri from disabled_plugins in /etc/containerd/config.toml, then restart \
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
        "{name}'s configuration sets the cgroup driver {driver}, but was changed after the \
         runtime started"
    );
    let fix = format!("restart {name}");
    Some(Check::warning(Code::HOST_CGROUP_DRIVER, message, fix))
}

/// Fails if the runtime answers, but could start no container.
fn missing_program(runtime: &Runtime) -> Option<Check> {
    let program = runtime.missing_program.as_ref()?;
    Some(Check::failed(
        Code::HOST_CRI,
        format!(
            "{} starts containers with {program}, which is not installed",
            runtime.kind
        ),
        format!("install {program}"),
    ))
}
