//! The cluster role's context: access to the agent's own cluster, and to those that it manages.

mod context;
mod convert;
pub(crate) mod cordons;
pub(crate) mod fleet;
pub(crate) mod lookup;
pub(crate) mod managed;
mod outages;
mod registry;

pub use self::context::ClusterConfig;
pub(crate) use self::context::ClusterContext;
pub use self::convert::cluster_failure;
pub(crate) use self::convert::node_state;
pub use self::managed::reach;
pub(crate) use self::outages::announce_outages;
pub(crate) use self::registry::ClusterRegistry;
