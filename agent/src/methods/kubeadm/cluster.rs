//! Finds where kubeadm enters a cluster.
//!
//! Its token is a bootstrap token, which `methods::bootstrap_token` mints and deletes.

use std::num::NonZeroU16;

use muster_cluster::bootstrap::ClusterInfo;
use muster_cluster::{Cluster, Error};
use muster_messages::check::Check;
use muster_messages::cluster_op::KubeadmEndpoint;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::JoinSettings;
use muster_messages::value::HostPort;

use super::override_check;
use crate::roles::cluster::cluster_failure;

/// Returns whether kubeadm set the cluster up.
pub(in crate::methods) async fn detect(api: &Cluster) -> Result<bool, Error> {
    Ok(api.kubeadm_info().await?.is_some())
}

/// A cluster's API server, as `cluster-info` and the job describe it.
pub(in crate::methods) struct ApiServer {
    pub(in crate::methods) endpoint: KubeadmEndpoint,
    info: ClusterInfo,
}

impl ApiServer {
    /// Reads the ConfigMap `cluster-info`. An address in the job takes precedence over its own.
    pub(in crate::methods) async fn read(
        api: &Cluster,
        settings: &JoinSettings,
    ) -> Result<Self, Failure> {
        let Some(info) = api.kubeadm_info().await.map_err(cluster_failure)? else {
            return Err(Failure::new(
                Code::CLUSTER_METHOD,
                "the cluster does not have the ConfigMaps cluster-info and kubeadm-config, which \
                 kubeadm join needs",
                "use a cluster that kubeadm set up, or --method keadm",
            ));
        };

        let given = settings.kubeadm.api_server.clone();
        let Some(api_server) = given.or_else(|| host_and_port(&info.server)) else {
            return Err(Failure::new(
                Code::CLUSTER_BOOTSTRAP,
                format!(
                    "cluster-info has an unusable API server address, {:?}",
                    info.server
                ),
                "pass the API server's address with --api-server HOST:PORT",
            ));
        };

        let authorities = info.authorities.iter();
        let endpoint = KubeadmEndpoint {
            api_server,
            ca_key_hashes: authorities.map(|ca| ca.key_hash.clone()).collect(),
        };
        Ok(Self { endpoint, info })
    }

    /// Returns the cluster's CAs in PEM, if hosts use another address than `cluster-info` has.
    pub(in crate::methods) fn ca_for_override(&self) -> Option<&str> {
        self.is_overridden().then_some(&self.info.pem)
    }

    /// Returns the cluster's checks for kubeadm, which needs nothing but its endpoint.
    pub(in crate::methods) async fn checks(&self, api: &Cluster) -> Vec<Check> {
        let address = &self.endpoint.api_server;
        if self.is_overridden() {
            return override_check::checks(api, &self.info, address).await;
        }

        let message = format!("kubeadm finds the cluster at {address}");
        vec![Check::passed(Code::CLUSTER_BOOTSTRAP, message)]
    }

    fn is_overridden(&self) -> bool {
        host_and_port(&self.info.server).as_ref() != Some(&self.endpoint.api_server)
    }
}

/// Returns the address in an HTTPS URL, or `None` if the URL has a path, which kubeadm can't use.
fn host_and_port(url: &str) -> Option<HostPort> {
    let authority = url.strip_prefix("https://")?.trim_end_matches('/');
    let (host, port) = HostPort::split(authority).ok()?;
    Some(HostPort {
        host,
        port: port.or(NonZeroU16::new(443))?,
    })
}

#[cfg(test)]
mod tests {
    use super::host_and_port;

    #[test]
    fn the_api_server_may_have_no_port_or_an_ipv6_address() {
        let address = |url| host_and_port(url).unwrap().to_string();

        assert_eq!(address("https://api.example/"), "api.example:443");
        assert_eq!(address("https://[fd00::1]:6443"), "[fd00::1]:6443");
        assert_eq!(host_and_port("https://proxy.example/k8s/c1"), None);
    }
}
