//! Questions for a cluster's agent, outside any job.

use std::collections::BTreeSet;

use jiff::Timestamp;
use muster_messages::api::{ApiError, Page};
use muster_messages::clusters::{ClusterStatus, ClustersRequest};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::nodes::{NodeList, NodesRequest};
use muster_messages::subject;
use muster_messages::task::{Examination, Lane, Question, Role};
use muster_messages::value::{ClusterName, Managed, Period};
use serde::de::DeserializeOwned;

use crate::Shared;

/// Longer than the cluster's agent waits for its API server.
const ANSWER_LIMIT: Period = Period::seconds(40);

impl Shared {
    pub(crate) async fn nodes(
        &self,
        lane: &Lane,
        request: NodesRequest,
    ) -> Result<NodeList, ApiError> {
        Ok(self
            .ask(
                lane,
                &request.cluster,
                request.managed.as_ref(),
                Question::Nodes(request.clone()),
            )
            .await?)
    }

    pub(crate) async fn clusters(
        &self,
        lane: &Lane,
        request: ClustersRequest,
    ) -> Page<ClusterStatus> {
        let known = self
            .presence
            .list_in(lane)
            .into_iter()
            .map(|agent| agent.role);
        let known = known.filter_map(|role| {
            if let Role::Cluster(name) = role {
                Some(name)
            } else {
                None
            }
        });
        let names: BTreeSet<_> = request
            .cluster
            .map_or_else(|| known.collect(), |name| [name].into());
        let ask = async |name: ClusterName| {
            let answer = self.ask(lane, &name, None, Question::Clusters).await;
            answer.unwrap_or_else(|failure| vec![ClusterStatus::unreached(name, None, failure)])
        };
        Page {
            items: futures::future::join_all(names.into_iter().map(ask))
                .await
                .concat(),
            next: None,
        }
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        lane: &Lane,
        cluster: &ClusterName,
        managed: Option<&Managed>,
        question: Question,
    ) -> Result<T, Failure> {
        let signed = self.signer.sign(&Examination {
            cluster: cluster.clone(),
            managed: managed.cloned(),
            expires: ANSWER_LIMIT.after(Timestamp::now()),
            question,
        });
        let answer = self
            .bus
            .request(
                subject::examinations(lane, cluster),
                &signed,
                ANSWER_LIMIT.duration(),
            )
            .await;
        answer.map_err(|error| {
            tracing::debug!("{}", describe(&error));
            let message = format!("no agent of cluster {cluster} answered");
            Failure::new(
                Code::CLUSTER_UNREACHABLE,
                message,
                "`muster agents` lists the clusters and their agents",
            )
        })?
    }
}
