//! The rules between a `Render` job's fields. A setting that the profile would ignore is refused.

use super::machine::RenderTarget;
use super::settings::Profile::{self, Keadm, Kubeadm, Openshift, OpenshiftLegacy};
use super::settings::RenderSettings;
use crate::document::Problem;
use crate::job::is_default;
use crate::job::target::HostSettings;
use crate::value::Ip;
use crate::value::method::Method;

/// The profiles whose machines join with kubeadm or keadm.
const JOINING: &[Profile] = &[Kubeadm, Keadm];
const CLOUD_INIT: &[Profile] = &[Kubeadm, Keadm, OpenshiftLegacy];
const WITH_TOKEN: &[Profile] = &[Kubeadm, OpenshiftLegacy];
const LEGACY: &[Profile] = &[OpenshiftLegacy];

/// Returns the problems of the settings that all machines share.
pub(super) fn check_settings(settings: &RenderSettings) -> Vec<Problem> {
    let mut problems = ignored_settings(settings);
    problems.extend(check_legacy_version(settings));

    if settings.gzip && settings.recipient.is_none() {
        let reason = "user-data that is stored in a Secret can't be compressed";
        problems.push(Problem::new("gzip", reason));
    }
    if settings.namespace.is_some() && settings.recipient.is_some() {
        problems.push(Problem::new(
            "namespace",
            "this applies only when the user-data is stored in a Secret",
        ));
    }

    if settings.no_install {
        problems.extend(settings.preparation.problems_without_install());
    }
    let runtime = settings.runtime_endpoint.as_ref();
    problems.extend(settings.preparation.problems_with_runtime(runtime));

    for (index, file) in settings.files.iter().enumerate() {
        if file.base64 && !is_base64(&file.content) {
            let field = format!("files[{index}].content");
            problems.push(Problem::new(field, "this is not base64"));
        }
    }
    if let Some(method) = settings.profile.method() {
        problems.extend(check_host_settings(
            &settings.shared_settings(),
            "NAME",
            method,
        ));
    }
    problems
}

/// Returns the problems of one machine's own settings.
pub(super) fn check_machine(machine: &RenderTarget, profile: Profile) -> Vec<Problem> {
    let network = &machine.network;

    let mut ignored = Ignored::by(profile);
    ignored.check("labels", &machine.labels, JOINING);
    ignored.check("taints", &machine.taints, JOINING);
    ignored.check("nodeIp", &machine.node_ip, JOINING);
    ignored.check("kubeletArgs", &machine.kubelet_args, JOINING);
    ignored.check(
        "ignorePreflightErrors",
        &machine.ignore_preflight_errors,
        JOINING,
    );
    ignored.check("network", network, JOINING);
    let mut problems = ignored.problems;

    let has_address_for = |gateway: Ip| {
        let mut addresses = network.addresses.iter();
        addresses.any(|address| address.contains(':') == gateway.0.is_ipv6())
    };
    if network.addresses.is_empty() {
        if !is_default(network) {
            let fix = "missing; set the machine's address, such as 192.168.1.21/24";
            problems.push(Problem::new("network.addresses", fix));
        }
    } else if !network.gateway.is_none_or(has_address_for) {
        let reason = "the machine has no address in the gateway's IP family";
        problems.push(Problem::new("network.gateway", reason));
    }

    if let Some(method) = profile.method() {
        let host = machine.own_settings();
        problems.extend(check_host_settings(&host, &machine.name, method));
    }
    problems
}

/// Returns a problem for each setting that a machine can't apply by itself.
///
/// `name` stands for the machine in the suggested command.
fn check_host_settings(host: &HostSettings, name: &str, method: Method) -> Vec<Problem> {
    let mut problems = host.problems_with(method);

    for (key, value) in host.labels_through_api(method) {
        if !key.is_control_plane_role() {
            let fix = format!(
                "a kubelet is not allowed to set this label; add --monitor to `muster render`, \
                 which sets it once the Node is Ready; or remove it here, and run `muster monitor \
                 {name}= --label {key}={value}` before the machine boots"
            );
            problems.push(Problem::new(format!("labels.{key}"), fix));
        }
    }
    problems
}

/// Collects a problem for each setting that one profile would ignore.
struct Ignored {
    profile: Profile,
    problems: Vec<Problem>,
}

impl Ignored {
    fn by(profile: Profile) -> Self {
        Self {
            profile,
            problems: Vec::new(),
        }
    }

    /// Adds a problem if `value` is set and the profile is not among those that use it.
    fn check<T: Default + PartialEq>(&mut self, field: &str, value: &T, used_by: &[Profile]) {
        if !is_default(value) && !used_by.contains(&self.profile) {
            let profile = self.profile;
            let fix = format!("the profile {profile} does not use this; remove it");
            self.problems.push(Problem::new(field, fix));
        }
    }
}

fn ignored_settings(settings: &RenderSettings) -> Vec<Problem> {
    let mut ignored = Ignored::by(settings.profile);
    ignored.check("gzip", &settings.gzip, CLOUD_INIT);
    ignored.check("upgrade", &settings.upgrade, CLOUD_INIT);
    ignored.check("sshKeys", &settings.ssh_keys, CLOUD_INIT);
    ignored.check("labels", &settings.labels, JOINING);
    ignored.check("taints", &settings.taints, JOINING);
    ignored.check("kubeletArgs", &settings.kubelet_args, JOINING);
    ignored.check(
        "ignorePreflightErrors",
        &settings.ignore_preflight_errors,
        JOINING,
    );
    ignored.check("files", &settings.files, JOINING);
    ignored.check("commands", &settings.commands, JOINING);
    ignored.check("tokenTtl", &settings.token_ttl, WITH_TOKEN);
    ignored.check("noInstall", &settings.no_install, JOINING);
    ignored.check("preparation", &settings.preparation, JOINING);
    ignored.check("runtimeEndpoint", &settings.runtime_endpoint, JOINING);
    ignored.check("keadm", &settings.keadm, &[Keadm]);
    ignored.check("kubeadm", &settings.kubeadm, WITH_TOKEN);

    let own = &settings.openshift;
    ignored.check("openshift.pool", &own.pool, &[Openshift]);
    ignored.check("openshift.configServer", &own.config_server, &[Openshift]);
    ignored.check("openshift.version", &own.version, LEGACY);
    ignored.check("openshift.dns", &own.dns, LEGACY);
    ignored.check("openshift.hyperkubeImage", &own.hyperkube_image, LEGACY);
    ignored.check("openshift.crioRpm", &own.crio_rpm, LEGACY);
    ignored.check("openshift.keepSelinux", &own.keep_selinux, LEGACY);
    ignored.check("openshift.keepFirewalld", &own.keep_firewalld, LEGACY);
    ignored.problems
}

/// Returns a problem if the legacy profile lacks a version that its kubelet flags work with.
fn check_legacy_version(settings: &RenderSettings) -> Option<Problem> {
    if settings.profile != OpenshiftLegacy {
        return None;
    }
    let Some(version) = &settings.openshift.version else {
        let fix = "missing; set the OpenShift version, such as v4.1.7";
        return Some(Problem::new("openshift.version", fix));
    };

    let is_supported = version.starts_with("4.1.") || version.starts_with("4.2.");
    if is_supported || settings.openshift.hyperkube_image.is_some() {
        return None;
    }
    let fix = "this profile supports only OpenShift 4.1 and 4.2; use the profile openshift, or \
               set a hyperkube image";
    Some(Problem::new("openshift.version", fix))
}

fn is_base64(text: &str) -> bool {
    let mut symbols = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    symbols.clone().count() % 4 == 0
        && symbols.all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
