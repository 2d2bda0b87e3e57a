//! The preflight checks of a host that only keadm has.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::CgroupDriver;
use muster_messages::value::KeadmVersion;

use super::release;
use crate::host::System;
use crate::methods::interface::Candidate;
use crate::version::minor_and_patch;

/// Returns keadm's own checks of a host. `version` is the release to install, if that is known.
pub(super) fn before_join(candidate: &Candidate<'_>, version: Option<&KeadmVersion>) -> Vec<Check> {
    let system = &candidate.facts.system;

    let mut checks = vec![cpu(system), userland(system)];
    if let Some(version) = version {
        checks.extend(cgroup_driver(candidate, version));
    }
    checks
}

fn cpu(system: &System) -> Check {
    match release::architecture(system) {
        Ok(architecture) => Check::passed(
            Code::HOST_CPU,
            format!("KubeEdge's build for {architecture} runs on {}", system.cpu),
        ),
        Err(failure) => failure.into(),
    }
}

fn userland(system: &System) -> Check {
    match &system.glibc {
        Some(glibc) => Check::passed(Code::HOST_USERLAND, format!("the host has {glibc}")),
        None => Check::failed(
            Code::HOST_USERLAND,
            "the host's C library is not glibc",
            "use a system with glibc, such as Debian",
        ),
    }
}

/// Checks that edgecore can use the runtime's cgroup driver.
fn cgroup_driver(candidate: &Candidate<'_>, version: &KeadmVersion) -> Option<Check> {
    let runtime = release::runtime_choice(version).runtime(candidate.facts, candidate.settings)?;
    let driver = runtime.active_cgroup_driver()?;
    let name = runtime.kind;

    if let Some(given) = candidate.settings.keadm.cgroup_driver
        && given != driver
    {
        return Some(Check::failed(
            Code::HOST_CGROUP_DRIVER,
            format!("the job sets the cgroup driver {given}, but {name} uses {driver}"),
            "remove --cgroup-driver",
        ));
    }

    let has_systemd_bug = matches!(
        minor_and_patch(version)?,
        (..12, _) | (12, ..5) | (13 | 14, ..3)
    );
    if has_systemd_bug && driver == CgroupDriver::Systemd && !runtime.is_docker() {
        let message = format!(
            "keadm {version} can't start its installer under {name}'s systemd cgroup driver"
        );
        return Some(Check::failed(
            Code::HOST_CGROUP_DRIVER,
            message,
            "use v1.12.5, v1.13.3, v1.14.3 or a later release",
        ));
    }

    Some(Check::passed(
        Code::HOST_CGROUP_DRIVER,
        format!("{name} uses the cgroup driver {driver}, and so will edgecore"),
    ))
}
