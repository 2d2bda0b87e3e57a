//! Changes a Node's labels and taints, without losing what others change at the same time.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::nodes::NodeSummary;
use crate::request::{is_gone_or_changed, request};
use crate::{Cluster, Error};

/// A Node as it was read, with labels and taints that can be changed and then saved.
#[derive(Clone, Debug)]
pub struct NodeEdit {
    /// The labels that the Node is to have.
    pub labels: BTreeMap<String, String>,
    /// The taints that the Node is to have.
    pub taints: Vec<Taint>,
    original: Node,
}

impl NodeEdit {
    /// Returns the Node as it was read.
    pub fn summary(&self) -> NodeSummary {
        self.original.clone().into()
    }

    /// Returns a merge patch that the API server refuses if the Node has changed since it was read.
    ///
    /// A patch can only replace the whole list of taints, and so would undo any such change.
    fn patch(&self) -> serde_json::Value {
        let mut labels = BTreeMap::new();
        labels.extend(self.original.labels().keys().map(|key| (key, None)));
        labels.extend(self.labels.iter().map(|(key, value)| (key, Some(value))));

        let version = self.original.resource_version();
        json!({
            "metadata": {"resourceVersion": version, "labels": labels},
            "spec": {"taints": self.taints},
        })
    }
}

impl From<Node> for NodeEdit {
    fn from(node: Node) -> Self {
        let taints = node.spec.as_ref().and_then(|spec| spec.taints.clone());
        Self {
            labels: node.labels().clone(),
            taints: taints.unwrap_or_default(),
            original: node,
        }
    }
}

impl Cluster {
    /// Reads a Node from the API server, to change it.
    pub async fn edit_node(&self, name: &str) -> Result<Option<NodeEdit>, Error> {
        let api = Api::<Node>::all(self.client());
        let node = request(format!("read the Node {name}"), api.get_opt(name)).await?;
        Ok(node.map(NodeEdit::from))
    }

    /// Saves an edit, and returns the Node as the API server has stored it, or would in a dry run.
    ///
    /// Returns `None`, and changes nothing, if the Node has changed or gone since it was read.
    pub async fn save_node(
        &self,
        edit: &NodeEdit,
        dry_run: bool,
    ) -> Result<Option<NodeEdit>, Error> {
        let name = edit.original.name_any();
        let api = Api::<Node>::all(self.client());
        let params = PatchParams {
            dry_run,
            ..PatchParams::default()
        };

        let save = async {
            match api.patch(&name, &params, &Patch::Merge(edit.patch())).await {
                Err(error) if is_gone_or_changed(&error) => Ok(None),
                result => result.map(|node| Some(node.into())),
            }
        };
        request(format!("change the Node {name}"), save).await
    }
}
