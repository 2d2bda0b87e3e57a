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

use super::failure;

/// keadm pulls an image before it uses the token.
const TOKEN_MARGIN: Period = Period::minutes(5);

/// The entrance, with cloudcore's token if it is keadm's.
pub(super) async fn find(cluster: &Cluster, settings: &JoinSettings) -> Result<(Entrance, Option<Token>), Failure> {
    let namespace = settings.keadm.namespace.as_deref().unwrap_or("kubeedge");
    let method = match settings.chosen_method() {
        Some(method) => method,
        None => only_method(cluster, namespace).await?,
    };
    match method {
        Method::Kubeadm => {
            Ok((Entrance::Kubeadm(kubeadm(cluster.kubeadm_info().await.map_err(failure)?, &settings.kubeadm)?), None))
        }
        Method::Keadm => {
            let cloudcore = cluster.cloudcore(namespace).await.map_err(failure)?;
            let token = usable(cloudcore.token(), namespace, Timestamp::now())?;
            Ok((Entrance::Keadm(keadm(&cloudcore, &token, &settings.keadm)?), Some(token)))
        }
    }
}

async fn only_method(cluster: &Cluster, namespace: &str) -> Result<Method, Failure> {
    let (edge, kubeadm) = futures::join!(cluster.has_cloudcore(namespace), cluster.kubeadm_info());
    let refuse = |message: &str, fix| Err(Failure::new(Code::CLUSTER_METHOD, message, fix));
    match (edge, kubeadm.map(|info| info.is_some())) {
        (Ok(true), Ok(true)) => refuse("the cluster allows both keadm and kubeadm", "choose one with --method"),
        (Ok(true), Ok(false) | Err(Error::Forbidden { .. })) => Ok(Method::Keadm),
        (Ok(false) | Err(Error::Forbidden { .. }), Ok(true)) => Ok(Method::Kubeadm),
        (Ok(false), Ok(false)) => refuse(
            "the cluster was not set up by kubeadm, and has no KubeEdge",
            "install cloudcore, or name its namespace with --kubeedge-namespace",
        ),
        (Err(error), _) | (_, Err(error)) => Err(failure(error)),
    }
}

fn kubeadm(info: Option<ClusterInfo>, settings: &Kubeadm) -> Result<KubeadmEntrance, Failure> {
    let info = info.ok_or_else(|| {
        let message = "the cluster lacks the ConfigMaps cluster-info and kubeadm-config, which kubeadm joins with";
        Failure::new(Code::CLUSTER_METHOD, message, "use a cluster that kubeadm set up, or --method keadm")
    })?;
    let api_server = settings.api_server.clone().or_else(|| host_and_port(&info.server)).ok_or_else(|| {
        let message = format!("cluster-info gives the API server as {:?}", info.server);
        Failure::new(Code::CLUSTER_BOOTSTRAP, message, "give its address with --api-server HOST:PORT")
    })?;
    Ok(KubeadmEntrance { api_server, ca_key_hashes: info.authorities.into_iter().map(|ca| ca.key_hash).collect() })
}

fn host_and_port(url: &str) -> Option<HostPort> {
    let (host, port) = HostPort::split(url.strip_prefix("https://")?.trim_end_matches('/')).ok()?;
    Some(HostPort { host, port: port.or(NonZeroU16::new(443))? })
}

fn usable(token: Result<Token, TokenError>, namespace: &str, now: Timestamp) -> Result<Token, Failure> {
    let restart =
        format!("restart cloudcore, which makes a new one: kubectl -n {namespace} rollout restart deploy/cloudcore");
    let (problem, fix) = match token {
        Ok(token) if token.expires > TOKEN_MARGIN.after(now) => return Ok(token),
        Ok(token) if token.expires > now => {
            (format!("cloudcore's token expires at {}, too soon", token.expires), restart)
        }
        Ok(token) => (format!("cloudcore's token expired at {}", token.expires), restart),
        Err(error @ TokenError::Absent) => {
            (error.to_string(), "start cloudcore, or name its namespace with --kubeedge-namespace".to_owned())
        }
        Err(error) => (error.to_string(), restart),
    };
    Err(Failure::new(Code::CLOUDCORE_TOKEN, format!("in the namespace {namespace}, {problem}"), fix))
}

fn keadm(cloudcore: &Cloudcore, token: &Token, settings: &Keadm) -> Result<KeadmEntrance, Failure> {
    let no_address = || {
        let message = "cloudcore advertises no address, and no Service exposes it outside the cluster";
        Failure::new(Code::CLOUDCORE_ADDRESS, message, "give its address with --cloudcore HOST:PORT")
    };
    let (host, ports) = match &settings.cloudcore {
        Some(given) => (given.host.clone(), cloudcore.ports_beside(given.port.get())),
        None => {
            cloudcore.address().and_then(|(host, ports)| Some((host.parse().ok()?, ports))).ok_or_else(no_address)?
        }
    };
    let tag = cloudcore.image_tag();
    let version = settings.version.clone().or_else(|| tag?.parse().ok()).ok_or_else(|| {
        let message = match tag {
            Some(tag) => format!("cloudcore's image has the tag {tag:?}, which is not a release from v1.10.0 on"),
            None => "no Deployment named cloudcore could be read, to tell its version".to_owned(),
        };
        Failure::new(Code::CLOUDCORE_VERSION, message, "give the version with --keadm-version")
    })?;
    Ok(KeadmEntrance {
        cloudcore: HostPort { host, port: NonZeroU16::new(ports.hub).ok_or_else(no_address)? },
        cert_port: settings.cert_port.or(NonZeroU16::new(ports.cert)).ok_or_else(no_address)?,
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
            let token = format!("{}.h.eyJleHAiOjEwMDB9.s", "0".repeat(64)).parse();
            usable(token, "kubeedge", Timestamp::from_second(second).unwrap())
                .map(drop)
                .map_err(|failure| failure.message)
        };
        assert_eq!(at(699), Ok(()));
        assert!(at(700).unwrap_err().contains("too soon"));
        assert!(at(1000).unwrap_err().contains("expired at 1970-01-01T00:16:40Z"));
    }

    #[test]
    fn the_api_server_may_have_no_port_or_an_ipv6_address() {
        assert_eq!(host_and_port("https://api.example/").unwrap().to_string(), "api.example:443");
        assert_eq!(host_and_port("https://[fd00::1]:6443").unwrap().to_string(), "[fd00::1]:6443");
        assert_eq!(host_and_port("https://proxy.example/k8s/c1"), None);
    }
}
