//! Reads kubelets' resource usage, for the cluster role and for the node role.

mod config;
mod readings;
mod route;
pub(crate) mod scrape;
mod usage;

pub use self::config::StatsConfig;
pub(crate) use self::readings::{CachedReading, Kubelets};

/// The port on which a kubelet listens unless it is configured otherwise.
pub(crate) const DEFAULT_PORT: u16 = 10250;
