//! Publishes samples of nodes' resource usage, from the cluster agent or from the node itself.

mod cluster;
mod node;
mod peers;
mod publish;

pub(super) use self::cluster::start;
pub use self::node::NodeRole;
pub(crate) use self::publish::publish_node;
