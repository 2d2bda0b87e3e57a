//! Connect to a host as OpenSSH would, run scripts on it as root, and upload files. Every wait has a deadline.

mod agent;
mod auth;
mod config;
mod connect;
mod error;
mod exec;
mod host_key;
mod key;
mod known_hosts;
mod login;
mod pem;
mod proxy_command;
mod root;
mod stall;
mod transport;
mod upload;

pub use config::{Destination, Settings, SshConfig};
pub use connect::Session;
pub use error::Error;
pub use exec::{Output, Streaming, quote};
pub use host_key::UnknownKey;
pub use key::{Credential, Key, Keyring};
pub use known_hosts::KnownHosts;
pub use login::{Login, Setup};
