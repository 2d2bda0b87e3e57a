//! Publishes samples of nodes' resource usage.
//!
//! A node is read by its own [`node`] agent if it has one, or else by a [`cluster`] agent. If
//! neither can read it, the agent of its [`site`] measures it, and a cluster agent [`relay`]s that.

mod cluster;
mod node;
mod peers;
mod publish;
mod relay;
pub(crate) mod site;

pub(super) use self::cluster::start;
pub use self::node::NodeRole;
pub(crate) use self::publish::publish_node;
pub(crate) use self::relay::relay;
