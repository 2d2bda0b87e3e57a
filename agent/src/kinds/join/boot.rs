//! A join that a machine runs by itself on its first boot, made of the same scripts as one over SSH.

use jiff::Timestamp;
use muster_messages::call::Intent;
use muster_messages::failure::Failure;
use muster_messages::job::{CgroupDriver, HostSettings, JoinSettings};
use muster_messages::ticket::Entrance;
use muster_messages::value::NodeName;
use muster_render::{KeadmDownload, Node};

use super::execute::{clearing, joining};
use super::plan::Plan;
use super::prepare::preparation;
use crate::host::{Facts, Runtime, System};

pub(crate) struct FirstBoot<'a> {
    pub(crate) name: &'a NodeName,
    pub(crate) host: HostSettings,
    pub(crate) settings: &'a JoinSettings,
    pub(crate) entrance: Entrance,
    /// The API server's version.
    pub(crate) kubernetes: String,
    pub(crate) keadm: Option<KeadmDownload>,
}

impl FirstBoot<'_> {
    pub(crate) fn node(self, token: &str, expires: Timestamp) -> Result<Node, Failure> {
        let Self {
            name,
            host,
            settings,
            entrance,
            kubernetes,
            keadm,
        } = self;
        let (version, server, ca_hashes, credential) = match &entrance {
            Entrance::Kubeadm(entrance) => {
                let credential = "/var/lib/kubelet/pki/kubelet-client-current.pem".to_owned();
                (
                    kubernetes.clone(),
                    entrance.api_server.to_string(),
                    entrance.ca_key_hashes.clone(),
                    credential,
                )
            }
            Entrance::Keadm(entrance) => {
                let credential = format!(
                    "{}/server.crt",
                    settings
                        .keadm
                        .cert_path
                        .as_deref()
                        .unwrap_or("/etc/kubeedge/certs")
                );
                (
                    entrance.version.to_string(),
                    entrance.cloudcore.to_string(),
                    vec![entrance.ca_hash.clone()],
                    credential,
                )
            }
        };
        let plan = Plan {
            intent: Intent::Join,
            name: name.clone(),
            method: entrance.method(),
            entrance,
            facts: once_prepared(&kubernetes),
        };
        Ok(Node {
            preparation: preparation(&plan, settings, &kubernetes, keadm)?,
            may_reboot: settings.preparation.reboot,
            join: joining(&plan, &plan.entrance, &host, settings, token).text(),
            clear: clearing(&plan, settings, plan.method).text(),
            token: token.to_owned(),
            token_expires: format!("{expires:.0}"),
            credential,
            version,
            server,
            ca_hashes,
        })
    }
}

/// What a site would read on the machine after its preparation.
fn once_prepared(kubernetes: &str) -> Facts {
    let (name, socket) = (
        "containerd".to_owned(),
        "/run/containerd/containerd.sock".to_owned(),
    );
    Facts {
        runtimes: vec![Runtime {
            name,
            socket,
            cgroup_driver: Some(CgroupDriver::Systemd),
        }],
        system: System {
            kubeadm_version: kubernetes.to_owned(),
            ..System::default()
        },
        ..Facts::default()
    }
}
