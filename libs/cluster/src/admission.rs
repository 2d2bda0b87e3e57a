//! Whether a cluster's admission webhooks and policies let a Node register.

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use crate::request::{WEBHOOK_DOWN, classify, with_timeout};
use crate::survey::Permission;
use crate::{Cluster, Error};

/// Why the API server would not create a Node. Each variant has the API server's message.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeRefusal {
    /// A webhook that must be asked about each new Node does not answer.
    WebhookDown(String),
    /// A webhook or a policy denies the sample Node. It may allow one with another name.
    Denied(String),
}

impl Cluster {
    /// Creates a sample Node in a server-side dry run, and returns the reason if that is refused.
    ///
    /// Returns `None` without trying if this client may not create Nodes.
    pub async fn node_refusal(&self) -> Result<Option<NodeRefusal>, Error> {
        const OPERATION: &str = "create a Node in a dry run";

        let needed = vec![Permission::new("create", "nodes")];
        if !self.lacking(needed).await?.is_empty() {
            return Ok(None);
        }

        let nodes = Api::<Node>::all(self.client());
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let sample = Node {
            metadata: ObjectMeta {
                generate_name: Some("muster-dry-run-".to_owned()),
                ..ObjectMeta::default()
            },
            ..Node::default()
        };

        match with_timeout(OPERATION, nodes.create(&dry_run, &sample)).await? {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) if status.message.contains(WEBHOOK_DOWN) => {
                Ok(Some(NodeRefusal::WebhookDown(status.message)))
            }
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                Ok(Some(NodeRefusal::Denied(status.message)))
            }
            Err(error) => Err(classify(OPERATION.to_owned(), error)),
        }
    }
}
