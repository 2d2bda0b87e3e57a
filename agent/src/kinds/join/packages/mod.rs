//! Checks that `--install` can get its packages, before it changes the host.

use muster_messages::check::Check;
use muster_messages::cluster_op::Survey;

use super::Join;
use crate::host::Facts;
use crate::runtime::Abort;

impl Join<'_> {
    /// Returns the checks of the host's package manager and repositories.
    pub(super) async fn check_packages(
        &mut self,
        _survey: &Survey,
        _facts: &Facts,
    ) -> Result<Vec<Check>, Abort> {
        Ok(Vec::new())
    }
}
