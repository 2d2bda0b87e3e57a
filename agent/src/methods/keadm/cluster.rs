//! Finds where keadm enters a cluster, and reads cloudcore's token.

use std::num::NonZeroU16;

use jiff::Timestamp;
use muster_cluster::cloudcore::{Cloudcore, Token, TokenError};
use muster_cluster::{Cluster, Error};
use muster_messages::cluster_op::KeadmEndpoint;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{JoinSettings, Keadm};
use muster_messages::value::{HostPort, KeadmVersion, Period};

use crate::roles::cluster::cluster_failure;

/// How long a token must still be valid. keadm pulls an image before it uses the token.
const TOKEN_MARGIN: Period = Period::minutes(5);

/// Returns whether the cluster has cloudcore.
pub(in crate::methods) async fn detect(
    api: &Cluster,
    settings: &JoinSettings,
) -> Result<bool, Error> {
    api.has_cloudcore(settings.kubeedge_namespace()).await
}

/// A cluster's cloudcore, with its endpoint and its token.
pub(in crate::methods) struct CloudSide {
    pub(in crate::methods) endpoint: KeadmEndpoint,
    pub(super) cloudcore: Cloudcore,
    pub(super) namespace: String,
    /// The token, which may have expired.
    token: Token,
}

impl CloudSide {
    /// Reads cloudcore's objects. The job's settings take precedence over what they say.
    pub(in crate::methods) async fn read(
        api: &Cluster,
        settings: &JoinSettings,
    ) -> Result<Self, Failure> {
        let namespace = settings.kubeedge_namespace();
        let cloudcore = api.cloudcore(namespace).await.map_err(cluster_failure)?;
        let token = cloudcore
            .token()
            .map_err(|error| unreadable_token(&error, namespace))?;

        Ok(Self {
            endpoint: endpoint(&cloudcore, &token, &settings.keadm)?,
            cloudcore,
            namespace: namespace.to_owned(),
            token,
        })
    }

    /// Returns cloudcore's token, or a failure if it would not outlast a join.
    pub(in crate::methods) fn usable_token(&self) -> Result<&Token, Failure> {
        check_expiry(&self.token, &self.namespace, Timestamp::now())?;
        Ok(&self.token)
    }
}

fn endpoint(
    cloudcore: &Cloudcore,
    token: &Token,
    settings: &Keadm,
) -> Result<KeadmEndpoint, Failure> {
    let (host, ports) = match &settings.cloudcore {
        Some(given) => (given.host.clone(), cloudcore.ports_beside(given.port.get())),
        None => {
            let (host, ports) = cloudcore.address().ok_or_else(no_address)?;
            (host.parse().map_err(|_| no_address())?, ports)
        }
    };
    let version = match &settings.version {
        Some(given) => given.clone(),
        None => deployed_version(cloudcore)?,
    };

    let port = NonZeroU16::new(ports.hub).ok_or_else(no_address)?;
    let cert_port = settings.cert_port.or(NonZeroU16::new(ports.cert));
    Ok(KeadmEndpoint {
        cloudcore: HostPort { host, port },
        cert_port: cert_port.ok_or_else(no_address)?,
        tunnel_port: ports.tunnel.and_then(NonZeroU16::new),
        ca_hash: token.ca_hash.clone(),
        version,
    })
}

/// Returns the release that cloudcore's image tag names.
fn deployed_version(cloudcore: &Cloudcore) -> Result<KeadmVersion, Failure> {
    let unknown = |message: &str| {
        Failure::new(
            Code::CLOUDCORE_VERSION,
            message,
            "pass the version with --keadm-version",
        )
    };

    let Some(tag) = cloudcore.image_tag() else {
        return Err(unknown(
            "cloudcore's version is unknown, because no Deployment named cloudcore could be read",
        ));
    };
    tag.parse().map_err(|_| {
        unknown(&format!(
            "cloudcore's image has the tag {tag:?}, which is not release v1.10.0 or later"
        ))
    })
}

fn check_expiry(token: &Token, namespace: &str, now: Timestamp) -> Result<(), Failure> {
    let expires = token.expires;
    if expires > TOKEN_MARGIN.after(now) {
        return Ok(());
    }

    let problem = if expires > now {
        format!("cloudcore's token expires too soon, at {expires}")
    } else {
        format!("cloudcore's token expired at {expires}")
    };
    Err(bad_token(&problem, namespace))
}

fn no_address() -> Failure {
    Failure::new(
        Code::CLOUDCORE_ADDRESS,
        "cloudcore advertises no address, and no Service exposes it outside the cluster",
        "pass its address with --cloudcore HOST:PORT",
    )
}

fn unreadable_token(error: &TokenError, namespace: &str) -> Failure {
    if *error != TokenError::Absent {
        return bad_token(&error.to_string(), namespace);
    }
    Failure::new(
        Code::CLOUDCORE_ABSENT,
        format!("cloudcore has never run in the namespace {namespace}: {error}"),
        "install cloudcore, or set its namespace with --kubeedge-namespace",
    )
}

fn bad_token(problem: &str, namespace: &str) -> Failure {
    Failure::new(
        Code::CLOUDCORE_TOKEN,
        format!("in the namespace {namespace}, {problem}"),
        format!(
            "restart cloudcore to create a new token, with `kubectl -n {namespace} rollout \
             restart deploy/cloudcore`"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks, at this second, a token that expires at second 1000.
    fn check_at(second: i64) -> Result<(), String> {
        // The claims are {"exp":1000}.
        let token = format!("{}.h.eyJleHAiOjEwMDB9.s", "0".repeat(64));
        let now = Timestamp::from_second(second).unwrap();
        check_expiry(&token.parse().unwrap(), "kubeedge", now).map_err(|failure| failure.message)
    }

    #[test]
    fn a_token_must_outlast_the_join() {
        assert_eq!(check_at(699), Ok(()));
        assert!(check_at(700).unwrap_err().contains("too soon"));

        let expired = check_at(1000).unwrap_err();
        assert!(expired.contains("expired at 1970-01-01T00:16:40Z"));
    }
}
