//! The commands that change agents over NATS: `muster agents upgrade`, `renew` and `sign`.

mod binary;
mod job;
mod renew;
mod select;
mod upgrade;

use crate::error::{Result, Status};
use crate::flags::GlobalFlags;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Replace the binaries of agents. An agent that fails returns to its old one
    Upgrade(upgrade::Args),
    /// Give agents new credentials, and revoke the old ones
    Renew(renew::Args),
    /// Sign agent binaries with the root key, for an upgrade from another machine
    Sign(binary::SignArgs),
}

impl Action {
    pub(crate) fn needs_service(&self) -> bool {
        !matches!(self, Self::Sign(_))
    }

    pub(crate) async fn run(self, global: &GlobalFlags) -> Result<Status> {
        match self {
            Self::Upgrade(args) => upgrade::run(args, global).await,
            Self::Renew(args) => renew::run(args, global).await,
            Self::Sign(args) => binary::sign(&args, global),
        }
    }
}
