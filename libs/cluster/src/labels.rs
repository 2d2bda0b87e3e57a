//! Sets labels on a Node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::nodes::NodeSummary;
use crate::request::request;
use crate::{Cluster, Error};

impl Cluster {
    /// Sets labels on a Node, and keeps its others. It sends nothing if the Node has them all.
    ///
    /// The API server refuses the change if another Node has taken the name since `node` was read.
    pub async fn label_node(
        &self,
        node: &NodeSummary,
        labels: &BTreeMap<String, String>,
    ) -> Result<(), Error> {
        let present = &node.detail.labels;
        if labels
            .iter()
            .all(|(key, value)| present.get(key) == Some(value))
        {
            return Ok(());
        }

        let name = &node.name;
        let api = Api::<Node>::all(self.client());
        let patch = Patch::Merge(json!({"metadata": {"uid": node.uid, "labels": labels}}));
        let params = PatchParams::default();

        request(
            format!("label the Node {name}"),
            api.patch(name, &params, &patch),
        )
        .await?;
        Ok(())
    }
}
