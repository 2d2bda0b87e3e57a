//! Checks that cloudcore would take new edge nodes.

use jiff::Timestamp;
use muster_cluster::certificate::Certificate;
use muster_cluster::cloudcore::{self, Cloudcore, Token};
use muster_messages::check::Check;
use muster_messages::failure::{Code, describe};
use muster_messages::ticket::KeadmEntrance;
use muster_messages::value::HostPort;

use super::endpoint::check_expiry;
use crate::version;

pub(super) struct CloudSide<'a> {
    pub(super) cloudcore: Cloudcore,
    pub(super) token: Token,
    pub(super) entrance: &'a KeadmEntrance,
    pub(super) namespace: &'a str,
}

impl CloudSide<'_> {
    /// `connected` edge nodes are Ready, and the job has `hosts` hosts.
    pub(super) async fn checks(&self, connected: usize, hosts: usize) -> Vec<Check> {
        let place = HostPort {
            port: self.entrance.cert_port,
            ..self.entrance.cloudcore.clone()
        };
        let certificate = match cloudcore::probe(&place.to_string()).await {
            Ok((shown, authority)) => self.certificate(&place, &shown, &authority),
            Err(error) => self.silence(&describe(&error)),
        };
        let token = match check_expiry(&self.token, self.namespace, Timestamp::now()) {
            Ok(()) => Check::passed(
                Code::CLOUDCORE_TOKEN,
                format!("cloudcore's token lasts until {}", self.token.expires),
            ),
            Err(failure) => failure.into(),
        };
        let room = self
            .cloudcore
            .capacity()
            .map(|capacity| room(capacity, connected, hosts));
        [token, certificate]
            .into_iter()
            .chain(self.skew())
            .chain(room)
            .collect()
    }

    fn certificate(&self, place: &HostPort, shown: &Certificate, authority: &Certificate) -> Check {
        if authority.hash != self.token.ca_hash {
            let message =
                format!("the cloudcore at {place} has another CA than this cluster's token");
            return Check::failed(
                Code::CLOUDCORE_CERTIFICATE,
                message,
                "check --cloudcore and the kubeconfig: they lead to different clusters",
            );
        }
        if !shown.covers(&place.host) {
            let message = format!(
                "cloudcore's certificate is for [{}], but hosts would dial {}",
                shown.names.join(", "),
                place.host
            );
            let fix = "use one of those with --cloudcore; or add this one to cloudcore's advertiseAddress, \
                       delete its Secret cloudcoresecret, and restart it";
            return Check::failed(Code::CLOUDCORE_CERTIFICATE, message, fix);
        }
        Check::passed(
            Code::CLOUDCORE_CERTIFICATE,
            format!("cloudcore answers at {place}, with a certificate for that address"),
        )
    }

    /// An agent inside the cluster may well not reach the address that hosts use.
    fn silence(&self, cause: &str) -> Check {
        if self.cloudcore.ready_replicas() == Some(0) {
            let fix = format!(
                "see why with `kubectl -n {} describe pods -l kubeedge=cloudcore`",
                self.namespace
            );
            return Check::failed(
                Code::CLOUDCORE_ABSENT,
                format!("no pod of cloudcore is ready, and the agent {cause}"),
                fix,
            );
        }
        let message =
            format!("cloudcore's certificate is unchecked, since the cluster's agent {cause}");
        Check::warning(
            Code::CLOUDCORE_CERTIFICATE,
            message,
            "if the join times out, check that it has that address",
        )
    }

    fn skew(&self) -> Option<Check> {
        let (cloud, edge) = (self.cloudcore.image_tag()?, &self.entrance.version);
        Some(if edge.minor() > version::minor(cloud)? {
            let fix = "upgrade cloudcore first, or leave out --keadm-version";
            Check::failed(
                Code::VERSION_SKEW,
                format!("edgecore {edge} would be newer than cloudcore {cloud}"),
                fix,
            )
        } else {
            Check::passed(
                Code::VERSION_SKEW,
                format!("edgecore {edge} is no newer than cloudcore {cloud}"),
            )
        })
    }
}

/// Some of the job's hosts may be among the connected, so their sum is only an upper bound.
fn room(capacity: usize, connected: usize, hosts: usize) -> Check {
    let message = format!(
        "cloudcore takes {capacity} nodes; {connected} are connected, and the job has {hosts}"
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
    #[test]
    fn the_limit_fails_only_when_it_is_sure_to_be_passed() {
        let outcomes = [(7, 3), (8, 3), (10, 1), (0, 10), (0, 11)]
            .map(|(connected, hosts)| super::room(10, connected, hosts).outcome.to_string());
        assert_eq!(
            outcomes,
            ["passed", "warning", "failed", "passed", "failed"]
        );
    }
}
