//! Where a handle gets its configuration.

use futures::future::BoxFuture;

use crate::error::Error;
use crate::source::{NamedConfig, Source};

/// The origin of a handle's configuration. It is asked again when the credentials stop working.
pub(crate) trait ConfigLoader: Send + Sync {
    /// Reads the configuration as it is at present.
    fn load(&self) -> BoxFuture<'_, Result<NamedConfig, Error>>;

    /// Returns whether the configuration is on this machine, as opposed to in a cluster that
    /// manages this one and may replace its address, CA or user at any time.
    fn is_local(&self) -> bool;
}

impl ConfigLoader for Source {
    fn load(&self) -> BoxFuture<'_, Result<NamedConfig, Error>> {
        Box::pin(async { self.read() })
    }

    fn is_local(&self) -> bool {
        true
    }
}
