//! The flags of `muster replace` that say how the new machine joins.

use muster_messages::job::{Join, Method};
use muster_messages::value::{LabelKey, LabelValue, Period, RuntimeEndpoint, Taint};

use crate::error::Result;
use crate::flags::{KeadmFlags, MethodFlags, NodeFlags, PreparationFlags, SourceFlags, parse_pair};

#[derive(clap::Args)]
pub(super) struct MachineFlags {
    /// Label to add to those of the old Node (repeatable)
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// Taint to add to those of the old Node (repeatable)
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    /// Install missing software first, such as containerd and the kubelet
    #[arg(long)]
    install: bool,
    /// Approve the kubelet's certificate signing requests that pass Muster's checks [default: as for the old machine]
    #[arg(long)]
    approve_csrs: bool,
    /// How long to wait for the new Node to become Ready [default: 5m]
    #[arg(long, value_name = "TIME")]
    ready_timeout: Option<Period>,
    /// Socket of the container runtime [default: detected on the host]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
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

impl MachineFlags {
    /// Returns a join that has no host yet, and the flags that are not part of a job.
    pub(super) fn into_parts(self) -> Result<(Join, SourceFlags)> {
        let mut join = Join::default();
        join.defaults = self.node.into_settings()?;
        join.defaults.labels = self.labels.into_iter().collect();
        join.defaults.taints = self.taints;

        join.settings = self.method.into();
        let settings = &mut join.settings;
        if self.sources.keadm_from.is_some() {
            settings.method.get_or_insert(Method::Keadm);
        }
        settings.install = self.install;
        settings.approve_csrs = self.approve_csrs;
        settings.ready_timeout = self.ready_timeout;
        settings.runtime_endpoint = self.runtime_endpoint;
        settings.preparation = self.preparation.into_preparation()?;
        self.keadm.write_into(&mut settings.keadm);

        Ok((join, self.sources))
    }
}
