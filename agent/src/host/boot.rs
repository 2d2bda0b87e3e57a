//! Tells one boot of a host from the next.

use super::script::Reply;

/// The kernel's random id for one boot of a host. Its Node reports the same as `bootID`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BootId(String);

impl BootId {
    /// The file in which the kernel shows it.
    pub(crate) const PATH: &str = "/proc/sys/kernel/random/boot_id";

    /// Reads the key `boot` of a reply.
    pub(crate) fn read(reply: &Reply) -> Self {
        Self(reply.text("boot"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}
