//! Proves that the host at an address is the machine behind a Node.
//!
//! Addresses are reused and disks are cloned. So the proof compares the host's machine id, the name
//! in its credentials and the CA that it trusts with what the cluster knows.

use muster_messages::cluster_op::{ClusterOp, JoinEndpoint, NodeDetail, Survey};
use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;

use crate::host::Facts;
use crate::methods;
use crate::runtime::Claim;

/// What the cluster and the host record say about a node.
pub(crate) struct Identity<'a> {
    name: &'a str,
    /// `None` if there is neither a Node nor a host record.
    machine_id: Option<&'a str>,
    /// The cluster's endpoint for the method that the host has joined with, if it is known.
    endpoint: Option<JoinEndpoint>,
}

/// How much shows that a host is a given node, when nothing contradicts it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Proof {
    /// It holds the node's credentials, from a join with this method.
    Credentials(Method),
    /// It has the node's machine id but no credentials: it was reset, or it is a clone.
    MachineId,
    /// It has no credentials, and the node has no machine id to compare. Nothing may be changed.
    Nothing,
}

impl<'a> Identity<'a> {
    /// Collects what is known about the node `name`, to compare with a host that has these facts.
    pub(crate) async fn read(
        claim: &'a Claim,
        name: &'a str,
        node: Option<&'a NodeDetail>,
        facts: &Facts,
    ) -> Result<Self, Failure> {
        let mut endpoint = None;
        if let Some(membership) = &facts.membership {
            let op = ClusterOp::Survey(Some(membership.method));
            endpoint = claim.request::<Survey>(op).await?.entrance;
        }
        Ok(Self::of(claim, name, node, endpoint))
    }

    /// Does the same as [`Self::read`], for a caller that has the cluster's endpoint.
    pub(crate) fn of(
        claim: &'a Claim,
        name: &'a str,
        node: Option<&'a NodeDetail>,
        endpoint: Option<JoinEndpoint>,
    ) -> Self {
        let reported = node.map(|node| &node.state.machine_id);
        let recorded = claim.record.as_ref().map(|it| &it.machine.machine_id);
        let machine_id = [reported, recorded]
            .into_iter()
            .flatten()
            .find(|id| !id.is_empty());

        Self {
            name,
            machine_id: machine_id.map(String::as_str),
            endpoint,
        }
    }

    /// Returns what shows that the host is this node, or fails if anything shows that it is not.
    pub(crate) fn prove(&self, facts: &Facts) -> Result<Proof, Failure> {
        self.check_machine_id(facts)?;

        let Some(membership) = &facts.membership else {
            return Ok(match self.machine_id {
                Some(_) => Proof::MachineId,
                None => Proof::Nothing,
            });
        };
        if *membership.name != *self.name {
            return Err(self.mismatch(&format!("has joined as {}", membership.name)));
        }

        let endpoint = self.endpoint.as_ref();
        match endpoint.and_then(|endpoint| methods::trusts(membership, endpoint)) {
            Some(false) => Err(Failure::new(
                Code::HOST_OTHER_CLUSTER,
                "the host has joined another cluster",
                "check the kubeconfig",
            )),
            None if self.machine_id.is_none() => {
                Err(self.mismatch("could not be verified as a member of this cluster"))
            }
            Some(true) | None => Ok(Proof::Credentials(membership.method)),
        }
    }

    /// Fails if the host has another machine id than the node. [`Self::prove`] includes this.
    pub(crate) fn check_machine_id(&self, facts: &Facts) -> Result<(), Failure> {
        if self.machine_id.is_some_and(|id| id != facts.machine_id) {
            return Err(self.mismatch(&format!("has a different machine id from {}", self.name)));
        }
        Ok(())
    }

    fn mismatch(&self, problem: &str) -> Failure {
        Failure::new(
            Code::HOST_MISMATCH,
            format!("the host at that address {problem}"),
            format!("pass the correct address, as {}=HOST", self.name),
        )
    }
}

#[cfg(test)]
impl<'a> Identity<'a> {
    /// Makes an identity without asking a cluster.
    pub(crate) fn new(
        name: &'a str,
        machine_id: Option<&'a str>,
        endpoint: Option<JoinEndpoint>,
    ) -> Self {
        Self {
            name,
            machine_id,
            endpoint,
        }
    }
}
