//! What must hold between a `Render` job's fields. A setting that its profile would ignore is refused.

use super::Profile::{self, Keadm, Kubeadm, Openshift, OpenshiftLegacy};
use super::{Blank, Render, RenderSettings, marks};
use crate::document::Problem;
use crate::job::is_default;
use crate::job::rules::{repeated_names, under};
use crate::value::Ip;

const NODES: &[Profile] = &[Kubeadm, Keadm];
const CLOUD_INIT: &[Profile] = &[Kubeadm, Keadm, OpenshiftLegacy];
const LEGACY: &[Profile] = &[OpenshiftLegacy];

pub(in crate::job) fn check(
    Render {
        common,
        settings,
        machines,
    }: &Render,
    positions: &[usize],
) -> Vec<Problem> {
    let mut problems = repeated_names(
        "machines",
        machines.iter().map(|machine| Some(&machine.name)),
        positions,
    );
    problems.extend(unused(settings));
    problems.extend(conflicts(settings));
    problems.extend(
        common
            .dry_run
            .then(|| Problem::new("dryRun", "a Render has no dry run")),
    );
    for (machine, position) in machines.iter().zip(positions) {
        problems.extend(under(
            &format!("machines[{position}]"),
            of_machine(machine, settings),
        ));
    }
    if let Some(version) = &settings.keadm.version {
        problems.extend(settings.keadm.problems_with(version));
    }
    problems
}

fn not_for(settings: &RenderSettings, fields: &[(&str, bool, &[Profile])]) -> Vec<Problem> {
    let ignored = fields
        .iter()
        .filter(|(_, is_set, profiles)| *is_set && !profiles.contains(&settings.profile));
    ignored
        .map(|(field, ..)| {
            Problem::new(
                *field,
                format!(
                    "the profile {} has no use for this; remove it",
                    settings.profile
                ),
            )
        })
        .collect()
}

fn unused(settings: &RenderSettings) -> Vec<Problem> {
    let openshift = &settings.openshift;
    let fields = [
        ("gzip", settings.gzip, CLOUD_INIT),
        ("upgrade", settings.upgrade, CLOUD_INIT),
        ("sshKeys", !settings.ssh_keys.is_empty(), CLOUD_INIT),
        ("labels", !settings.labels.is_empty(), NODES),
        ("taints", !settings.taints.is_empty(), NODES),
        ("files", !settings.files.is_empty(), NODES),
        ("commands", !settings.commands.is_empty(), NODES),
        (
            "tokenTtl",
            settings.token_ttl.is_some(),
            &[Kubeadm, OpenshiftLegacy],
        ),
        ("noInstall", settings.no_install, NODES),
        ("preparation", !is_default(&settings.preparation), NODES),
        (
            "runtimeEndpoint",
            settings.runtime_endpoint.is_some(),
            NODES,
        ),
        ("keadm", !is_default(&settings.keadm), &[Keadm]),
        (
            "kubeadm",
            !is_default(&settings.kubeadm),
            &[Kubeadm, OpenshiftLegacy],
        ),
        ("openshift.pool", openshift.pool.is_some(), &[Openshift]),
        (
            "openshift.configServer",
            openshift.config_server.is_some(),
            &[Openshift],
        ),
        ("openshift.version", openshift.version.is_some(), LEGACY),
        ("openshift.dns", !openshift.dns.is_empty(), LEGACY),
        (
            "openshift.hyperkubeImage",
            openshift.hyperkube_image.is_some(),
            LEGACY,
        ),
        ("openshift.crioRpm", openshift.crio_rpm.is_some(), LEGACY),
        ("openshift.keepSelinux", openshift.keep_selinux, LEGACY),
        ("openshift.keepFirewalld", openshift.keep_firewalld, LEGACY),
    ];
    not_for(settings, &fields)
}

fn conflicts(settings: &RenderSettings) -> Vec<Problem> {
    let (openshift, is_legacy) = (&settings.openshift, settings.profile == OpenshiftLegacy);
    let is_known = openshift
        .version
        .as_ref()
        .is_none_or(|version| version.starts_with("4.1.") || version.starts_with("4.2."));
    let conflicts = [
        (
            "openshift.version",
            is_legacy && openshift.version.is_none(),
            "missing; give OpenShift's version, as in v4.1.7",
        ),
        (
            "openshift.version",
            is_legacy && !is_known && openshift.hyperkube_image.is_none(),
            "this profile's kubelet flags suit 4.1 and 4.2; use the profile openshift, or name a hyperkube image",
        ),
        (
            "gzip",
            settings.gzip && settings.recipient.is_none(),
            "a Secret holds its user-data uncompressed",
        ),
        (
            "namespace",
            settings.namespace.is_some() && settings.recipient.is_some(),
            "this is only for a Secret",
        ),
    ];
    let mut problems = Problem::those_that_hold(conflicts);
    problems.extend(
        settings
            .preparation
            .unused(!settings.no_install, settings.runtime_endpoint.as_ref()),
    );
    let malformed = settings
        .files
        .iter()
        .enumerate()
        .filter(|(_, file)| file.base64 && !is_base64(&file.content));
    problems.extend(
        malformed.map(|(index, _)| {
            Problem::new(format!("files[{index}].content"), "this is not base64")
        }),
    );
    problems.extend(
        settings
            .profile
            .method()
            .into_iter()
            .flat_map(|method| marks(&settings.labels, &settings.taints).problems_with(method)),
    );
    problems
}

fn is_base64(text: &str) -> bool {
    let mut symbols = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    symbols.clone().count() % 4 == 0
        && symbols.all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

fn of_machine(
    Blank {
        labels,
        taints,
        network,
        ..
    }: &Blank,
    settings: &RenderSettings,
) -> Vec<Problem> {
    let fields = [
        ("labels", !labels.is_empty(), NODES),
        ("taints", !taints.is_empty(), NODES),
        ("network", !is_default(network), NODES),
    ];
    let mut problems = not_for(settings, &fields);
    let has_family = |gateway: &Ip| {
        network
            .addresses
            .iter()
            .any(|own| own.contains(':') == gateway.to_string().contains(':'))
    };
    if !network.addresses.is_empty() && network.gateway.is_some_and(|gateway| !has_family(&gateway))
    {
        problems.push(Problem::new(
            "network.gateway",
            "the machine has no address of this IP version",
        ));
    }
    if !is_default(network) && network.addresses.is_empty() {
        problems.push(Problem::new(
            "network.addresses",
            "missing; give the machine's address, as in 192.168.1.21/24",
        ));
    }
    problems.extend(
        settings
            .profile
            .method()
            .into_iter()
            .flat_map(|method| marks(labels, taints).problems_with(method)),
    );
    problems
}
