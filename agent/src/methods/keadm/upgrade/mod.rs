//! Refuses to upgrade a KubeEdge node.

use futures::future::BoxFuture;

use crate::methods::upgrade::{Forecast, Staged, UpgradeMethod, UpgradeNode};
use crate::runtime::{Abort, unsupported};

/// The upgrade of one KubeEdge node.
#[derive(Default)]
pub(in crate::methods) struct KeadmUpgrade;

impl UpgradeMethod for KeadmUpgrade {
    fn version<'a>(&self, kubelet_version: &'a str) -> &'a str {
        kubelet_version
    }

    fn assess<'a>(&'a mut self, _: UpgradeNode<'a>) -> BoxFuture<'a, Result<Forecast, Abort>> {
        Box::pin(async { Err(unsupported().into()) })
    }

    fn stage<'a>(&'a mut self, _: UpgradeNode<'a>) -> BoxFuture<'a, Result<Staged, Abort>> {
        Box::pin(async { Err(unsupported().into()) })
    }
}
