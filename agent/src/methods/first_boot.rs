//! The scripts with which a machine joins by itself on its first boot.
//!
//! They are the same scripts that a join over SSH runs. `kinds::render` puts them in user-data.

use jiff::Timestamp;
use muster_messages::check::Waiver;
use muster_messages::cluster_op::JoinEndpoint;
use muster_messages::failure::Failure;
use muster_messages::job::{CgroupDriver, HostSettings, JoinSettings};
use muster_messages::value::NodeName;
use muster_render::{KeadmDownload, Node};

use super::interface::NewNode;
use super::preparation::preparation;
use super::{of, through};
use crate::host::{Facts, Runtime, RuntimeKind};

/// A machine that does not exist yet, and the cluster that it will join.
pub(crate) struct FirstBoot<'a> {
    pub(crate) name: &'a NodeName,
    pub(crate) host: HostSettings,
    pub(crate) settings: &'a JoinSettings,
    pub(crate) waived: &'a [Waiver],
    pub(crate) endpoint: JoinEndpoint,
    /// The cluster's CAs in PEM, if the join command needs them.
    pub(crate) cluster_ca: Option<String>,
    /// The API server's version.
    pub(crate) kubernetes: String,
    /// Where the machine downloads the method's program, if no package has it.
    pub(crate) download: Option<KeadmDownload>,
}

impl FirstBoot<'_> {
    /// Builds the machine's scripts around a token that lasts until `expires`.
    pub(crate) fn node(self, token: &str, expires: Timestamp) -> Result<Node, Failure> {
        let method = of(self.endpoint.method());
        let endpoint = through(&self.endpoint);
        let settings = self.settings;
        let facts = facts_after_preparation(&self.kubernetes);
        let node = NewNode {
            name: self.name,
            facts: &facts,
            host: &self.host,
            settings,
            waived: self.waived,
            cluster_ca: self.cluster_ca.as_deref(),
        };

        Ok(Node {
            preparation: preparation(endpoint, &facts, settings, &self.kubernetes, self.download)?,
            may_reboot: settings.preparation.reboot,
            join: endpoint.join(&node, token).text(),
            clear: method.clear(&facts, settings).text(),
            credential: method.credential_path(settings),
            version: method.version(&facts, &self.endpoint),
            server: endpoint.server().to_string(),
            ca_hashes: endpoint.ca_hashes().to_vec(),
            token: token.to_owned(),
            token_expires: format!("{expires:.0}"),
        })
    }
}

/// Returns the facts that a site would read on the machine once it has been prepared.
fn facts_after_preparation(kubernetes: &str) -> Facts {
    let containerd = Runtime::new(
        RuntimeKind::Containerd,
        "/run/containerd/containerd.sock",
        Some(CgroupDriver::Systemd),
    );

    let mut facts = Facts::default();
    facts.runtimes.push(containerd);
    // Where the preparation installs Kubernetes' packages, they have the API server's version.
    facts.system.versions = [("kubeadm".to_owned(), kubernetes.to_owned())].into();
    facts
}
