//! Why a broker or a deployment could not be set up.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Why a broker or a deployment could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or directory can't be read or written.
    #[error("could not access {}", .0.display())]
    File(PathBuf, #[source] io::Error),
    /// A key can't be read.
    #[error(transparent)]
    Key(#[from] muster_bus::KeyError),
    /// An operation on the running server failed.
    #[error(transparent)]
    Bus(#[from] muster_bus::Error),

    /// The requested address can't be bound.
    #[error("could not listen on the --listen address")]
    Listen(#[source] io::Error),
    /// The broker is running already, on this address and not on the requested one.
    #[error(
        "the embedded NATS server for this state directory already listens on {0}; wait for the \
         commands that use it to finish, or remove --listen"
    )]
    AlreadyListening(SocketAddr),
    /// nats-server is not installed, and can't be downloaded for this reason.
    #[error("nats-server is not on PATH, and {0}; install it, or pass --nats")]
    ProgramMissing(String),
    /// The process that runs nats-server can't be spawned.
    #[error("could not start the embedded NATS server")]
    Spawn(#[source] io::Error),
    /// nats-server exited, or never accepted a connection.
    #[error(
        "the embedded nats-server did not start ({cause}); the last line of {} is: {last_line}",
        log.display()
    )]
    NotStarted {
        /// What was observed.
        cause: String,
        /// The server's log file.
        log: PathBuf,
        /// The last line of that file.
        last_line: String,
    },

    /// The directory holds no deployment.
    #[error(
        "{} is not a deployment directory; run `muster init`, or pass --deployment",
        .0.display()
    )]
    NoDeployment(PathBuf),
    /// The file with the root keys can't be parsed. The parser's message could quote a key, and is
    /// left out.
    #[error("{} is damaged; restore it from a backup", .0.display())]
    Damaged(PathBuf),
    /// The deployment was created with this port, and another one was requested.
    #[error(
        "this deployment already uses port {0}; to use another port, edit nats.conf and pass --nats"
    )]
    PortDiffers(u16),
    /// The WebSocket listener has this port, and another one was requested.
    #[error("the WebSocket listener already has port {0}, which credentials name; pass that port")]
    WebSocketPortDiffers(u16),
    /// The requested port of the WebSocket listener is NATS's own.
    #[error("port {0} is NATS's own; choose another --websocket-port, such as 443")]
    PortTaken(u16),
    /// A credential is to use the WebSocket listener, and there is none.
    #[error(
        "this deployment has no WebSocket listener; run `muster init --websocket-port 443`, and \
         restart NATS"
    )]
    NoWebSocket,
    /// A certificate can't be created, for this reason.
    #[error("could not create a certificate: {0}")]
    Certificate(String),
    /// No credential of this name was ever issued.
    #[error("{0} has no credentials; run `muster enroll --list` to see the issued ones")]
    NeverIssued(String),
    /// The deployment has no valid credential with this ID.
    #[error("credential {0} is revoked, has expired, or is from another deployment")]
    UnknownCredential(String),
    /// Keeping only the latest credential would leave a role without one.
    #[error(
        "the latest credentials, for {latest}, do not cover all roles of the earlier ones, for \
         {earlier}; enroll the same roles again, or name all of those roles to revoke the earlier \
         credentials"
    )]
    NotReplaced {
        /// The name of the credential that would be kept.
        latest: String,
        /// The name of an earlier credential that has a further role.
        earlier: String,
    },
}

impl Error {
    /// Whether the server could not be started or reached. Otherwise the input is at fault.
    pub fn is_unavailable(&self) -> bool {
        matches!(
            self,
            Self::Bus(_) | Self::ProgramMissing(_) | Self::Spawn(_) | Self::NotStarted { .. }
        )
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Returns a function for `map_err` that names the file an I/O error is about.
pub(crate) fn with_file(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::File(path.to_owned(), error)
}
