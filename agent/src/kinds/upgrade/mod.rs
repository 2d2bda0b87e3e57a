//! Refuses a task that this build can't run yet.

use muster_messages::job::{MaintenanceOrder, UpgradeSettings};

use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome, unsupported};

pub(crate) async fn run(
    _site: &Site,
    _claim: &Claim,
    _order: &MaintenanceOrder<UpgradeSettings>,
) -> Result<Outcome, Abort> {
    Err(unsupported().into())
}
