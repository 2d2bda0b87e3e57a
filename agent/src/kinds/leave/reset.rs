//! Decides what to reset on a leaving node's host, resets it, and checks the result.

use muster_messages::check::Check;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;

use crate::host::{Detached, Facts, Launch, Limits, Remote};
use crate::methods::{self, FactsQuery};
use crate::node_ops::identity::{Identity, Proof};
use crate::runtime::{Abort, Claim};

/// The reset of one host.
pub(super) struct ResetPlan {
    /// The methods whose joins are undone, in order. There is at least one.
    methods: Vec<Method>,
    /// The host before the reset.
    facts: Facts,
}

impl ResetPlan {
    /// Plans the reset of a host, or returns `None` if it has nothing that may be removed.
    ///
    /// It fails if the host is not the node's, or runs a control plane.
    pub(super) fn new(facts: &Facts, identity: &Identity<'_>) -> Result<Option<Self>, Failure> {
        // A wrong address is the more useful thing to hear, whatever runs there.
        identity.check_machine_id(facts)?;
        for method in methods::by_precedence() {
            methods::of(method).refuse_control_plane(facts)?;
        }

        let methods = match identity.prove(facts)? {
            Proof::Credentials(method) => vec![method],
            Proof::MachineId => Method::ALL
                .iter()
                .copied()
                .filter(|method| facts.has_traces_of(*method))
                .collect(),
            Proof::Nothing => Vec::new(),
        };
        if methods.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            methods,
            facts: facts.clone(),
        }))
    }

    /// Describes the reset, in words that follow "on the host".
    pub(super) fn describe(&self) -> String {
        let steps: Vec<_> = self.resets().map(|reset| reset.description).collect();
        steps.join(", and ")
    }

    /// Returns a failed check for each reset that would delete files that no join has created.
    pub(super) fn checks(&self) -> impl Iterator<Item = Check> {
        self.methods
            .iter()
            .filter_map(|method| methods::check_reset(&self.facts, *method))
    }

    /// Resets the host, and fails unless all that the joins left is gone.
    pub(super) async fn run(&self, host: &mut Remote, claim: &Claim) -> Result<(), Abort> {
        let message = format!("on the host: {}", self.describe());
        claim.step(Step::Reset, message).await?;

        let Detached::Exited { output, .. } = host.run_detached(&self.launch(claim)).await? else {
            let reason =
                "found that the reset was interrupted, or that another task is running on the host";
            return Err(Abort::Retry(reason.to_owned()));
        };

        // The reset commands exit with 0 after most failures, so only the host itself can tell.
        let after = methods::read_facts(host, claim, &FactsQuery::default()).await?;
        let leftovers = self.leftovers(&after).join(", ");
        if leftovers.is_empty() {
            return Ok(());
        }
        let failure = Failure::new(
            Code::RESET_FAILED,
            format!("after its reset, the host still has {leftovers}"),
            "remove that manually, then run the job again",
        );
        Err(failure.with_evidence(output).into())
    }

    fn launch(&self, claim: &Claim) -> Launch<'_> {
        let scripts: Vec<_> = self.resets().map(|reset| reset.script.subshell()).collect();
        Launch {
            marker: format!("left attempt={}", claim.marker_id()),
            replaces: &self.facts.history.marker,
            commands: scripts.join("\n"),
            limits: Limits::default(),
        }
    }

    fn resets(&self) -> impl Iterator<Item = methods::Reset> {
        self.methods
            .iter()
            .map(|method| methods::of(*method).reset(&self.facts))
    }

    /// Returns what the reset should have removed from a host, but did not.
    fn leftovers<'a>(&self, after: &'a Facts) -> Vec<&'a str> {
        let mut leftovers: Vec<_> = after
            .traces
            .iter()
            .filter(|trace| self.methods.contains(&trace.method))
            .map(|trace| trace.description.as_str())
            .collect();

        let had_kubelet = self
            .methods
            .iter()
            .any(|method| methods::of(*method).runs_kubelet());
        if had_kubelet && after.system.is_kubelet_port_in_use {
            leftovers.push("a running kubelet");
        }
        leftovers
    }
}

