//! The hook through which a program collects a workload cluster's logs in its own way.

use std::path::Path;

use futures::future::BoxFuture;

/// The reason why a subject's logs were not collected.
pub type Fault = Box<dyn std::error::Error + Send + Sync>;

/// A part of a workload cluster that has logs: a Machine, a node of a MachinePool, or the
/// cluster's infrastructure.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Subject {
    /// The directory for its logs: `machines/MACHINE`, `machine-pools/POOL/NODE` or
    /// [`Subject::INFRASTRUCTURE`].
    pub folder: String,
    /// The name of its Node, once it has one.
    pub node: Option<String>,
    /// The best of the addresses that its Machine reports.
    pub address: Option<String>,
    /// Its container, in a Docker-based cluster. The infrastructure's is the load balancer.
    pub container: Option<String>,
}

impl Subject {
    /// The directory for the logs of the infrastructure.
    pub const INFRASTRUCTURE: &str = "infrastructure";
}

/// A way to collect logs, such as from a cloud's serial consoles.
pub trait Collector: Send + Sync {
    /// Writes one subject's logs into `directory`, which does not exist yet.
    fn collect<'a>(
        &'a self,
        subject: &'a Subject,
        directory: &'a Path,
    ) -> BoxFuture<'a, Result<(), Fault>>;
}
