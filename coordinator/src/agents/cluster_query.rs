//! Queries a cluster's agent, outside any job.

use jiff::Timestamp;
use muster_bus::{Bus, Signer};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::query::SignedQuery;
use muster_messages::subject;
use muster_messages::task::QueueScope;
use muster_messages::value::{ClusterName, Managed, Period};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long to wait for an answer. It is longer than the cluster agent waits for its API server.
const ANSWER_TIMEOUT: Period = Period::seconds(40);

/// Sends signed queries to cluster agents.
#[derive(Clone)]
pub(crate) struct ClusterQueries {
    bus: Bus,
    signer: Signer,
}

impl ClusterQueries {
    pub(crate) fn new(bus: Bus, signer: Signer) -> Self {
        Self { bus, signer }
    }

    /// Asks an agent of `cluster` about that cluster, or about the one that `managed` names.
    ///
    /// `query` is a `Query` or a `NodeQuery`.
    pub(crate) async fn query<T: DeserializeOwned>(
        &self,
        lane: &QueueScope,
        cluster: &ClusterName,
        managed: Option<&Managed>,
        query: impl Serialize + DeserializeOwned,
    ) -> Result<T, Failure> {
        let signed = self.signer.sign(&SignedQuery {
            cluster: cluster.clone(),
            managed: managed.cloned(),
            expires: ANSWER_TIMEOUT.after(Timestamp::now()),
            question: query,
        });
        let subject = subject::examinations(lane, cluster);
        let timeout = ANSWER_TIMEOUT.duration();

        match self.bus.request(subject, &signed, timeout).await {
            Ok(answer) => answer,
            Err(error) => {
                tracing::debug!("{}", describe(&error));
                Err(Failure::new(
                    Code::CLUSTER_UNREACHABLE,
                    format!("no agent of cluster {cluster} answered"),
                    "run `muster agents` to see which cluster agents are online",
                ))
            }
        }
    }
}
