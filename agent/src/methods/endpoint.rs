//! Works out where and how hosts enter the cluster.

use std::num::NonZeroU16;

use jiff::Timestamp;
use muster_cluster::bootstrap::ClusterInfo;
use muster_cluster::cloudcore::{Cloudcore, Token, TokenError};
use muster_cluster::{Cluster, Error};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Keadm, Kubeadm, Method};
use muster_messages::ticket::{Entrance, KeadmEntrance, KubeadmEntrance};
use muster_messages::value::{HostPort, Period};

use crate::roles::cluster::cluster_failure;

/// keadm pulls an image before it uses the token.
const TOKEN_MARGIN: Period = Period::minutes(5);

pub(crate) struct Found {
    pub(crate) entrance: Entrance,
    /// For keadm. The token may have expired.
    pub(crate) edge: Option<(Cloudcore, Token)>,
}

pub(crate) async fn find(
    cluster: &Cluster,
    settings: &JoinSettings,
    method: Method,
) -> Result<Found, Failure> {
    let namespace = settings.kubeedge_namespace();
    match method {
        Method::Kubeadm => {
            let info = cluster.kubeadm_info().await.map_err(cluster_failure)?;
            Ok(Found {
                entrance: Entrance::Kubeadm(kubeadm(info, &settings.kubeadm)?),
                edge: None,
            })
        }
        Method::Keadm => {
            let cloudcore = cluster
                .cloudcore(namespace)
                .await
                .map_err(cluster_failure)?;
            let token = cloudcore
                .token()
                .map_err(|error| no_token(&error, namespace))?;
            Ok(Found {
                entrance: Entrance::Keadm(keadm(&cloudcore, &token, &settings.keadm)?),
                edge: Some((cloudcore, token)),
            })
        }
    }
}

/// The methods that the cluster allows, which are at least one.
pub(crate) async fn methods(cluster: &Cluster, namespace: &str) -> Result<Vec<Method>, Failure> {
    let (edge, kubeadm) = futures::join!(cluster.has_cloudcore(namespace), cluster.kubeadm_info());
    match (edge, kubeadm.map(|info| info.is_some())) {
        (Ok(true), Ok(true)) => Ok(vec![Method::Keadm, Method::Kubeadm]),
        (Ok(true), Ok(false) | Err(Error::Forbidden { .. })) => Ok(vec![Method::Keadm]),
        (Ok(false) | Err(Error::Forbidden { .. }), Ok(true)) => Ok(vec![Method::Kubeadm]),
        (Ok(false), Ok(false)) => Err(Failure::new(
            Code::CLUSTER_METHOD,
            "the cluster was not set up by kubeadm, and has no KubeEdge",
            "install cloudcore, or name its namespace with --kubeedge-namespace",
        )),
        (Err(error), _) | (_, Err(error)) => Err(cluster_failure(error)),
    }
}

fn kubeadm(info: Option<ClusterInfo>, settings: &Kubeadm) -> Result<KubeadmEntrance, Failure> {
    let info = info.ok_or_else(|| {
        let message = "the cluster lacks the ConfigMaps cluster-info and kubeadm-config, which kubeadm joins with";
        Failure::new(Code::CLUSTER_METHOD, message, "use a cluster that kubeadm set up, or --method keadm")
    })?;
    let api_server = settings
        .api_server
        .clone()
        .or_else(|| host_and_port(&info.server))
        .ok_or_else(|| {
            let message = format!("cluster-info gives the API server as {:?}", info.server);
            Failure::new(
                Code::CLUSTER_BOOTSTRAP,
                message,
                "give its address with --api-server HOST:PORT",
            )
        })?;
    Ok(KubeadmEntrance {
        api_server,
        ca_key_hashes: info.authorities.into_iter().map(|ca| ca.key_hash).collect(),
    })
}

fn host_and_port(url: &str) -> Option<HostPort> {
    let (host, port) = HostPort::split(url.strip_prefix("https://")?.trim_end_matches('/')).ok()?;
    Some(HostPort {
        host,
        port: port.or(NonZeroU16::new(443))?,
    })
}

