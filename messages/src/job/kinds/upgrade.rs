//! The `Upgrade` job: moves nodes to another version of Kubernetes or KubeEdge.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::document::{Field, Fields};
use crate::job::common::Common;
use crate::job::maintenance::{Change, Maintenance};
use crate::value::{ImageRepository, MirrorUrl, Period, TargetVersion};

pub(super) const EXAMPLE: &str = "
to: v1.34.3
nodes: [{name: till-1, address: 192.0.2.1}]";

/// Upgrades the kubelet or edgecore of nodes. A host undoes an upgrade that is not confirmed.
pub type Upgrade = Maintenance<UpgradeSettings>;

/// The version that nodes are upgraded to, and where it comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UpgradeSettings {
    /// A Kubernetes release for a kubeadm node, or a KubeEdge release for a KubeEdge node.
    pub to: TargetVersion,
    /// A mirror of dl.k8s.io/release, for hosts with plain binaries. The default is the agent's
    /// --kubernetes-from, else dl.k8s.io.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_from: Option<MirrorUrl>,
    /// A mirror of pkgs.k8s.io, for hosts with packages. The default is the one that a host uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package_mirror: Option<MirrorUrl>,
    /// A mirror of KubeEdge's releases. The default is the agent's --keadm-from, else GitHub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keadm_from: Option<MirrorUrl>,
    /// The repository from which hosts pull KubeEdge's images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image_repository: Option<ImageRepository>,
}

impl UpgradeSettings {
    /// How long a host may take to install the new version, and again to restore the old one.
    pub const INSTALL_TIMEOUT: Period = Period::minutes(5);

    /// Returns settings with the default sources.
    pub fn new(to: TargetVersion) -> Self {
        Self {
            to,
            kubernetes_from: None,
            package_mirror: None,
            keadm_from: None,
            image_repository: None,
        }
    }

    fn read_from(fields: &mut Fields<'_>) -> Option<Self> {
        let to = fields.required("to");
        let kubernetes_from = fields.optional("kubernetesFrom");
        let package_mirror = fields.optional("packageMirror");
        let keadm_from = fields.optional("keadmFrom");
        let image_repository = fields.optional("imageRepository");

        Some(Self {
            to: to?,
            kubernetes_from,
            package_mirror,
            keadm_from,
            image_repository,
        })
    }
}

impl Change for UpgradeSettings {
    fn time_limit(&self) -> Period {
        Self::INSTALL_TIMEOUT.saturating_add(Self::INSTALL_TIMEOUT)
    }
}

pub(super) fn read(file: &Field<'_>, fields: &mut Fields<'_>, common: Common) -> Option<Upgrade> {
    let settings = UpgradeSettings::read_from(fields);
    Upgrade::read_with(file, fields, common, settings)
}
