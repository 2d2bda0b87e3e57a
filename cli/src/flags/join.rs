//! The flags of every command that joins hosts over SSH.

use muster_messages::job::{Join, Method};
use muster_messages::value::{CredentialName, Period, RuntimeEndpoint};

use super::method::{KeadmFlags, MethodFlags};
use super::node::NodeFlags;
use super::preparation::PreparationFlags;
use super::sources::SourceFlags;
use crate::error::Result;

/// The flags that say how hosts are joined, whichever hosts those are.
#[derive(clap::Args)]
pub(crate) struct JoinFlags {
    /// Name of an SSH credential in the agent's --ssh-credentials file
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// How long to wait for a Node to become Ready after kubeadm join or keadm join [default: 5m]
    #[arg(long, value_name = "TIME")]
    ready_timeout: Option<Period>,
    /// Approve the kubelets' certificate signing requests that pass Muster's checks, now and at each renewal, and wait for the serving certificate
    #[arg(long)]
    approve_csrs: bool,
    /// Socket of the container runtime [default: detected on the host]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
    /// Install missing software first, such as containerd and the kubelet
    #[arg(long)]
    install: bool,
    /// With --install, upload the kubelet and kubeadm as plain binaries instead of installing packages. --kubernetes-from implies it
    #[arg(long)]
    kubernetes_binaries: bool,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    node: NodeFlags,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
    #[command(flatten)]
    preparation: PreparationFlags,
}

impl JoinFlags {
    /// Returns a job that has no hosts yet, and the flags that are not part of a job.
    pub(crate) fn into_parts(self) -> Result<(Join, SourceFlags)> {
        let mut join = Join::default();
        join.defaults = self.node.into_settings()?;
        join.defaults.reach.credential = self.credential;

        join.settings = self.method.into();
        let settings = &mut join.settings;
        if self.sources.keadm_from.is_some() {
            settings.method.get_or_insert(Method::Keadm);
        }
        settings.ready_timeout = self.ready_timeout;
        settings.approve_csrs = self.approve_csrs;
        settings.runtime_endpoint = self.runtime_endpoint;
        settings.install = self.install;
        settings.kubernetes_binaries =
            self.kubernetes_binaries || self.sources.kubernetes_from.is_some();
        settings.preparation = self.preparation.into_preparation()?;
        self.keadm.write_into(&mut settings.keadm);

        Ok((join, self.sources))
    }
}
