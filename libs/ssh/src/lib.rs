//! Connect to a host, run scripts on it as root, and upload files. Every wait has a deadline.

mod auth;
mod connect;
mod error;
mod exec;
mod host_key;
mod known_hosts;
mod root;
mod upload;

pub use auth::{Credential, Key};
pub use connect::{Login, Session};
pub use error::Error;
pub use exec::{Output, quote};
pub use host_key::HostKeyPolicy;
pub use known_hosts::KnownHosts;
