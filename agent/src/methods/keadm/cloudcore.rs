//! Checks that cloudcore would accept new edge nodes.

use muster_cluster::certificate::Certificate;
use muster_cluster::cloudcore;
use muster_messages::check::Check;
use muster_messages::failure::{Code, describe};
use muster_messages::value::HostPort;

use super::cluster::CloudSide;
use crate::roles::cluster::ClusterContext;
use crate::version;

/// Returns the checks of cloudcore for a job with this many hosts.
pub(in crate::methods) async fn checks(
    cloud: &CloudSide,
    cluster: &ClusterContext,
    hosts: usize,
) -> Vec<Check> {
    let mut checks = vec![token(cloud), certificate(cloud).await];
    checks.extend(version_skew(cloud));
    if let Some(capacity) = cloud.cloudcore.capacity() {
        checks.push(node_limit(capacity, ready_edge_nodes(cluster).await, hosts));
    }
    checks
}

fn token(cloud: &CloudSide) -> Check {
    match cloud.usable_token() {
        Ok(token) => Check::passed(
            Code::CLOUDCORE_TOKEN,
            format!("cloudcore's token is valid until {}", token.expires),
        ),
        Err(failure) => failure.into(),
    }
}

/// Connects to cloudcore as a host would, and checks the certificate that it presents.
async fn certificate(cloud: &CloudSide) -> Check {
    let address = HostPort {
        host: cloud.endpoint.cloudcore.host.clone(),
        port: cloud.endpoint.cert_port,
    };
    match cloudcore::probe(&address.to_string()).await {
        Ok((_, authority)) if authority.hash != cloud.endpoint.ca_hash => Check::failed(
            Code::CLOUDCORE_CERTIFICATE,
            format!("the CA of the cloudcore at {address} does not match this cluster's token"),
            "check --cloudcore and the kubeconfig, because they point to different clusters",
        ),
        Ok((presented, _)) => certificate_names(&presented, &address),
        Err(error) => no_answer(cloud, &describe(&error)),
    }
}

fn certificate_names(presented: &Certificate, address: &HostPort) -> Check {
    if presented.covers(&address.host) {
        return Check::passed(
            Code::CLOUDCORE_CERTIFICATE,
            format!("cloudcore answers at {address}, with a certificate for that address"),
        );
    }

    let message = format!(
        "cloudcore's certificate is for [{}], but hosts would connect to {}",
        presented.names.join(", "),
        address.host
    );
    Check::failed(
        Code::CLOUDCORE_CERTIFICATE,
        message,
        "pass one of those addresses with --cloudcore; or add this address to cloudcore's \
         advertiseAddress, delete the Secret cloudcoresecret, and restart cloudcore",
    )
}

/// Reports that the agent can't reach cloudcore.
///
/// That alone is only a warning: an agent inside the cluster often can't reach the address that
/// hosts use.
fn no_answer(cloud: &CloudSide, cause: &str) -> Check {
    if cloud.cloudcore.ready_replicas() == Some(0) {
        let namespace = &cloud.namespace;
        return Check::failed(
            Code::CLOUDCORE_ABSENT,
            format!("no pod of cloudcore is ready, and the agent {cause}"),
            format!("to see why, run `kubectl -n {namespace} describe pods -l kubeedge=cloudcore`"),
        );
    }
    Check::warning(
        Code::CLOUDCORE_CERTIFICATE,
        format!("cloudcore's certificate was not checked, because the cluster agent {cause}"),
        "if the join times out, check that the certificate includes that address",
    )
}

/// Checks that edgecore is no newer than cloudcore. Returns `None` if cloudcore's version is not
/// known.
fn version_skew(cloud: &CloudSide) -> Option<Check> {
    let cloudcore = cloud.cloudcore.image_tag()?;
    let edgecore = &cloud.endpoint.version;

    if edgecore.minor() > version::minor(cloudcore)? {
        return Some(Check::failed(
            Code::VERSION_SKEW,
            format!("edgecore {edgecore} would be newer than cloudcore {cloudcore}"),
            "upgrade cloudcore first, or remove --keadm-version",
        ));
    }
    Some(Check::passed(
        Code::VERSION_SKEW,
        format!("edgecore {edgecore} is no newer than cloudcore {cloudcore}"),
    ))
}

/// Counts the edge nodes that are Ready, or returns 0 if the Nodes can't be read.
async fn ready_edge_nodes(cluster: &ClusterContext) -> usize {
    let count = cluster.cache.read(|view| {
        view.nodes()
            .filter(|node| node.is_edge && node.not_ready.is_none())
            .count()
    });
    count.await.unwrap_or_default()
}

/// Checks that cloudcore has room for the job's hosts.
///
/// Some of those may already be connected, so the sum is only an upper bound, and only warns.
fn node_limit(capacity: usize, connected: usize, hosts: usize) -> Check {
    let message = format!(
        "cloudcore accepts {capacity} nodes; {connected} are connected, and the job has {hosts}"
    );
    let fix = "raise modules.cloudHub.nodeLimit in cloudcore's configuration, or add replicas";

    if hosts > capacity || connected >= capacity {
        Check::failed(Code::CLOUDCORE_NODE_LIMIT, message, fix)
    } else if connected + hosts > capacity {
        Check::warning(Code::CLOUDCORE_NODE_LIMIT, message, fix)
    } else {
        Check::passed(Code::CLOUDCORE_NODE_LIMIT, message)
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::check::Outcome;

    use super::node_limit;

    #[test]
    fn the_limit_fails_only_when_it_is_sure_to_be_exceeded() {
        let outcome = |connected, hosts| node_limit(10, connected, hosts).outcome;

        assert_eq!(outcome(7, 3), Outcome::Passed);
        assert_eq!(outcome(8, 3), Outcome::Warning);
        assert_eq!(outcome(10, 1), Outcome::Failed);
        assert_eq!(outcome(0, 10), Outcome::Passed);
        assert_eq!(outcome(0, 11), Outcome::Failed);
    }
}