#[cfg(test)]
mod tests {
    use muster_messages::cluster_op::{JoinEndpoint, KubeadmEndpoint};

    use super::*;
    use crate::host::{Membership, ServingCertificate, Trace};

    /// A host with the machine id `id`, no credentials and one leftover.
    fn host_with(method: Method, trace: &str) -> Facts {
        Facts {
            machine_id: "id".into(),
            traces: vec![Trace {
                method,
                description: trace.into(),
            }],
            ..Facts::default()
        }
    }

    fn joined_as(name: &str, ca_hash: &str) -> Facts {
        Facts {
            membership: Some(Membership {
                method: Method::Kubeadm,
                name: name.parse().unwrap(),
                ca_hashes: vec![ca_hash.into()],
                service_state: String::new(),
                serving_certificate: ServingCertificate::SelfSigned,
            }),
            ..host_with(Method::Kubeadm, "a file")
        }
    }

    /// The node `n` in a cluster whose CA has the hash `ca`.
    fn node(machine_id: Option<&str>) -> Identity<'_> {
        let endpoint = JoinEndpoint::Kubeadm(KubeadmEndpoint {
            api_server: "a:1".parse().unwrap(),
            ca_key_hashes: vec!["ca".into()],
        });
        Identity::new("n", machine_id, Some(endpoint))
    }

    fn node_with_unknown_ca(machine_id: Option<&str>) -> Identity<'_> {
        Identity::new("n", machine_id, None)
    }

    fn to_reset(facts: &Facts, identity: Identity<'_>) -> Result<Vec<Method>, Code> {
        match ResetPlan::new(facts, &identity) {
            Ok(plan) => Ok(plan.map(|plan| plan.methods).unwrap_or_default()),
            Err(failure) => Err(failure.code),
        }
    }

    #[test]
    fn the_machine_id_or_the_ca_is_proof_enough() {
        let joined = joined_as("n", "ca");
        let half_reset = host_with(Method::Kubeadm, "a file");
        let kubeadm = Ok(vec![Method::Kubeadm]);

        assert_eq!(to_reset(&joined, node_with_unknown_ca(Some("id"))), kubeadm);
        assert_eq!(to_reset(&joined, node(None)), kubeadm);
        assert_eq!(
            to_reset(&half_reset, node_with_unknown_ca(Some("id"))),
            kubeadm
        );
    }

    #[test]
    fn a_host_is_not_reset_without_proof_that_it_is_the_node() {
        let joined = joined_as("n", "ca");
        let mismatch = Err(Code::HOST_MISMATCH);

        assert_eq!(to_reset(&joined, node(Some("other"))), mismatch);
        assert_eq!(to_reset(&joined, node_with_unknown_ca(None)), mismatch);
        assert_eq!(
            to_reset(&joined_as("clone", "ca"), node(Some("id"))),
            mismatch
        );
        assert_eq!(
            to_reset(&joined_as("n", "elsewhere"), node(Some("id"))),
            Err(Code::HOST_OTHER_CLUSTER)
        );
        assert_eq!(
            to_reset(&host_with(Method::Kubeadm, "a file"), node(None)),
            Ok(Vec::new())
        );
    }

    #[test]
    fn a_control_plane_is_never_reset() {
        let mut cloud_side = host_with(Method::Keadm, "/etc/kubeedge");
        cloud_side.system.running.push("cloudcore".into());
        let mut etcd = joined_as("n", "ca");
        etcd.traces[0].description = "/etc/kubernetes/manifests/etcd.yaml".into();

        for host in [cloud_side, etcd] {
            assert_eq!(
                to_reset(&host, node(Some("id"))),
                Err(Code::NODE_CONTROL_PLANE)
            );
        }
    }
}
