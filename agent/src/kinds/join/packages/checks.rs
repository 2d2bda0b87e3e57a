//! Decides from a forecast whether the installation can work, and whether it needs consent.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_render::{Preparation, Software};

use super::diagnosis::{INLINE_MIRRORS_FIX, absent_file, diagnose};
use super::forecast::{Forecast, Program, Simulation};
use crate::host::Facts;
use crate::version;

/// The CPUs for which pkgs.k8s.io has packages, as `uname -m` names them.
const PACKAGED_CPUS: [&str; 4] = ["x86_64", "aarch64", "ppc64le", "s390x"];
/// How many running containers a message names.
const CONTAINERS_NAMED: usize = 5;

/// The installation on one host.
pub(super) struct Installation<'a> {
    pub(super) preparation: &'a Preparation,
    pub(super) forecast: &'a Forecast,
    pub(super) facts: &'a Facts,
    pub(super) may_reboot: bool,
}

impl Installation<'_> {
    pub(super) fn checks(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        checks.extend(self.cpu().or_else(|| self.packages()));
        checks.extend(self.memory_cgroup());
        checks.extend(self.containerd());
        checks.extend(self.forecast.masked.iter().map(|unit| masked(unit)));
        checks.extend(
            self.forecast
                .without_unit
                .iter()
                .map(|name| lacks_unit(name)),
        );
        checks.extend(self.programs().filter_map(|found| self.shadowing(found)));
        checks.push(self.data_loss());
        checks.extend(self.firewall());
        checks
    }

    /// Fails for a CPU that pkgs.k8s.io has no kubelet for. A mirror may have more.
    fn cpu(&self) -> Option<Check> {
        let system = &self.facts.system;
        let is_packaged =
            PACKAGED_CPUS.contains(&system.cpu.as_str()) && !system.has_32_bit_userland;
        let has_mirror = self.preparation.package_mirror.is_some();
        if !self.forecast.installs_kubelet || is_packaged || has_mirror {
            return None;
        }

        let bits = if system.has_32_bit_userland { 32 } else { 64 };
        Some(Check::failed(
            Code::HOST_CPU,
            format!(
                "pkgs.k8s.io has no kubelet for a {bits}-bit system on {}",
                system.cpu
            ),
            "use a 64-bit system on amd64, arm64, ppc64le or s390x, or set --package-mirror to a \
             repository that has the packages",
        ))
    }

    /// Checks the package manager, and the simulation if there is one.
    fn packages(&self) -> Option<Check> {
        const CODE: Code = Code::HOST_PACKAGES;
        const BY_HAND: &str = "install the node's software yourself, then join without --install";
        let forecast = self.forecast;
        let system = &forecast.system;

        if !forecast.needs_packages() {
            return Some(Check::passed(CODE, "every required package is installed"));
        }
        let Some(manager) = &forecast.manager else {
            let message = format!("the host ({system}) has neither apt nor dnf");
            return Some(Check::failed(CODE, message, BY_HAND));
        };
        if forecast.is_read_only {
            let message = format!("/usr is read-only on the host ({system})");
            return Some(Check::failed(CODE, message, BY_HAND));
        }

        let simulation = forecast.simulation.as_ref()?;
        if simulation.status != 0 {
            return Some(self.failed_simulation(simulation));
        }
        if let Some(url) = &simulation.absent {
            return Some(absent_file(url, self.preparation).into());
        }
        if let Some(package) = &simulation.unsuitable {
            return Some(Check::failed(
                Code::HOST_RUNTIME_VERSION,
                format!("the newest available containerd, {package}, is too old for the kubelet"),
                "set --containerd-mirror to a mirror of download.docker.com that has a newer \
                 containerd.io",
            ));
        }

        let mut message = format!("{manager} can install the packages");
        if !simulation.chosen.is_empty() {
            message += &format!(": {}", simulation.chosen.join(", "));
        }
        Some(Check::passed(CODE, message))
    }

    /// Explains a failed simulation. It only warns if an earlier step of a real run may fix that.
    fn failed_simulation(&self, simulation: &Simulation) -> Check {
        let forecast = self.forecast;
        let output = &simulation.output;
        let mentions = |text| output.iter().any(|line| line.contains(text));
        let gets_certificates = forecast.lacks_certificates
            && forecast
                .packages
                .iter()
                .any(|name| name == "ca-certificates");

        let obstacle = if !forecast.unfinished.is_empty() && mentions("--fix-broken") {
            "an interrupted installation is finished"
        } else if gets_certificates && mentions("No system certificates") {
            "ca-certificates is installed"
        } else {
            return diagnose(simulation.status, output, self.preparation).into();
        };
        Check::warning(
            Code::HOST_PACKAGES,
            format!("the packages can't be tested until {obstacle}"),
            "run the job without --dry-run, which does that first",
        )
    }

    /// Fails if `--reboot` would not help. Without that flag, the preflight has failed already.
    fn memory_cgroup(&self) -> Option<Check> {
        if !self.forecast.lacks_memory_cgroup || !self.may_reboot {
            return None;
        }
        Some(Check::failed(
            Code::HOST_CGROUPS,
            "the memory cgroup is disabled, and Muster can enable it only in a Raspberry Pi's \
             cmdline.txt",
            "boot a kernel that supports it, with cgroup_enable=memory on the kernel command line",
        ))
    }

    /// Checks that the host's own containerd can be configured.
    fn containerd(&self) -> Option<Check> {
        let containerd = &self.forecast.containerd;

        if let Some(error) = &containerd.error {
            return Some(Check::failed(
                Code::HOST_CRI,
                format!("containerd can't read its configuration: {error}"),
                "correct /etc/containerd/config.toml, or move it to another directory",
            ));
        }

        // A real run gets containerd's own verdict, and restores the configuration.
        let is_dry_run = self.forecast.simulation.is_some();
        let adds_mirrors = !self.preparation.registry_mirrors.is_empty();
        if is_dry_run && adds_mirrors && containerd.has_inline_mirrors {
            let message = "containerd's configuration has registry.mirrors, which conflicts with \
                           the files that --registry-mirror writes";
            return Some(Check::failed(Code::HOST_CRI, message, INLINE_MIRRORS_FIX));
        }
        None
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        self.forecast.other_versions(self.preparation).into_iter()
    }

    fn kubelet_version(&self) -> Option<&str> {
        match &self.preparation.software {
            Software::Kubelet(version) => Some(version),
            Software::Edgecore(_) => None,
        }
    }

    /// Reports a program that would still be run in place of the one from the new package.
    fn shadowing(&self, program: &Program) -> Option<Check> {
        if program.is_in_package_directory() {
            return None;
        }
        let Program { path, version, .. } = program;
        let message =
            format!("{path} {version} would run instead of the program from the new package");
        let fix = format!("run `mv {path} {path}.old` on the host");

        let wanted = self.kubelet_version().and_then(version::minor);
        let behind = wanted
            .zip(version::minor(version))
            .and_then(|(wanted, found)| wanted.checked_sub(found));
        let may_work = program.name != "containerd"
            && behind.is_some_and(|behind| behind <= version::KUBELET_MAX_BEHIND);
        Some(if may_work {
            Check::warning(Code::HOST_PACKAGES, message, fix)
        } else {
            Check::failed(Code::HOST_PACKAGES, message, fix)
        })
    }

    /// Fails if the installation would replace or disturb something of which it keeps no copy.
    fn data_loss(&self) -> Check {
        let mut losses: Vec<String> = self
            .programs()
            .filter_map(|found| self.loss(found))
            .collect();
        if !self.forecast.plugins.is_empty() {
            let names = self.forecast.plugins.join(", ");
            losses.push(format!("overwrite the plugins {names} in /opt/cni/bin"));
        }
        losses.extend(self.disturbed_containers());

        if losses.is_empty() {
            let message = "the installation keeps a copy of every file that it changes";
            return Check::passed(Code::HOST_DATA_LOSS, message);
        }
        Check::failed(
            Code::HOST_DATA_LOSS,
            format!("the installation would {}", losses.join("; and ")),
            "allow that with --waive host.data_loss, or prepare the host yourself and join \
             without --install",
        )
    }

    /// Describes what is lost if a package replaces this program.
    fn loss(&self, program: &Program) -> Option<String> {
        let Program { path, version, .. } = program;
        if !program.is_in_package_directory() {
            return None;
        }
        if program.name == "containerd" {
            return Some(format!(
                "replace containerd {version}, which is too old for the kubelet; this may remove \
                 runc, and packages that depend on containerd or runc"
            ));
        }

        // An interrupted installation may have left a program that does not run.
        let is_unfinished = version.is_empty() && self.forecast.unfinished.contains(&program.name);
        if self.forecast.has_own_kubelet || is_unfinished {
            return None;
        }
        let wanted = self.kubelet_version()?;
        Some(format!(
            "replace {path} {version} with {wanted}, even if its package is held"
        ))
    }

    fn disturbed_containers(&self) -> Option<String> {
        // The pods of Muster's own failed join are cleared anyway.
        let is_retry = self.facts.history.unfinished_join().is_some();
        let containers: Vec<&str> = (self.forecast.containerd.containers.iter())
            .map(String::as_str)
            .filter(|container| !(is_retry && container.starts_with("k8s.io/")))
            .collect();
        if containers.is_empty() {
            return None;
        }

        let mut names = containers[..containers.len().min(CONTAINERS_NAMED)].join(", ");
        if containers.len() > CONTAINERS_NAMED {
            names += &format!(" and {} more", containers.len() - CONTAINERS_NAMED);
        }
        Some(format!(
            "restart containerd, which may stop its running containers: {names}"
        ))
    }

    /// Warns of a firewall, since only the user knows the ports of the cluster's network add-on.
    fn firewall(&self) -> Option<Check> {
        let (message, fix) = if self.forecast.has_firewalld {
            (
                "firewalld is active, and the installation opens only Kubernetes' own ports",
                "open the network add-on's ports too; for Flannel's VXLAN, run `firewall-cmd \
                 --permanent --add-port=8472/udp` and `firewall-cmd --reload`",
            )
        } else if self.forecast.has_ufw {
            (
                "ufw is active, and the installation does not open ports in ufw",
                "run `ufw allow 10250,10256,30000:32767/tcp` and `ufw allow 30000:32767/udp`, and \
                 open the network add-on's ports",
            )
        } else {
            return None;
        };
        Some(Check::warning(Code::HOST_CNI, message, fix))
    }
}

fn masked(unit: &str) -> Check {
    Check::failed(
        Code::HOST_PACKAGES,
        format!("{unit}.service is masked, so it can't be enabled"),
        format!("run `systemctl unmask {unit}` on the host"),
    )
}

fn lacks_unit(program: &str) -> Check {
    Check::failed(
        Code::HOST_PACKAGES,
        format!("the host has the program {program}, but no {program}.service"),
        "add that unit, or remove the program so that --install installs its package",
    )
}
