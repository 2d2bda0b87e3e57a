//! The released names of items that have been renamed.

use muster_messages::failure::Failure;
use muster_messages::job::RenderTarget;
use muster_render::Profile;

use crate::kinds::render::UserDataBuilder;
pub use crate::kinds::render::UserDataBuilder as Press;

impl UserDataBuilder<'_> {
    /// Builds one machine's user-data.
    #[deprecated(note = "renamed to `build`")]
    pub fn print(&self, blank: &RenderTarget, profile: &Profile) -> Result<Vec<u8>, Failure> {
        self.build(blank, profile)
    }

    /// Builds one machine's user-data, with a job's own template in a sandbox.
    #[deprecated(note = "renamed to `build_sandboxed`")]
    pub async fn print_confined(
        &self,
        blank: &RenderTarget,
        profile: &Profile,
    ) -> Result<Vec<u8>, Failure> {
        self.build_sandboxed(blank, profile).await
    }
}
