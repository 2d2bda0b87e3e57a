//! Chooses which of a host's container runtimes its node uses.

use muster_messages::job::JoinSettings;

use crate::host::{Facts, Runtime};

/// The runtimes that a join method can use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RuntimeChoice {
    /// Any runtime that speaks CRI.
    Cri,
    /// Docker if the host has it, and otherwise one that speaks CRI.
    DockerFirst,
    /// Docker alone. `program` names what has that limit.
    DockerOnly { program: &'static str },
}

impl RuntimeChoice {
    /// Returns the runtime that the node will use, if it is one that Muster recognizes.
    pub(crate) fn runtime<'a>(
        self,
        facts: &'a Facts,
        settings: &JoinSettings,
    ) -> Option<&'a Runtime> {
        let mut runtimes = facts.runtimes.iter();
        if let Some(endpoint) = &settings.runtime_endpoint {
            return runtimes.find(|runtime| runtime.listens_at(endpoint));
        }

        match self {
            Self::Cri => runtimes.find(|runtime| !runtime.is_docker()),
            Self::DockerFirst | Self::DockerOnly { .. } => runtimes
                .find(|runtime| runtime.is_docker())
                .or(facts.runtimes.first()),
        }
    }

    /// Returns the CRI endpoint that the node will use, or `None` for Docker, which has none.
    ///
    /// The join commands are always told, because kubeadm refuses to choose among several.
    pub(super) fn endpoint(self, facts: &Facts, settings: &JoinSettings) -> Option<String> {
        if let Some(endpoint) = &settings.runtime_endpoint {
            return Some(endpoint.to_string());
        }

        let runtime = self.runtime(facts, settings)?;
        if runtime.is_docker() {
            return None;
        }
        Some(format!("unix://{}", runtime.socket))
    }
}
