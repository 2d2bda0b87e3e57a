//! Works out what a bare host needs before it can join. A join over SSH and user-data share this.

use muster_messages::failure::Failure;
use muster_messages::job::{CgroupDriver, JoinSettings};
use muster_render::{KeadmDownload, Preparation};

use super::interface::Endpoint;
use crate::host::{Facts, RuntimeKind};

/// Returns what to install and configure on a host that will join through `endpoint`.
///
/// `kubernetes` is the API server's version. `download` is for a host that must fetch the method's
/// program by itself.
pub(crate) fn preparation(
    endpoint: &dyn Endpoint,
    facts: &Facts,
    settings: &JoinSettings,
    kubernetes: &str,
    download: Option<KeadmDownload>,
) -> Result<Preparation, Failure> {
    let wanted = &settings.preparation;

    let mut no_proxy = vec![endpoint.server().host.to_string()];
    no_proxy.extend(wanted.no_proxy.iter().map(ToString::to_string));

    let registry_mirrors = wanted
        .registry_mirrors
        .iter()
        .map(|(registry, url)| (registry.to_string(), url.to_string()))
        .collect();

    Ok(Preparation {
        software: endpoint.software(kubernetes, download)?,
        install: settings.install,
        has_containerd: will_use_containerd(facts, settings),
        uses_cgroupfs: settings.keadm.cgroup_driver == Some(CgroupDriver::Cgroupfs),
        proxy: wanted.proxy.as_ref().map(ToString::to_string),
        no_proxy,
        registry_mirrors,
        package_mirror: wanted.package_mirror.as_ref().map(ToString::to_string),
        containerd_mirror: wanted.containerd_mirror.as_ref().map(ToString::to_string),
        pause_image: wanted.pause_image.as_ref().map(ToString::to_string),
    })
}

/// Returns whether containerd is Muster's to install and configure: it is, unless the job names
/// another runtime or the host has another that speaks CRI.
fn will_use_containerd(facts: &Facts, settings: &JoinSettings) -> bool {
    if let Some(endpoint) = &settings.runtime_endpoint {
        return endpoint.is_containerd();
    }
    facts
        .runtimes
        .first()
        .is_none_or(|runtime| matches!(runtime.kind, RuntimeKind::Containerd | RuntimeKind::Docker))
}
