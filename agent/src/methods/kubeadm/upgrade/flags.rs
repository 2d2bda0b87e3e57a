//! The flags of a node's kubelet, and those that a new version has removed.

use std::collections::BTreeMap;

use muster_messages::check::Check;
use muster_messages::failure::Code;

use crate::host::Reply;
use crate::version;

/// The flags that kubeadm wrote when the node joined.
pub(super) const KUBEADM_FLAGS_FILE: &str = "/var/lib/kubelet/kubeadm-flags.env";

/// The flags that each minor release has removed. A dry run has no new kubelet to ask.
const REMOVED: &[(u32, &[&str])] = &[
    (
        24,
        &[
            "cni-bin-dir",
            "cni-cache-dir",
            "cni-conf-dir",
            "docker-endpoint",
            "dynamic-config-dir",
            "image-pull-progress-deadline",
            "network-plugin",
            "network-plugin-mtu",
        ],
    ),
    (
        26,
        &[
            "add-dir-header",
            "alsologtostderr",
            "log-backtrace-at",
            "log-dir",
            "log-file",
            "log-file-max-size",
            "logtostderr",
            "one-output",
            "skip-headers",
            "skip-log-headers",
            "stderrthreshold",
        ],
    ),
    (27, &["container-runtime", "master-service-namespace"]),
    (30, &["azure-container-registry-config"]),
    (
        31,
        &[
            "iptables-drop-bit",
            "iptables-masquerade-bit",
            "keep-terminated-pod-volumes",
        ],
    ),
    (34, &["cloud-config", "register-schedulable"]),
    (35, &["pod-infra-container-image"]),
];

/// The flag that kubeadm takes out of its own file, and the first minor release that does so.
const CLEANED_BY_KUBEADM: (&str, u32) = ("pod-infra-container-image", 35);

/// The flags that a kubelet runs with, or would get at its next start.
#[derive(Default)]
pub(super) struct KubeletFlags(Vec<Flag>);

struct Flag {
    name: String,
    value: String,
    /// The path of the file that sets it, or words for another place.
    origin: String,
}

impl KubeletFlags {
    /// Parses the reply to `inspect.sh`.
    pub(super) fn read(reply: &Reply) -> Self {
        const UNIT: &str = "the unit kubelet.service";

        let mut flags = Vec::new();
        for (file, text) in reply.all("file_flags").filter_map(|it| it.split_once(' ')) {
            flags.extend(parse(text, file));
        }
        for text in reply.all("unit_flags") {
            flags.extend(parse(text, UNIT));
        }
        for command in reply.all("unit_command") {
            flags.extend(parse(arguments(command), UNIT));
        }

        // Any other flag of the process comes from a place that is not known, such as a wrapper.
        let command = reply.text("running_command");
        let mut others = parse(arguments(&command), "the kubelet's command line");
        others.retain(|other| flags.iter().all(|known| known.name != other.name));
        flags.extend(others);
        Self(flags)
    }

    /// Returns a flag's value.
    pub(super) fn value(&self, name: &str) -> Option<&str> {
        let flag = self.0.iter().rfind(|flag| flag.name == name)?;
        Some(&flag.value)
    }

    /// Returns the names of the flags that the kubelet `to` would get, each with its origin.
    pub(super) fn after_upgrade(&self, to: &str) -> BTreeMap<&str, &str> {
        let (cleaned, since) = CLEANED_BY_KUBEADM;
        let is_cleaned = |flag: &Flag| {
            flag.name == cleaned
                && flag.origin == KUBEADM_FLAGS_FILE
                && version::minor(to) >= Some(since)
        };

        let kept = self.0.iter().filter(|flag| !is_cleaned(flag));
        kept.map(|flag| (&*flag.name, &*flag.origin)).collect()
    }

    /// Returns a failed check for each flag that the kubelet `to` would get and does not know.
    pub(super) fn checks(&self, to: &str, is_unknown: impl Fn(&str) -> bool) -> Vec<Check> {
        const CODE: Code = Code::UPGRADE_KUBELET_FLAG;

        let mut checks = Vec::new();
        for (name, origin) in self.after_upgrade(to) {
            if is_unknown(name) {
                checks.push(Check::failed(
                    CODE,
                    format!("the kubelet {to} does not have the flag --{name}, which is in {origin}"),
                    "remove the flag, and run `systemctl daemon-reload && systemctl restart kubelet` \
                     on the host",
                ));
            }
        }
        if checks.is_empty() {
            let message = format!("the kubelet uses no flag that {to} is known to have removed");
            checks.push(Check::passed(CODE, message));
        }
        checks
    }
}

/// Returns whether the kubelet `to` is known to lack a flag.
pub(super) fn is_removed(name: &str, to: &str) -> bool {
    let minor = version::minor(to);
    let mut releases = REMOVED.iter();
    releases.any(|(removed_in, names)| minor >= Some(*removed_in) && names.contains(&name))
}

/// Returns what follows the kubelet in a command, since a wrapper's flags come before it.
fn arguments(command: &str) -> &str {
    command.split_once("kubelet ").map_or("", |(_, rest)| rest)
}

/// Finds each `--name=value` and `--name value` in a text.
fn parse(text: &str, origin: &str) -> Vec<Flag> {
    let unquoted = text.replace(['"', '\''], "");
    let mut words = unquoted.split_whitespace().peekable();

    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else {
            continue;
        };
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            let value = words.next_if(|next| !next.starts_with('-'));
            (flag, value.unwrap_or_default())
        });

        // The kubelet reads an underscore as a hyphen.
        let name = name.replace('_', "-");
        if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            flags.push(Flag {
                name,
                value: value.to_owned(),
                origin: origin.to_owned(),
            });
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(reply: &str, to: &str) -> Vec<String> {
        let flags = KubeletFlags::read(&Reply(reply.into()));
        let checks = flags.checks(to, |name| is_removed(name, to));
        let failures = checks.iter().filter_map(Check::failure);
        failures.map(|failure| failure.message).collect()
    }

    #[test]
    fn a_removed_flag_is_named_with_its_file_from_the_release_that_removed_it() {
        let reply = "file_flags=/etc/default/kubelet \"--v=2 --register_schedulable\"\n\
                     running_command=/usr/bin/kubelet --v=2 --register_schedulable";

        assert!(problems(reply, "v1.33.9").is_empty());
        assert_eq!(
            problems(reply, "v1.34.0"),
            [
                "the kubelet v1.34.0 does not have the flag --register-schedulable, which is in \
              /etc/default/kubelet"
            ]
        );
    }

    #[test]
    fn a_flag_that_kubeadm_removes_is_a_problem_only_outside_its_file() {
        let flag = "--pod-infra-container-image=pause";
        let own =
            format!("file_flags={KUBEADM_FLAGS_FILE} {flag}\nrunning_command=kubelet {flag}\n");

        assert!(problems(&own, "v1.35.0").is_empty());
        assert_eq!(
            problems(&format!("{own}unit_flags={flag}"), "v1.35.0").len(),
            1
        );
    }

    #[test]
    fn a_wrappers_flags_are_not_the_kubelets() {
        let reply = "unit_command=/bin/nice --adjustment=5 /opt/kubelet --root-dir /data $MORE\n\
                     running_command=/opt/kubelet --root-dir /data --max-pods=9";
        let flags = KubeletFlags::read(&Reply(reply.into()));

        let names: Vec<_> = flags.after_upgrade("v1.34.3").into_keys().collect();
        assert_eq!(names, ["max-pods", "root-dir"]);
        assert_eq!(flags.value("root-dir"), Some("/data"));
    }
}