fn no_token(error: &TokenError, namespace: &str) -> Failure {
    if *error != TokenError::Absent {
        return bad_token(&error.to_string(), namespace);
    }
    let message = format!("cloudcore has never run in the namespace {namespace}: {error}");
    Failure::new(
        Code::CLOUDCORE_ABSENT,
        message,
        "install cloudcore, or name its namespace with --kubeedge-namespace",
    )
}

pub(crate) fn check_expiry(token: &Token, namespace: &str, now: Timestamp) -> Result<(), Failure> {
    match token.expires {
        at if at > TOKEN_MARGIN.after(now) => Ok(()),
        at if at > now => Err(bad_token(
            &format!("cloudcore's token expires at {at}, too soon"),
            namespace,
        )),
        at => Err(bad_token(
            &format!("cloudcore's token expired at {at}"),
            namespace,
        )),
    }
}

fn bad_token(problem: &str, namespace: &str) -> Failure {
    let fix = format!(
        "restart cloudcore, which makes a new one: kubectl -n {namespace} rollout restart deploy/cloudcore"
    );
    Failure::new(
        Code::CLOUDCORE_TOKEN,
        format!("in the namespace {namespace}, {problem}"),
        fix,
    )
}

fn keadm(cloudcore: &Cloudcore, token: &Token, settings: &Keadm) -> Result<KeadmEntrance, Failure> {
    let no_address = || {
        let message =
            "cloudcore advertises no address, and no Service exposes it outside the cluster";
        Failure::new(
            Code::CLOUDCORE_ADDRESS,
            message,
            "give its address with --cloudcore HOST:PORT",
        )
    };
    let (host, ports) = match &settings.cloudcore {
        Some(given) => (given.host.clone(), cloudcore.ports_beside(given.port.get())),
        None => cloudcore
            .address()
            .and_then(|(host, ports)| Some((host.parse().ok()?, ports)))
            .ok_or_else(no_address)?,
    };
    let tag = cloudcore.image_tag();
    let version = settings
        .version
        .clone()
        .or_else(|| tag?.parse().ok())
        .ok_or_else(|| {
            let message = match tag {
                Some(tag) => format!(
                    "cloudcore's image has the tag {tag:?}, which is not a release from v1.10.0 on"
                ),
                None => {
                    "no Deployment named cloudcore could be read, to tell its version".to_owned()
                }
            };
            Failure::new(
                Code::CLOUDCORE_VERSION,
                message,
                "give the version with --keadm-version",
            )
        })?;
    Ok(KeadmEntrance {
        cloudcore: HostPort {
            host,
            port: NonZeroU16::new(ports.hub).ok_or_else(no_address)?,
        },
        cert_port: settings
            .cert_port
            .or(NonZeroU16::new(ports.cert))
            .ok_or_else(no_address)?,
        tunnel_port: ports.tunnel.and_then(NonZeroU16::new),
        ca_hash: token.ca_hash.clone(),
        version,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_must_outlast_the_join() {
        // The claims are {"exp":1000}.
        let at = |second| {
            let token = format!("{}.h.eyJleHAiOjEwMDB9.s", "0".repeat(64))
                .parse()
                .unwrap();
            check_expiry(&token, "kubeedge", Timestamp::from_second(second).unwrap())
                .map_err(|failure| failure.message)
        };
        assert_eq!(at(699), Ok(()));
        assert!(at(700).unwrap_err().contains("too soon"));
        assert!(
            at(1000)
                .unwrap_err()
                .contains("expired at 1970-01-01T00:16:40Z")
        );
    }

    #[test]
    fn the_api_server_may_have_no_port_or_an_ipv6_address() {
        assert_eq!(
            host_and_port("https://api.example/").unwrap().to_string(),
            "api.example:443"
        );
        assert_eq!(
            host_and_port("https://[fd00::1]:6443").unwrap().to_string(),
            "[fd00::1]:6443"
        );
        assert_eq!(host_and_port("https://proxy.example/k8s/c1"), None);
    }
}
