//! An SSH client that connects as OpenSSH would, runs scripts as root and uploads files.
//!
//! 1. A [`Setup`] holds what `ssh` takes from its flags, its files and its environment.
//! 2. [`Setup::login`] resolves a [`Destination`] into a [`Login`], without connecting.
//! 3. [`Session::connect`] verifies the host key, authenticates and works out how to become root.
//! 4. [`Session::run`], [`Session::stream`] and [`Session::upload_and_run`] act on the host. For many
//!    scripts in a row, [`Session::run_reusing_shell`] is faster.
//!
//! Each of those waits has a deadline. For a person, [`Session::start_program`] runs a shell, and a
//! [`Tunnel`] carries another client's connection. Both last for as long as they are used.
//!
//! ```no_run
//! use std::sync::Arc;
//! use std::time::Duration;
//!
//! use muster_ssh::{Error, Session, Setup, SshConfig};
//!
//! async fn kernel_version() -> Result<String, Error> {
//!     let setup = Setup {
//!         config: Arc::new(SshConfig::read_usual()?),
//!         ..Setup::default()
//!     };
//!     let login = setup.login(&"ubuntu@edge-1".parse()?, None)?;
//!
//!     let session = Session::connect(&login).await?;
//!     let output = session.run("uname -r", Duration::from_secs(10)).await?;
//!     session.close().await;
//!     Ok(output.stdout)
//! }
//! ```

mod agent;
mod auth;
mod compat;
mod config;
mod connect;
mod error;
mod exec;
mod handler;
mod host_key;
mod host_name;
mod interactive;
mod jump;
mod key;
mod keyring;
mod known_hosts;
mod login;
mod offer;
mod output;
mod pem;
mod proxy_command;
mod reused_shell;
mod session;
mod stall;
mod sudo;
mod text;
mod transport;
mod tunnel;
mod unknown_key;
mod upload;

pub use config::{Destination, Settings, SshConfig};
pub use error::Error;
pub use exec::Streaming;
pub use interactive::{ProgramEvent, ProgramInput, ProgramOutput, Terminal};
pub use key::{Credential, Key};
pub use keyring::Keyring;
pub use known_hosts::KnownHosts;
pub use login::{Login, Setup};
pub use output::Output;
pub use session::Session;
pub use text::quote;
pub use tunnel::Tunnel;
pub use unknown_key::UnknownKey;
pub use upload::Upload;
