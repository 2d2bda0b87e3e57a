//! Decides whether a node can move from one release of KubeEdge to another.

use muster_messages::check::Check;
use muster_messages::cluster_op::{JoinEndpoint, Survey};
use muster_messages::failure::Code;

use super::installation::{EDGECORE, Installation, LOCK_FILE};
use crate::host::{Facts, RuntimeKind};
use crate::methods::keadm::CONFIG_FILE;
use crate::version;

/// The first minor release that has `keadm upgrade edge`.
const OLDEST_TARGET: u32 = 16;
/// The first minor release whose configuration has today's format. keadm converts none.
const OLDEST_SOURCE: u32 = 12;

/// The free space that each directory needs, for the new programs, the image and the saved copies.
const NEEDED_MIB: [(&str, u64); 2] = [("/usr/local", 400), ("/var/lib", 800)];

/// One node's step between two releases, such as `v1.22.0` and `v1.23.1`.
pub(super) struct VersionChange<'a> {
    pub(super) name: &'a str,
    pub(super) from: &'a str,
    pub(super) to: &'a str,
}

impl VersionChange<'_> {
    /// Checks the two releases against each other and against cloudcore.
    pub(super) fn check_releases(&self, survey: &Survey) -> Check {
        let Self { name, from, to } = self;
        if minor(to) < OLDEST_TARGET {
            return Check::failed(
                Code::UPGRADE_SKEW,
                format!("keadm {to} does not have `upgrade edge`"),
                format!("upgrade to v1.{OLDEST_TARGET}.0 or later"),
            );
        }
        if minor(from) < OLDEST_SOURCE {
            return Check::failed(
                Code::UPGRADE_SKEW,
                format!("edgecore {to} can't use the configuration of {from}"),
                format!("run `muster leave {name}`, and join the host again"),
            );
        }

        match &survey.entrance {
            Some(JoinEndpoint::Keadm(endpoint)) => check_cloudcore(&endpoint.version, to),
            _ => unknown_cloudcore(survey, to),
        }
    }

    /// Checks the host, and the changes between the releases that would break it.
    pub(super) fn check_host(&self, installation: &Installation, facts: &Facts) -> Vec<Check> {
        let checks = [
            check_program(installation),
            self.check_lock(installation),
            self.check_runtime(installation, facts),
            self.check_settings(installation),
            self.check_mqtt(),
            check_disk(facts),
        ];
        checks.into_iter().flatten().collect()
    }

    /// Returns whether the move is from before a minor release to that one or a later one.
    fn crosses(&self, release: u32) -> bool {
        minor(self.from) < release && release <= minor(self.to)
    }

    /// Refuses a lock file, which is not Muster's to delete: a rollback deletes its own.
    fn check_lock(&self, installation: &Installation) -> Option<Check> {
        if !installation.is_locked {
            return None;
        }

        Some(if installation.is_keadm_running {
            Check::failed(
                Code::UPGRADE_IN_PROGRESS,
                "keadm is already changing the host",
                "wait for it to end, then run the job again",
            )
        } else {
            Check::failed(
                Code::UPGRADE_IN_PROGRESS,
                format!("an interrupted keadm has left {LOCK_FILE}, which blocks every upgrade"),
                format!(
                    "delete it with `muster exec {} -- rm {LOCK_FILE}`",
                    self.name
                ),
            )
        })
    }

    fn check_runtime(&self, installation: &Installation, facts: &Facts) -> Option<Check> {
        let Self { name, to, .. } = self;
        if self.crosses(14) && installation.uses_dockershim {
            return Some(Check::failed(
                Code::UPGRADE_UNSUPPORTED_HOST,
                format!("the node uses Docker without CRI, which edgecore {to} can't do"),
                format!("run `muster leave {name}`, and join the host again with --install"),
            ));
        }

        let containerd = facts.system.version_of("containerd");
        let is_too_old = installation.runtime(facts)?.kind == RuntimeKind::Containerd
            && version::numbers(containerd)? < [1, 6, 0];
        is_too_old.then(|| {
            Check::failed(
                Code::HOST_RUNTIME_VERSION,
                format!("edgecore {to} needs containerd 1.6, and the host has {containerd}"),
                "upgrade containerd first",
            )
        })
    }

    /// Checks the settings whose name or default has changed.
    fn check_settings(&self, installation: &Installation) -> Option<Check> {
        let to = self.to;
        let (problem, setting) = if minor(to) >= 18 && !installation.sets_endpoint {
            (
                format!("keadm {to} finds the runtime only by containerRuntimeEndpoint"),
                format!(
                    "modules.edged.tailoredKubeletConfig.containerRuntimeEndpoint to {}",
                    installation.endpoint
                ),
            )
        } else if self.crosses(20) && !installation.sets_root_directory {
            (
                format!("edgecore {to} would look for the pods' volumes in /var/lib/kubelet"),
                "modules.edged.rootDirectory to /var/lib/edged".to_owned(),
            )
        } else {
            return None;
        };

        let fix = format!("in {CONFIG_FILE}, set {setting}");
        Some(Check::failed(Code::UPGRADE_UNSUPPORTED_HOST, problem, fix))
    }

    fn check_mqtt(&self) -> Option<Check> {
        self.crosses(16).then(|| {
            Check::warning(
                Code::UPGRADE_UNSUPPORTED_HOST,
                "from v1.16, a DaemonSet runs the MQTT broker, on the same port as the node's own",
                "remove the node's mqtt-kubeedge container, or keep that DaemonSet off the node",
            )
        })
    }
}

