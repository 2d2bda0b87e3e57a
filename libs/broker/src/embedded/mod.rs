//! The embedded nats-server: one for each state directory, running while any command uses it.
//!
//! Three file locks arrange that. The kernel frees each of them, however its holder dies.
//!
//! | Lock | Held by |
//! |---|---|
//! | `users.lock` | Every command that uses the server, shared |
//! | `start.lock` | The one command that may start the server |
//! | `alive.lock` | The server and its keeper |

mod accounts;
mod keeper;
mod program;

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use muster_bus::{Bus, Endpoint};
use muster_messages::failure::describe;

pub use self::keeper::{KEEPER_COMMAND, run_keeper};
use crate::error::{Error, Result, with_file};
use crate::files::create_private_dir;

/// How long the server has to accept a connection. A large store takes a while to open.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

const ADDRESS_FILE: &str = "address";
const LOG_FILE: &str = "nats.log";

/// Where a broker listens, if it has to be started.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Listen {
    /// On loopback: on this port if it is free, and otherwise on any.
    Prefer(u16),
    /// On this address. Port 0 stands for any port.
    Exactly(SocketAddr),
}

/// A handle that keeps the embedded broker running. The server stops when no process has one.
pub struct Broker {
    users_lock: File,
    endpoint: Endpoint,
}

impl Broker {
    /// Connects to the broker of a state directory, and starts it if it is not running.
    ///
    /// If nats-server is not installed, it is downloaded; `on_download` is first called with its
    /// version. The calling program must implement [`KEEPER_COMMAND`].
    pub async fn join(
        state_dir: &Path,
        listen: Listen,
        on_download: fn(&str),
    ) -> Result<(Self, Bus)> {
        let directory = state_dir.join("broker");
        create_private_dir(&directory)?;
        let users_lock = acquire(directory.join(keeper::USERS_LOCK), File::lock_shared).await?;
        let _start_lock = acquire(directory.join("start.lock"), File::lock).await?;

        let started = Instant::now();
        let mut has_spawned = false;
        loop {
            let alive_lock = open_lock(&directory.join("alive.lock"))?;
            let is_down = alive_lock.try_lock().is_ok();
            if is_down && has_spawned {
                return Err(not_started(&directory, "it exited".to_owned()));
            }
            if is_down {
                let program = program::find(&state_dir.join("cache"), on_download).await?;
                start(&program, &directory, listen, alive_lock)?;
                has_spawned = true;
            }

            let endpoint = read_endpoint(&directory, listen)?;
            match Bus::connect(&endpoint, "muster").await {
                Ok(bus) => {
                    let broker = Self {
                        users_lock,
                        endpoint,
                    };
                    return Ok((broker, bus));
                }
                Err(error) if started.elapsed() > START_TIMEOUT => {
                    return Err(not_started(&directory, describe(&error)));
                }
                // Every embedded command waits here, so the pause grows only with the wait so far.
                Err(_) => {
                    tokio::time::sleep(Duration::from_millis(5) + started.elapsed() / 20).await;
                }
            }
        }
    }

    /// Returns the address and the credentials with which other programs can connect.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Releases this handle. If it was the last one, this waits until the server has stopped.
    pub async fn leave(self) {
        let server_stopped = tokio::task::spawn_blocking(move || {
            let _ = self.users_lock.unlock();
            // Lets the keeper take the lock, which it then holds until the server is gone.
            std::thread::sleep(Duration::from_millis(10));
            self.users_lock.lock_shared()
        });
        let _ = tokio::time::timeout(STOP_TIMEOUT, server_stopped).await;
    }
}

fn open_lock(path: &Path) -> Result<File> {
    File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(path)
        .map_err(with_file(path))
}

/// Waits until `lock` succeeds on the file. The lock lasts as long as the returned handle.
async fn acquire(path: PathBuf, lock: fn(&File) -> io::Result<()>) -> Result<File> {
    let file = open_lock(&path)?;
    tokio::task::spawn_blocking(move || lock(&file).map(|()| file))
        .await
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_err(with_file(&path))
}

/// Writes the server's configuration, and spawns the keeper that runs it.
fn start(program: &Path, directory: &Path, listen: Listen, alive_lock: File) -> Result<()> {
    let address = free_address(listen).map_err(Error::Listen)?;
    let sync = if program::supports_sync_interval(program) {
        "sync_interval: always"
    } else {
        ""
    };
    // A suspended command gets its share of all requests until the server drops it, which takes three
    // unanswered pings.
    let ping_seconds = if address.ip().is_loopback() { 3 } else { 10 };
    let config = format!(
        "listen: \"{address}\"\nping_interval: \"{ping_seconds}s\"\njetstream {{\n  store_dir: \".\"\n  {sync}\n}}\n{}",
        accounts::set_up(directory)?
    );

    // These need no sync, since each start writes them again.
    let config_path = directory.join(keeper::CONFIG_FILE);
    std::fs::write(&config_path, config).map_err(with_file(&config_path))?;
    let address_path = directory.join(ADDRESS_FILE);
    std::fs::write(&address_path, address.to_string()).map_err(with_file(&address_path))?;

    let log_path = directory.join(LOG_FILE);
    let log = File::create(&log_path).map_err(with_file(&log_path))?;
    keeper::spawn(program, directory, alive_lock, log).map_err(Error::Spawn)?;
    Ok(())
}

fn free_address(listen: Listen) -> io::Result<SocketAddr> {
    let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let candidates = match listen {
        Listen::Exactly(address) => vec![address],
        Listen::Prefer(port) => vec![loopback(port), loopback(0)],
    };
    TcpListener::bind(candidates.as_slice())?.local_addr()
}

/// Returns the running server's endpoint, or an error if it does not listen as `listen` demands.
fn read_endpoint(directory: &Path, listen: Listen) -> Result<Endpoint> {
    let path = directory.join(ADDRESS_FILE);
    let mut address: SocketAddr = std::fs::read_to_string(&path)
        .and_then(|text| text.parse().map_err(io::Error::other))
        .map_err(with_file(&path))?;

    if let Listen::Exactly(wanted) = listen {
        let port_fits = wanted.port() == 0 || wanted.port() == address.port();
        if wanted.ip() != address.ip() || !port_fits {
            return Err(Error::AlreadyListening(address));
        }
    }

    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let server = format!("nats://{address}")
        .parse()
        .map_err(with_file(&path))?;

    Ok(Endpoint {
        servers: vec![server],
        creds: Some(directory.join(accounts::CREDS_FILE)),
        ..Endpoint::default()
    })
}

fn not_started(directory: &Path, cause: String) -> Error {
    let log = directory.join(LOG_FILE);
    let text = std::fs::read_to_string(&log).unwrap_or_default();
    let last_line = text.lines().last().unwrap_or_default().to_owned();

    Error::NotStarted {
        cause,
        log,
        last_line,
    }
}
