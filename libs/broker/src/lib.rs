//! Sets up the NATS server that Muster runs on, in one of two ways.
//!
//! - A [`Broker`] is the embedded nats-server, which commands start and share on one machine.
//! - A [`Deployment`] is the directory that `muster init` creates for a permanent server: its
//!   configuration, its certificate, and the root keys that issue and revoke credentials.

mod deployment;
mod embedded;
mod error;
mod files;
mod jwt;

pub use deployment::{
    Deployment, Issued, RenewalRequest, Revoked, Transport, Usage, credential_name,
    permissions_config, user_permissions_config,
};
pub use embedded::{Broker, KEEPER_COMMAND, Listen, run_keeper};
pub use error::Error;
