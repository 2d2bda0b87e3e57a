//! Gets the kubelet and kubeadm to a host, in the form in which the host has installed them.
//!
//! | Step | Done by | Changes on the host |
//! |---|---|---|
//! | Find out how the programs are installed | [`Installation::read`] | Nothing |
//! | Find and verify the new ones | [`Replacement::find`] | Nothing |
//! | Upload them, and keep a copy of the old ones | [`Replacement::stage`] | Only Muster's own files |
//! | Install them, or restore the old ones | The script [`INSTALLER`], with no network | The programs |
//!
//! A package manager never downloads anything. It is shown a copy of the repository's index, which
//! it verifies, and it names the files to fetch. So a host needs no route to the repository.

mod apt;
mod binaries;
mod dnf;
mod host_source;
mod installation;
mod manager;
mod new_file;
mod packages;
mod replacement;
mod repository;
mod space;

pub(crate) use self::binaries::FirstBinaries;
pub(crate) use self::installation::Installation;
pub(crate) use self::replacement::Replacement;
use crate::artifacts::ArtifactStore;
use crate::host::System;
use crate::runtime::Claim;

/// Where a host keeps the new packages and the old ones.
const DIRECTORY: &str = "/var/lib/muster/software";

/// The script that [`Replacement::stage`] leaves on a host. `installer.sh` lists its commands.
pub(crate) const INSTALLER: &str = "/var/lib/muster/software/installer";

/// The version of Kubernetes that a task wants on its host. The task's job says where to get it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) artifacts: &'a ArtifactStore,
    pub(crate) claim: &'a Claim,
    pub(crate) system: &'a System,
    /// Such as `v1.34.3`.
    pub(crate) version: &'a str,
}
