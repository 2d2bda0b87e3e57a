//! Decides from a host's facts whether its join can work. Nothing here does I/O.
//!
//! These are the checks that all join methods share. A method adjusts them through its
//! [`Requirements`], and adds its own. The cluster's checks are in [`crate::methods::preflight`].

mod network;
mod runtime;
mod system;

use muster_messages::check::{Check, Outcome};
use muster_messages::cluster_op::Survey;
use muster_messages::failure::Code;
use muster_messages::job::{JoinSettings, Method};

use crate::host::{Facts, Membership, Runtime};
use crate::methods::{self, Candidate, Requirements};

/// The order in which checks are reported. The first that fails gives the task its failure.
const ORDER: &[Code] = &[
    Code::TASK_UNSUPPORTED,
    Code::HOST_TOOL_MISSING,
    Code::HOST_CPU,
    Code::HOST_USERLAND,
    Code::VERSION_SKEW,
    Code::HOST_RUNTIME,
    Code::HOST_RUNTIME_VERSION,
    Code::HOST_CRI,
    Code::HOST_CGROUP_DRIVER,
    Code::HOST_CNI,
    Code::HOST_KERNEL,
    Code::HOST_CGROUPS,
    Code::HOST_KUBELET_RUNNING,
    Code::HOST_CLOCK,
    Code::HOST_DISK,
    Code::HOST_SWAP,
    Code::HOST_IP_FORWARD,
    Code::HOST_CLOUD_UNREACHABLE,
];

/// The preflight of one host for one join method.
pub(super) struct Preflight<'a> {
    method: Method,
    requirements: Requirements,
    candidate: &'a Candidate<'a>,
    cluster: &'a Survey,
    facts: &'a Facts,
    settings: &'a JoinSettings,
}

impl<'a> Preflight<'a> {
    pub(super) fn new(method: Method, candidate: &'a Candidate<'a>) -> Self {
        let cluster = candidate.cluster;
        Self {
            method,
            requirements: methods::of(method).requirements(cluster.entrance.as_ref()),
            candidate,
            cluster,
            facts: candidate.facts,
            settings: candidate.settings,
        }
    }

    /// Returns the checks of a host that is to join. Those that do not apply are left out.
    pub(super) fn before_join(&self) -> Vec<Check> {
        let mut checks = self.job_settings();
        checks.extend(self.system_checks());
        checks.extend(self.runtime_checks());
        checks.extend(self.cni());
        checks.extend(self.connectivity());
        checks.extend(self.stale_bridge());
        checks.extend(methods::of(self.method).checks(self.candidate));

        checks.sort_by_key(|check| {
            let position = ORDER.iter().position(|code| *code == check.code);
            position.unwrap_or(ORDER.len())
        });
        checks
    }

    /// Returns the same checks, but passes those that `--install` will fix.
    ///
    /// They all run again after the installation.
    pub(super) fn before_install(&self) -> Vec<Check> {
        let fixed = self.fixed_by_install();
        let controllers = self.cgroups();

        let mut checks = self.before_join();
        for check in &mut checks {
            if check.outcome == Outcome::Passed {
                continue;
            }
            // The installation can turn a controller on, but can't change the version of cgroups.
            let is_about_controllers = *check == controllers;
            if fixed.contains(&check.code)
                || (is_about_controllers && self.settings.preparation.reboot)
            {
                let message = format!("the installation will fix this: {}", check.message);
                *check = Check::passed(check.code.clone(), message);
            } else if is_about_controllers {
                let fix = "on a Raspberry Pi, add --reboot to let Muster enable the memory cgroup";
                *check = Check::failed(Code::HOST_CGROUPS, &check.message, fix);
            }
        }
        checks
    }

    /// Returns the checks of a host that has already joined, and is left as it is.
    pub(super) fn for_joined_host(&self, membership: &Membership) -> Vec<Check> {
        // The host tried this method's addresses, which say nothing about another method's node.
        if membership.method != self.method {
            return Vec::new();
        }

        // A Node still shows Ready for most of a minute after its host has been cut off.
        let mut checks = self.connectivity();
        checks.extend(methods::of(self.method).joined_checks(membership, self.settings));
        checks
    }

    /// Returns the codes of the problems that `--install` will fix on this host.
    fn fixed_by_install(&self) -> Vec<Code> {
        let settings = self.settings;

        let mut codes = vec![
            Code::VERSION_SKEW,
            Code::HOST_CRI,
            Code::HOST_CGROUP_DRIVER,
            Code::HOST_IP_FORWARD,
            Code::HOST_SWAP,
            Code::HOST_KERNEL,
            Code::HOST_REBOOT,
            Code::HOST_RUNTIME_VERSION,
        ];
        if self.can_launch_commands() {
            codes.push(Code::HOST_TOOL_MISSING);
        }
        if settings.runtime_endpoint.is_none() {
            codes.push(Code::HOST_RUNTIME);
        }
        // A configuration that is already there gets its plugins.
        if self.requirements.install_provides_cni || self.facts.cni.file.is_some() {
            codes.push(Code::HOST_CNI);
        }
        codes
    }

    /// Checks the job's settings against the method and its version.
    ///
    /// The coordinator could not do that if the job left either of them open.
    fn job_settings(&self) -> Vec<Check> {
        let mut problems = self.candidate.host.settings.problems_with(self.method);
        if let Some(endpoint) = &self.cluster.entrance {
            problems.extend(methods::through(endpoint).problems(self.settings));
        }

        let fix = "correct that setting in the job";
        problems
            .iter()
            .map(|problem| Check::failed(Code::TASK_UNSUPPORTED, problem.to_string(), fix))
            .collect()
    }

    /// Returns the runtime that the node will use, if it is one that Muster recognizes.
    pub(super) fn runtime(&self) -> Option<&'a Runtime> {
        let choice = self.requirements.runtime;
        choice.runtime(self.facts, self.settings)
    }
}

/// Lists the names in `needed` that are not in `present`, or returns `None` if there are none.
fn missing(needed: &[impl AsRef<str>], present: &[String]) -> Option<String> {
    let absent: Vec<&str> = needed
        .iter()
        .map(AsRef::as_ref)
        .filter(|name| !present.iter().any(|found| found == name))
        .collect();

    if absent.is_empty() {
        return None;
    }
    Some(absent.join(", "))
}
