//! Gets a method's own program to a host, for the methods whose program is in no package.
//!
//! These download and upload files, so they are not part of the traits. Each is one exhaustive
//! match that calls the `install` module of a method.

use muster_messages::check::Check;
use muster_messages::cluster_op::JoinEndpoint;
use muster_messages::failure::Failure;
use muster_messages::job::JoinSettings;
use muster_render::KeadmDownload;

use super::keadm;
use crate::artifacts::ArtifactStore;
use crate::host::{Remote, System};
use crate::runtime::{Abort, Claim};

/// The program that one host needs in order to join through an endpoint.
pub(crate) struct Program<'a> {
    pub(crate) artifacts: &'a ArtifactStore,
    pub(crate) claim: &'a Claim,
    pub(crate) settings: &'a JoinSettings,
    pub(crate) endpoint: &'a JoinEndpoint,
    pub(crate) system: &'a System,
}

impl Program<'_> {
    /// Downloads the program to the agent and verifies it, for the preflight.
    pub(crate) async fn check(&self) -> Result<Option<Check>, Abort> {
        match self.installer() {
            Some(installer) => installer.check().await,
            None => Ok(None),
        }
    }

    /// Puts the program on the host, unless it is already there.
    pub(crate) async fn install(&self, host: &mut Remote) -> Result<(), Abort> {
        match self.installer() {
            Some(installer) => installer.install(host).await,
            None => Ok(()),
        }
    }

    /// Describes [`Self::install`] for a dry run, if there is anything to install.
    pub(crate) fn describe(&self) -> Option<String> {
        Some(self.installer()?.describe())
    }

    fn installer(&self) -> Option<keadm::install::Installer<'_>> {
        match self.endpoint {
            JoinEndpoint::Keadm(endpoint) => Some(keadm::install::Installer {
                artifacts: self.artifacts,
                claim: self.claim,
                mirror: self.settings.keadm.from.as_deref(),
                version: &endpoint.version,
                system: self.system,
            }),
            JoinEndpoint::Kubeadm(_) => None,
        }
    }
}

/// Returns where a machine that joins on its first boot downloads the program by itself.
pub(crate) async fn first_boot_download(
    artifacts: &ArtifactStore,
    settings: &JoinSettings,
    endpoint: &JoinEndpoint,
) -> Result<Option<KeadmDownload>, Failure> {
    match endpoint {
        JoinEndpoint::Keadm(endpoint) => {
            let mirror = settings.keadm.from.as_deref();
            let download = artifacts.keadm_download(mirror, &endpoint.version).await?;
            Ok(Some(download))
        }
        JoinEndpoint::Kubeadm(_) => Ok(None),
    }
}
