//! Fills in and checks the `openshift-legacy` profile. Nothing here does I/O.

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::RenderSettings;
use muster_render::Legacy;
use serde_json::{Map, Value};

const DEFAULT_CRIO_RPM: &str = "https://cbs.centos.org/kojifiles/packages/cri-o/1.13.11/1.el7/\
                                x86_64/cri-o-1.13.11-1.el7.x86_64.rpm";

/// The files that the profile writes on the machine.
pub(super) struct Files<'a> {
    pub(super) kubeconfig: &'a str,
    pub(super) ca: &'a str,
    pub(super) pull_secret: &'a str,
    pub(super) cloud_config: &'a str,
}

/// Returns the profile's values, with defaults for what the job leaves out.
pub(super) fn values(settings: &RenderSettings, files: &Files<'_>) -> Legacy {
    let openshift = &settings.openshift;
    let hyperkube_image = match &openshift.hyperkube_image {
        Some(image) => image.to_string(),
        None => default_hyperkube_image(openshift.version.as_deref().unwrap_or_default()),
    };
    let crio_rpm = openshift.crio_rpm.as_deref().unwrap_or(DEFAULT_CRIO_RPM);

    Legacy {
        hyperkube_image,
        crio_rpm: crio_rpm.to_owned(),
        dns: openshift.dns.iter().map(ToString::to_string).collect(),
        cloud_config: files.cloud_config.to_owned(),
        kubeconfig: files.kubeconfig.to_owned(),
        ca: files.ca.to_owned(),
        pull_secret: files.pull_secret.to_owned(),
        keep_selinux: openshift.keep_selinux,
        keep_firewalld: openshift.keep_firewalld,
    }
}

/// Returns the image for an OpenShift version. Its tag is the version without the last number.
fn default_hyperkube_image(version: &str) -> String {
    let (tag, _) = version.rsplit_once('.').unwrap_or_default();
    format!("quay.io/openshift/origin-hyperkube:{tag}")
}

/// Returns warnings about the profile's inputs, or fails if the pull secret can't be used.
pub(super) fn check(settings: &RenderSettings, files: &Files<'_>) -> Result<Vec<Check>, Failure> {
    let pull_secret: Map<String, Value> =
        serde_json::from_str(files.pull_secret).unwrap_or_default();
    if pull_secret.is_empty() {
        return Err(Failure::new(
            Code::RENDER_INPUT,
            "the pull secret is missing, or is not a JSON object",
            "pass it with --pull-secret FILE, or set OPENSHIFT_DOCKER_CFG",
        ));
    }

    let mut warnings = Vec::new();
    let mut warn = |message: &str, fix: &str| {
        warnings.push(Check::warning(Code::RENDER_INPUT, message, fix));
    };
    if !pull_secret.contains_key("auths") {
        warn(
            "the pull secret has no auths field",
            "download the pull secret from the Red Hat console",
        );
    }
    if files.kubeconfig.contains("client-key-data") {
        warn(
            "the kubeconfig contains a client key, which may grant administrator access",
            "use a kubeconfig with a bootstrap token",
        );
    }
    if settings.openshift.dns.is_empty() {
        warn(
            "no DNS server is set, so pods will not be able to resolve Services",
            "pass the cluster's DNS address with --dns",
        );
    }
    warn(
        "the kubelet's CSRs will need approval",
        "run `muster monitor --approve-csrs` for the machine, or approve them manually",
    );
    Ok(warnings)
}
