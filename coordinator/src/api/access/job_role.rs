//! Which settings of a job an operator may use.
//!
//! The lists here name what is allowed. So a new setting needs an admin, until someone
//! has decided that it can't be used to run other code as root.

use serde::Serialize;
use serde_json::{Value, json};

/// The fields that hold settings for targets. A setting is judged alike in them and outside.
const TARGET_FIELDS: &[&str] = &["defaults", "host", "hosts", "machines", "nodes", "sources"];

/// The settings that an operator may use, each with all that is below it.
///
/// Left out is whatever names a command, a file, an image, a mirror, a proxy, a control plane or
/// more names for a certificate, and whatever is encrypted, apart from SSH credentials.
const OPERATORS_SETTINGS: &[&[&str]] = &[
    // Every kind
    &["apiVersion", "kind", "cluster", "workload", "member"],
    &["clusterUid", "idempotencyKey", "dryRun", "waive"],
    &["timeout", "concurrency", "rollout"],
    // How a host is reached
    &["name", "site", "address", "port", "user", "credential"],
    &["hostKey", "acceptNewHostKeys", "sealedCredentials"],
    // The Node
    &["labels", "taints", "removeLabels", "removeTaints", "uid"],
    &["nodeIp", "ignorePreflightErrors"],
    &["kubeletArgs.max-pods", "kubeletArgs.provider-id"],
    &["kubeletArgs.kube-reserved", "kubeletArgs.system-reserved"],
    &["kubeletArgs.eviction-hard", "kubeletArgs.cloud-provider"],
    // Join
    &["method", "readyTimeout", "approveCsrs", "recheck"],
    &["asReplacement", "install", "kubernetesBinaries"],
    &["preparation.reboot", "preparation.noProxy"],
    &["keadm.version", "keadm.namespace", "keadm.certPort"],
    &["keadm.cgroupDriver", "keadm.noMqtt"],
    // Render
    &["profile", "namespace", "recipient", "gzip", "network"],
    &["cloudProvider", "tokenTtl", "upgrade", "noInstall"],
    &["openshift.pool", "openshift.version", "openshift.dns"],
    &["openshift.keepSelinux", "openshift.keepFirewalld"],
    // Leave, HostKeys, Monitor, Nodes and Logs
    &["unreachable", "drainTimeout", "replace", "until"],
    &["selector", "since", "maxSize", "folder", "means"],
    // Upgrade, Reboot and Patch
    &["noDrain", "soak", "maxUnavailable", "to", "ifRequired"],
    &["noReboot", "rebootTimeout", "patchTimeout"],
];

/// Returns the first setting that needs an admin, in a job or in a part of one.
pub(in crate::api) fn admin_setting(settings: &impl Serialize) -> Option<String> {
    find_admin_setting("", &json!(settings))
}

fn find_admin_setting(path: &str, value: &Value) -> Option<String> {
    let mut allowed = OPERATORS_SETTINGS.iter().copied().flatten();
    if value.is_null() || allowed.clone().any(|setting| *setting == path) {
        return None;
    }
    let is_above = |setting: &&str| {
        let rest = setting.strip_prefix(path);
        rest.is_some_and(|rest| rest.starts_with('.'))
    };

    match value {
        Value::Array(items) if path.is_empty() => {
            items.iter().find_map(|item| find_admin_setting("", item))
        }
        Value::Object(fields) if path.is_empty() || allowed.any(is_above) => fields
            .iter()
            .find_map(|(name, value)| find_admin_setting(&path_of(path, name), value)),
        // This names the one field of a section such as `kubeadm`, and no key of a user's map.
        Value::Object(fields) if path == "kubeadm" => {
            fields.keys().next().map(|name| path_of(path, name))
        }
        _ => Some(path.to_owned()),
    }
}

