//! The container runtime.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::{CgroupDriver, Method};

use super::Candidate;
use crate::host::Runtime;
use crate::kinds::join::runtime;
use crate::version::minor_and_patch;

impl Candidate<'_> {
    /// The one that the node will use, if it is one that Muster knows.
    pub(super) fn runtime(&self) -> Option<&Runtime> {
        runtime::chosen(
            self.facts,
            &self.order.settings,
            self.edge().map(|edge| &edge.version),
        )
    }

    pub(super) fn container_runtime(&self) -> Option<Check> {
        let install = "add --install, start a runtime, or give its socket with --runtime-endpoint";
        let needs_docker = self.edge().is_some_and(|edge| edge.version.minor() == 10);
        let (problem, fix) = match (&self.order.settings.runtime_endpoint, self.runtime()) {
            (_, runtime)
                if needs_docker && runtime.is_none_or(|runtime| runtime.name != "docker") =>
            {
                (
                    "keadm v1.10 joins only with Docker, which is not running".to_owned(),
                    "start Docker, or use a later release",
                )
            }
            (Some(endpoint), _) if !self.facts.system.has_given_socket => (
                format!("there is no socket at {endpoint}"),
                "start that runtime, or correct --runtime-endpoint",
            ),
            (Some(endpoint), _) => {
                return Some(Check::passed(
                    Code::HOST_RUNTIME,
                    format!("there is a socket at {endpoint}"),
                ));
            }
            (None, Some(Runtime { name, socket, .. })) => {
                return Some(Check::passed(
                    Code::HOST_RUNTIME,
                    format!("{name} is at {socket}"),
                ));
            }
            (None, None) if self.facts.runtimes.is_empty() => {
                ("no container runtime is running".to_owned(), install)
            }
            (None, None) => (
                "Docker is the only container runtime, and it has no CRI".to_owned(),
                install,
            ),
        };
        Some(Check::failed(Code::HOST_RUNTIME, problem, fix))
    }

    /// CRI-O and cri-dockerd serve nothing else, but containerd's CRI is a plugin.
    pub(super) fn cri(&self) -> Option<Check> {
        self.runtime()
            .filter(|runtime| runtime.name == "containerd")?;
        let journal = "mend what `journalctl -u containerd` shows, and restart containerd";
        let (problem, fix) = match self.facts.system.containerd_cri.as_deref()? {
            "ok" => {
                return Some(Check::passed(
                    Code::HOST_CRI,
                    "containerd's CRI plugin is running",
                ));
            }
            "silent" => ("containerd does not answer on its socket", journal),
            "disabled" => (
                "containerd's CRI plugin is disabled, as in Docker's package of it",
                "take cri out of disabled_plugins in /etc/containerd/config.toml, and restart containerd",
            ),
            _ => ("containerd's CRI plugin did not start", journal),
        };
        Some(Check::failed(Code::HOST_CRI, problem, fix))
    }

    pub(super) fn cgroup_driver(&self) -> Option<Check> {
        let runtime = self.runtime()?;
        let (name, driver) = (&runtime.name, runtime.cgroup_driver?);
        if name == "containerd" && self.facts.system.is_containerd_stale {
            let message = format!(
                "containerd's configuration has the cgroup driver {driver}, but has changed since it started"
            );
            return Some(Check::warning(
                Code::HOST_CGROUP_DRIVER,
                message,
                "restart containerd",
            ));
        }
        if self.method == Method::Kubeadm && driver == CgroupDriver::Cgroupfs {
            let message = format!(
                "{name} uses the cgroup driver cgroupfs; with kubeadm's default of systemd, pods may keep restarting"
            );
            return Some(Check::warning(
                Code::HOST_CGROUP_DRIVER,
                message,
                "switch it to systemd; in containerd, SystemdCgroup = true",
            ));
        }
        let edge = self.edge()?;
        if let Some(given) = self
            .order
            .settings
            .keadm
            .cgroup_driver
            .filter(|given| *given != driver)
        {
            let message =
                format!("the job gives the cgroup driver {given}, but {name} uses {driver}");
            return Some(Check::failed(
                Code::HOST_CGROUP_DRIVER,
                message,
                "leave out --cgroup-driver",
            ));
        }
        let lacks_fix = matches!(
            minor_and_patch(&edge.version)?,
            (..12, _) | (12, ..5) | (13 | 14, ..3)
        );
        Some(
            if driver == CgroupDriver::Systemd && name != "docker" && lacks_fix {
                let message = format!(
                    "keadm {} can't start its installer under {name}'s systemd cgroup driver",
                    edge.version
                );
                Check::failed(
                    Code::HOST_CGROUP_DRIVER,
                    message,
                    "use v1.12.5, v1.13.3, v1.14.3 or a later release",
                )
            } else {
                Check::passed(
                    Code::HOST_CGROUP_DRIVER,
                    format!("{name} uses the cgroup driver {driver}, and so will edgecore"),
                )
            },
        )
    }
}
