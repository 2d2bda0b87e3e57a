//! The cluster's side of the join methods: which of them a cluster allows, where hosts enter it,
//! and with what token.
//!
//! These read the API server, so they are not part of the traits. Each is one exhaustive match that
//! calls the `cluster` module of a method.

use futures::future::join_all;
use jiff::Timestamp;
use muster_cluster::{Cluster, Error};
use muster_messages::check::Check;
use muster_messages::cluster_op::JoinEndpoint;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Method};
use secrecy::SecretString;

use super::keadm::cluster::CloudSide;
use super::kubeadm::cluster::ApiServer;
use super::{keadm, kubeadm};
use crate::roles::cluster::{ClusterContext, cluster_failure};

/// Returns the methods that a cluster allows. It fails if there are none.
pub(super) async fn allowed_methods(
    api: &Cluster,
    settings: &JoinSettings,
) -> Result<Vec<Method>, Failure> {
    let detect = async |method: Method| {
        let detected = match method {
            Method::Keadm => keadm::cluster::detect(api, settings).await,
            Method::Kubeadm => kubeadm::cluster::detect(api).await,
        };
        (method, detected)
    };
    allowed_among(join_all(Method::ALL.iter().copied().map(detect)).await)
}

/// Decides which methods are allowed, from the result of looking for each.
///
/// A kubeconfig may have the permissions of one method only. So a method that it may not look for
/// counts as absent, provided that another is present.
fn allowed_among(results: Vec<(Method, Result<bool, Error>)>) -> Result<Vec<Method>, Failure> {
    let is_any_present = results.iter().any(|(_, result)| matches!(result, Ok(true)));

    let mut allowed = Vec::new();
    for (method, result) in results {
        match result {
            Ok(true) => allowed.push(method),
            Ok(false) => {}
            Err(Error::Forbidden { .. }) if is_any_present => {}
            Err(error) => return Err(cluster_failure(error)),
        }
    }

    if allowed.is_empty() {
        return Err(Failure::new(
            Code::CLUSTER_METHOD,
            "the cluster was not set up by kubeadm, and KubeEdge was not found in it",
            "install cloudcore, or set its namespace with --kubeedge-namespace",
        ));
    }
    Ok(allowed)
}

/// What a cluster has for hosts that join it with one method.
pub(crate) struct Discovery(Found);

enum Found {
    Keadm(Box<CloudSide>),
    Kubeadm(ApiServer),
}

/// Where the token for a join comes from.
pub(crate) enum TokenSource {
    /// Muster must mint a bootstrap token.
    Bootstrap,
    /// The cluster has one token for all hosts.
    Shared {
        token: SecretString,
        expires: Timestamp,
    },
}

impl Discovery {
    /// Reads the cluster's endpoint for a method.
    pub(crate) async fn read(
        api: &Cluster,
        settings: &JoinSettings,
        method: Method,
    ) -> Result<Self, Failure> {
        let found = match method {
            Method::Keadm => Found::Keadm(Box::new(CloudSide::read(api, settings).await?)),
            Method::Kubeadm => Found::Kubeadm(ApiServer::read(api, settings).await?),
        };
        Ok(Self(found))
    }

    /// Returns where and how hosts enter the cluster.
    pub(crate) fn endpoint(&self) -> JoinEndpoint {
        match &self.0 {
            Found::Keadm(cloud) => JoinEndpoint::Keadm(cloud.endpoint.clone()),
            Found::Kubeadm(server) => JoinEndpoint::Kubeadm(server.endpoint.clone()),
        }
    }

    /// Returns where a token comes from. It fails if a shared one would not outlast a join.
    pub(crate) fn token_source(&self) -> Result<TokenSource, Failure> {
        match &self.0 {
            Found::Keadm(cloud) => {
                let token = cloud.usable_token()?;
                Ok(TokenSource::Shared {
                    token: token.text.clone(),
                    expires: token.expires,
                })
            }
            Found::Kubeadm(_) => Ok(TokenSource::Bootstrap),
        }
    }

    /// Checks that the cluster would accept this many more hosts.
    pub(super) async fn checks(&self, cluster: &ClusterContext, hosts: usize) -> Vec<Check> {
        match &self.0 {
            Found::Keadm(cloud) => keadm::cloudcore::checks(cloud, cluster, hosts).await,
            Found::Kubeadm(server) => server.checks(&cluster.api).await,
        }
    }

    /// Returns the checks that still hold when a machine boots later, with its user-data.
    pub(crate) async fn first_boot_checks(&self, api: &Cluster) -> Vec<Check> {
        match &self.0 {
            Found::Keadm(_) => Vec::new(),
            Found::Kubeadm(server) => server.checks(api).await,
        }
    }

    /// Returns the cluster's CAs in PEM, if the join command needs more than their hashes.
    pub(crate) fn cluster_ca(&self) -> Option<String> {
        match &self.0 {
            Found::Keadm(_) => None,
            Found::Kubeadm(server) => server.ca_for_override().map(str::to_owned),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forbidden() -> Result<bool, Error> {
        Err(Error::Forbidden {
            operation: "read it".into(),
            reason: "no role".into(),
        })
    }

    fn allowed(
        keadm: Result<bool, Error>,
        kubeadm: Result<bool, Error>,
    ) -> Result<Vec<Method>, Code> {
        allowed_among(vec![(Method::Keadm, keadm), (Method::Kubeadm, kubeadm)])
            .map_err(|failure| failure.code)
    }

    #[test]
    fn a_cluster_allows_the_methods_that_are_found() {
        assert_eq!(
            allowed(Ok(true), Ok(true)),
            Ok(vec![Method::Keadm, Method::Kubeadm])
        );
        assert_eq!(allowed(Ok(false), Ok(true)), Ok(vec![Method::Kubeadm]));
        assert_eq!(allowed(Ok(false), Ok(false)), Err(Code::CLUSTER_METHOD));
    }

    #[test]
    fn a_forbidden_method_is_an_error_only_if_no_other_is_found() {
        assert_eq!(allowed(Ok(true), forbidden()), Ok(vec![Method::Keadm]));
        assert_eq!(allowed(forbidden(), Ok(true)), Ok(vec![Method::Kubeadm]));
        assert_eq!(
            allowed(forbidden(), Ok(false)),
            Err(Code::CLUSTER_FORBIDDEN)
        );
    }
}