fn check_cloudcore(cloudcore: &str, to: &str) -> Check {
    if version::numbers(to) <= version::numbers(cloudcore) {
        let message = format!("edgecore {to} is no newer than cloudcore {cloudcore}");
        return Check::passed(Code::UPGRADE_SKEW, message);
    }
    Check::failed(
        Code::UPGRADE_SKEW,
        format!(
            "this is a KubeEdge node, and edgecore {to} would be newer than cloudcore {cloudcore}"
        ),
        format!("upgrade cloudcore first, or pass a KubeEdge release such as --to {cloudcore}"),
    )
}

/// Fails with a code that can be waived, since cloudcore may run where Muster can't see it.
fn unknown_cloudcore(survey: &Survey, to: &str) -> Check {
    let mut message = "cloudcore's version is unknown".to_owned();
    if let Some(failure) = survey.checks.iter().filter_map(Check::failure).next_back() {
        message = format!("{message}: {}", failure.message);
    }
    let fix = format!("make sure that cloudcore is {to} or later, and waive this check");
    Check::failed(Code::VERSION_SKEW, message, fix)
}

fn check_program(installation: &Installation) -> Option<Check> {
    let message = match installation.program.as_str() {
        EDGECORE => return None,
        "" => "the host has no edgecore.service".to_owned(),
        other => format!("edgecore.service runs {other}, but keadm replaces only {EDGECORE}"),
    };
    let fix = format!("have edgecore.service run {EDGECORE}");
    Some(Check::failed(Code::UPGRADE_UNSUPPORTED_HOST, message, fix))
}

fn check_disk(facts: &Facts) -> Option<Check> {
    NEEDED_MIB.iter().find_map(|(directory, needed)| {
        let mut spaces = facts.system.free_space.iter();
        let free = spaces.find(|free| free.directory == *directory && free.mib < *needed)?;

        let message = format!("{directory} has less than the {needed} MiB that the upgrade needs");
        let fix = format!("free {} MiB there", needed - free.mib);
        Some(Check::failed(Code::HOST_DISK, message, fix))
    })
}

fn minor(release: &str) -> u32 {
    version::minor(release).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use muster_messages::check::Outcome;

    use super::*;
    use crate::host::{Reply, Runtime};

    const USUAL: &str = "program=/usr/local/bin/edgecore\nroot_directory=/var/lib/edged\n\
                         endpoint=unix:///run/containerd/containerd.sock\n";

    fn step<'a>(from: &'a str, to: &'a str) -> VersionChange<'a> {
        VersionChange {
            name: "n",
            from,
            to,
        }
    }

    /// Returns the messages of the checks that did not pass, on a host with this containerd.
    fn problems(step: &VersionChange<'_>, reply: &str, containerd: &str) -> String {
        let socket = "/run/containerd/containerd.sock";
        let mut facts = Facts::default();
        facts
            .runtimes
            .push(Runtime::new(RuntimeKind::Containerd, socket, None));
        facts
            .system
            .versions
            .insert("containerd".to_owned(), containerd.to_owned());

        let checks = step.check_host(&Installation::parse(&Reply(reply.to_owned())), &facts);
        checks.into_iter().map(|check| check.message).collect()
    }

    #[test]
    fn an_edge_may_match_cloudcore_but_not_pass_it_even_by_a_patch() {
        let outcome = |to| check_cloudcore("v1.23.0", to).outcome;

        assert_eq!(outcome("v1.22.9"), Outcome::Passed);
        assert_eq!(outcome("v1.23.0"), Outcome::Passed);
        assert_eq!(outcome("v1.23.1"), Outcome::Failed);
    }

    #[test]
    fn only_an_unknown_cloudcore_can_be_waived() {
        let code = |from, to| step(from, to).check_releases(&Survey::default()).code;

        assert_eq!(code("v1.14.0", "v1.15.2"), Code::UPGRADE_SKEW);
        assert_eq!(code("v1.11.3", "v1.16.0"), Code::UPGRADE_SKEW);
        assert_eq!(code("v1.12.0", "v1.16.0"), Code::VERSION_SKEW);
    }

    #[test]
    fn each_break_between_releases_is_named_only_where_it_applies() {
        let without = |key: &str| USUAL.replace(key, "other");
        let docker = format!("{USUAL}runtime_type=docker");

        for (from, to, reply, containerd, expected) in [
            ("v1.16.0", "v1.23.1", USUAL, "1.6.20~ds1", ""),
            (
                "v1.16.0",
                "v1.17.0",
                USUAL,
                "v1.5.9",
                "needs containerd 1.6",
            ),
            ("v1.13.0", "v1.16.0", &docker, "1.7.0", "Docker without CRI"),
            ("v1.15.2", "v1.16.0", USUAL, "1.7.0", "MQTT"),
            ("v1.16.0", "v1.17.0", &without("endpoint"), "1.7.0", ""),
            (
                "v1.17.0",
                "v1.18.0",
                &without("endpoint"),
                "1.7.0",
                "containerRuntimeEndpoint",
            ),
            (
                "v1.19.0",
                "v1.21.0",
                &without("root_"),
                "1.7.0",
                "/var/lib/kubelet",
            ),
            ("v1.20.0", "v1.21.0", &without("root_"), "1.7.0", ""),
            (
                "v1.22.0",
                "v1.23.1",
                &without("local"),
                "1.7.0",
                "replaces only",
            ),
        ] {
            let found = problems(&step(from, to), reply, containerd);

            assert!(found.contains(expected), "{from} to {to}: {found}");
            assert_eq!(
                found.is_empty(),
                expected.is_empty(),
                "{from} to {to}: {found}"
            );
        }
    }
}
