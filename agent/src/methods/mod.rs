//! The join methods: kubeadm and keadm.
//!
//! Each method has one directory that holds all of it. The rest of the agent reaches a method only
//! through this module, and never branches on which one it is.
//!
//! | Module | What it holds |
//! |---|---|
//! | [`interface`] | The two traits that a method implements. They do no I/O |
//! | [`upgrade`] | The trait with which a method upgrades a node |
//! | [`bootstrap_token`] | Where a join's bootstrap token is minted and deleted |
//! | [`cluster`] | Finds a cluster's methods, endpoints and tokens |
//! | [`preflight`], [`ticket`] | The cluster agent's answers to a site that joins a host |
//! | [`data_loss`] | Asks for consent before a reset deletes other files |
//! | [`images`] | Gets container images to a host |
//! | [`programs`] | Gets a method's own programs to a host |
//! | [`facts`], [`preparation`], [`first_boot`] | Scripts that are built from a method's parts |
//!
//! To add a method, add its directory and follow the compiler: every match on a method is in this
//! file, in [`cluster`] or in [`programs`], and is exhaustive.

pub(crate) mod bootstrap_token;
pub(crate) mod cluster;
mod data_loss;
mod facts;
mod first_boot;
pub(crate) mod images;
mod interface;
mod keadm;
mod kubeadm;
mod kubelet_config;
pub(crate) mod preflight;
mod preparation;
pub(crate) mod programs;
mod runtime;
pub(crate) mod ticket;
mod upgrade;

use muster_messages::cluster_op::JoinEndpoint;
use muster_messages::job::Method;

pub(crate) use self::data_loss::check_reset;
pub(crate) use self::facts::{FactsQuery, read_facts};
pub(crate) use self::first_boot::FirstBoot;
pub(crate) use self::interface::{
    Candidate, ClusterAddress, Endpoint, JoinMethod, NewNode, Requirements, Reset, kubelet_argument,
};
pub(crate) use self::kubeadm::software::{FirstBinaries, Request as SoftwareRequest};
pub(crate) use self::kubelet_config::KubeletConfig;
pub(crate) use self::preparation::preparation;
pub(crate) use self::runtime::RuntimeChoice;
pub(crate) use self::upgrade::{Change, UpgradeMethod, UpgradeNode};
use crate::host::Membership;

/// The method of user-data whose job names none.
pub(crate) const USER_DATA_DEFAULT: Method = Method::Kubeadm;

/// Returns the implementation of a method.
pub(crate) fn of(method: Method) -> &'static dyn JoinMethod {
    match method {
        Method::Keadm => &keadm::Keadm,
        Method::Kubeadm => &kubeadm::Kubeadm,
    }
}

/// Returns a method's part in the upgrade of one node.
pub(crate) fn upgrade_method(method: Method) -> Box<dyn UpgradeMethod> {
    match method {
        Method::Keadm => Box::new(keadm::upgrade::KeadmUpgrade),
        Method::Kubeadm => Box::<kubeadm::upgrade::KubeadmUpgrade>::default(),
    }
}

/// Returns the implementation of the method that joins through this endpoint.
pub(crate) fn through(endpoint: &JoinEndpoint) -> &dyn Endpoint {
    match endpoint {
        JoinEndpoint::Keadm(endpoint) => endpoint,
        JoinEndpoint::Kubeadm(endpoint) => endpoint,
    }
}

/// Returns every method, starting with the one that counts if a host has joined with several.
pub(crate) fn by_precedence() -> impl Iterator<Item = Method> {
    Method::ALL.iter().copied().rev()
}

/// Returns whether a joined host trusts the CA of this endpoint, and so belongs to its cluster.
///
/// Returns `None` if the endpoint is another method's, since their hashes can't be compared.
pub(crate) fn trusts(membership: &Membership, endpoint: &JoinEndpoint) -> Option<bool> {
    if membership.method != endpoint.method() {
        return None;
    }

    let cluster_hashes = through(endpoint).ca_hashes();
    let mut host_hashes = membership.ca_hashes.iter();
    Some(host_hashes.any(|hash| cluster_hashes.contains(hash)))
}

#[cfg(test)]
mod tests {
    use muster_messages::job::JoinSettings;

    use super::*;
    use crate::host::Facts;

    #[test]
    fn kubeadms_credentials_count_before_keadms() {
        let position = |wanted| by_precedence().position(|method| method == wanted);
        assert!(position(Method::Kubeadm) < position(Method::Keadm));
    }

    #[test]
    fn no_reset_that_is_run_or_suggested_can_delete_etcds_data() {
        let facts = Facts::default();
        let mut kubeadm_resets = 0;

        for method in by_precedence().map(of) {
            let reset = method.reset(&facts);
            let clear = method.clear(&facts, &JoinSettings::default());
            let texts = [
                reset.script.text(),
                reset.description,
                clear.text(),
                method.manual_reset(),
            ];
            for line in texts.iter().flat_map(|text| text.lines()) {
                assert!(!line.contains("/var/lib/etcd"), "{line}");
                if line.contains("kubeadm reset") {
                    assert!(line.contains("--skip-phases=remove-etcd-member"), "{line}");
                    kubeadm_resets += 1;
                }
            }
        }
        assert_eq!(kubeadm_resets, 4);
    }
}
