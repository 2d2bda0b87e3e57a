//! Builds first-boot user-data from plain inputs. It does no I/O and knows nothing about jobs.
//!
//! This crate is the second half of `muster render`. The first is the agent's `kinds/render`
//! module: it reads the job, gathers the join endpoint, the token and the versions from the
//! cluster, and passes them here as a [`Machine`] and a [`Profile`].
//!
//! | To change | Look in |
//! |---|---|
//! | The cloud-config or Ignition document | `templates/`, which [`Renderer`] fills |
//! | What a machine runs on its first boot | `scripts/first_boot.sh` and `src/first_boot.rs` |
//! | How a host is prepared, also for a join over SSH | `scripts/prepare*.sh`, [`Preparation`] |
//! | Compression, size limits and seed images | [`package`] |
//!
//! Text that users supply freely, such as files, commands and keys, reaches YAML and shells only
//! through the `quote` module, so it cannot change the structure around it.
//!
//! ```
//! use muster_render::{Machine, Pointer, Profile, Renderer};
//!
//! let profile = Profile::Pointer(Pointer {
//!     source: "https://api-int.example.com:22623/config/worker".to_owned(),
//!     ca_url: "data:,".to_owned(),
//! });
//! let user_data = Renderer::new(None)?.render(&Machine::default(), &profile)?;
//! assert!(user_data.contains("config/worker"));
//! # Ok::<(), muster_render::Error>(())
//! ```

mod first_boot;
mod inputs;
pub mod package;
mod preparation;
mod quote;
mod renderer;
mod script;

pub use inputs::{File, Legacy, Machine, Network, Node, Pointer, Profile};
pub use preparation::{KeadmDownload, KubeletOrigin, Preparation, REBOOT_STATUS, Software};
pub use renderer::Renderer;

/// Why user-data could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A template has a mistake, or uses a value that does not exist.
    #[error("the template is invalid: {0}")]
    Template(String),
    /// The user-data is larger than the cloud accepts.
    #[error("the user-data is {size} bytes, but the limit on {cloud} is {limit}")]
    TooLarge {
        /// The cloud provider's name.
        cloud: String,
        /// The size of the user-data in bytes, before any base64.
        size: usize,
        /// The most bytes that the cloud accepts, before any base64.
        limit: usize,
    },
    /// The seed image could not be built.
    #[error("could not build the seed image: {0}")]
    Image(String),
}