fn path_of(parent: &str, name: &str) -> String {
    match parent {
        "" if TARGET_FIELDS.contains(&name) => String::new(),
        "" => name.to_owned(),
        _ => format!("{parent}.{name}"),
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::job::Job;

    use muster_messages::access::UserRole;
    use muster_messages::job::JobKind;

    use super::*;

    fn setting_in(kind: &str, fields: &str) -> Option<String> {
        let file = format!("apiVersion: muster/v1\nkind: {kind}\n{fields}");
        admin_setting(&Job::parse(file.as_bytes()).unwrap())
    }

    #[test]
    fn an_operator_may_run_the_example_of_each_of_their_kinds() {
        let is_for_operators = |kind: &&JobKind| kind.lowest_role() == UserRole::Operator;
        for kind in JobKind::ALL.iter().filter(is_for_operators) {
            assert_eq!(admin_setting(&Job::example(kind)), None, "{kind}");
        }
    }

    #[test]
    fn an_operator_may_use_the_usual_settings_of_a_join() {
        let fields =
            "hosts: [{address: a, name: a, labels: {commands: x}, taints: ['a:NoSchedule']}]
defaults: {user: ubuntu, kubeletArgs: {max-pods: 30}}
install: true
preparation: {reboot: true}
rollout: {canary: 1}";
        assert_eq!(setting_in("Join", fields), None);
    }

    #[test]
    fn each_way_to_run_other_code_needs_an_admin() {
        let join = |fields: &str| setting_in("Join", &format!("hosts: [{{address: a}}]\n{fields}"));
        let install = |fields: &str| join(&format!("install: true\npreparation: {{{fields}}}"));
        let render = |fields: &str| {
            let job = format!("profile: kubeadm\nmachines: [{{name: a}}]\n{fields}");
            setting_in("Render", &job)
        };
        let in_host =
            "hosts: [{address: a}, {address: b, kubeletArgs: {manifest-url: 'http://a'}}]";
        let upgrade = |fields: &str| {
            setting_in(
                "Upgrade",
                &format!("to: v1.34.3\nnodes: [{{name: a}}]\n{fields}"),
            )
        };
        let monitor = "machines: [{name: a}]\napproveCsrs: true\nbootstrapper: me";

        for (found, expected) in [
            (join("keadm: {from: 'http://a'}"), "keadm.from"),
            (join("keadm: {cloudcore: 'a:1'}"), "keadm.cloudcore"),
            (join("keadm: {certPath: /etc/cron.d}"), "keadm.certPath"),
            (
                join("keadm: {imageRepository: a/b}"),
                "keadm.imageRepository",
            ),
            (join("keadm: {set: {a.b: c}}"), "keadm.set"),
            (join("kubeadm: {apiServer: 'a:1'}"), "kubeadm.apiServer"),
            (join("runtimeEndpoint: unix:///a.sock"), "runtimeEndpoint"),
            (join("sealedSettings: {default: b}"), "sealedSettings"),
            (install("proxy: 'http://a'"), "preparation.proxy"),
            (install("pauseImage: 'a/b:1'"), "preparation.pauseImage"),
            (
                install("packageMirror: 'http://a'"),
                "preparation.packageMirror",
            ),
            (setting_in("Join", in_host), "kubeletArgs.manifest-url"),
            (render("commands: [id]"), "commands"),
            (render("files: [{path: /a, content: b}]"), "files"),
            (render("template: a"), "template"),
            (render("sealedInputs: a"), "sealedInputs"),
            (setting_in("Monitor", monitor), "bootstrapper"),
            (upgrade("check: id"), "check"),
            (upgrade("kubernetesFrom: 'http://a'"), "kubernetesFrom"),
            (upgrade("packageMirror: 'http://a'"), "packageMirror"),
            (upgrade("keadmFrom: 'http://a'"), "keadmFrom"),
            (upgrade("imageRepository: a/b"), "imageRepository"),
        ] {
            assert_eq!(found.as_deref(), Some(expected));
        }
    }

    #[test]
    fn every_allowed_setting_exists() {
        let schema = Job::schema().to_string();
        for setting in OPERATORS_SETTINGS.concat() {
            let field = match setting.split_once('.') {
                Some(("kubeletArgs", _)) => "kubeletArgs",
                Some((_, field)) => field,
                None => setting,
            };
            assert!(schema.contains(&format!("\"{field}\":{{")), "{setting}");
        }
    }
}
