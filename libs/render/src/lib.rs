//! First-boot user-data, from plain inputs. No I/O.
//!
//! Any text is safe as an input: it reaches YAML and shells only through [`quote`].

mod first_boot;
mod inputs;
pub mod package;
mod preparation;
mod quote;
mod renderer;

pub use inputs::{File, Legacy, Machine, Network, Node, Pointer, Profile};
pub use preparation::{KeadmDownload, Preparation, REBOOT_STATUS, Software};
pub use renderer::Renderer;

/// Why there is no user-data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A template has a mistake, or asks for a value that there is not.
    #[error("the template can't be used: {0}")]
    Template(String),
    /// The cloud would refuse it.
    #[error("the user-data has {size} bytes, and {cloud} takes {limit}")]
    TooLarge {
        /// The cloud.
        cloud: String,
        /// Before any base64.
        size: usize,
        /// Likewise.
        limit: usize,
    },
    /// The seed image could not be built.
    #[error("could not build the seed image: {0}")]
    Image(String),
}
