//! Reads kubelets' resource usage, for the cluster role and for the node role.

mod config;
mod latest;
mod readings;
mod route;
pub(crate) mod scrape;
mod usage;

pub use self::config::StatsConfig;
pub(crate) use self::latest::{CachedReading, Latest};
pub(crate) use self::readings::Kubelets;

/// The port on which a kubelet listens unless it is configured otherwise.
pub(crate) const DEFAULT_PORT: u16 = 10250;
