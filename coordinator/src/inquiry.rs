//! Questions for a cluster's agent, outside any job.

use jiff::Timestamp;
use muster_messages::api::ApiError;
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::nodes::{NodeList, NodesRequest};
use muster_messages::subject;
use muster_messages::task::{Examination, Lane, Question};
use muster_messages::value::{ClusterName, Period};
use serde::de::DeserializeOwned;

use crate::Shared;

/// Longer than the cluster's agent waits for its API server.
const ANSWER_LIMIT: Period = Period::seconds(40);

impl Shared {
    pub(crate) async fn nodes(&self, lane: &Lane, request: NodesRequest) -> Result<NodeList, ApiError> {
        Ok(self.ask(lane, &request.cluster.clone(), Question::Nodes(request)).await?)
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        lane: &Lane,
        cluster: &ClusterName,
        question: Question,
    ) -> Result<T, Failure> {
        let signed = self.signer.sign(&Examination {
            cluster: cluster.clone(),
            expires: ANSWER_LIMIT.after(Timestamp::now()),
            question,
        });
        let answer = self.bus.request(subject::examinations(lane, cluster), &signed, ANSWER_LIMIT.duration()).await;
        answer.map_err(|error| {
            tracing::debug!("{}", describe(&error));
            let message = format!("no agent of cluster {cluster} answered");
            Failure::new(Code::CLUSTER_UNREACHABLE, message, "`muster agents` lists the clusters and their agents")
        })?
    }
}
