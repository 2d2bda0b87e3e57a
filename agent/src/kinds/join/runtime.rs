//! Which of a host's container runtimes its node uses. `keadm` is that program's version, if it does the join.

use muster_messages::job::JoinSettings;
use muster_messages::value::KeadmVersion;

use crate::host::{Facts, Runtime};

/// Before KubeEdge v1.13 that is Docker wherever there is one.
pub(super) fn chosen<'a>(
    facts: &'a Facts,
    settings: &JoinSettings,
    keadm: Option<&KeadmVersion>,
) -> Option<&'a Runtime> {
    let mut runtimes = facts.runtimes.iter();
    match &settings.runtime_endpoint {
        Some(endpoint) => {
            runtimes.find(|runtime| endpoint.ends_with(runtime.socket.trim_start_matches("/var")))
        }
        None if keadm.is_some_and(|version| version.minor() < 13) => {
            runtimes.min_by_key(|runtime| runtime.name != "docker")
        }
        None => runtimes.find(|runtime| runtime.name != "docker"),
    }
}

/// Its CRI endpoint, which Docker does not have. kubeadm refuses to choose between several.
pub(super) fn endpoint(
    facts: &Facts,
    settings: &JoinSettings,
    keadm: Option<&KeadmVersion>,
) -> Option<String> {
    let found = chosen(facts, settings, keadm).filter(|runtime| runtime.name != "docker");
    settings
        .runtime_endpoint
        .as_ref()
        .map(ToString::to_string)
        .or(found.map(|runtime| format!("unix://{}", runtime.socket)))
}
