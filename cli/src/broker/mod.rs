//! The embedded nats-server: one for each state folder, running for as long as any command uses it.
//!
//! Three file locks arrange that, and the kernel frees each of them however its holder dies:
//! `users` is shared by the commands, `start` lets one of them start the server, and `alive` is held by the server.

mod accounts;
pub(crate) mod keeper;
mod program;

use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use muster_bus::{Bus, Endpoint};
use muster_messages::failure::describe;

use crate::error::{Error, Result, with_file};
use crate::state::StateDir;

/// A large store takes a while to open.
const START_LIMIT: Duration = Duration::from_secs(60);

/// Where a broker that has to be started listens.
#[derive(Clone, Copy)]
pub(crate) enum Listen {
    /// On loopback, at this port if it is free and else at any.
    Prefer(u16),
    Exactly(SocketAddr),
}

/// A share in the running broker.
pub(crate) struct Broker {
    users: File,
    pub(crate) endpoint: Endpoint,
}

impl Broker {
    /// Connects to the state folder's broker, starting it if need be.
    pub(crate) async fn join(state: &StateDir, listen: Listen) -> Result<(Self, Bus)> {
        let folder = state.folder("broker")?;
        let users = locked(folder.join("users.lock"), File::lock_shared).await?;
        let _start = locked(folder.join("start.lock"), File::lock).await?;
        let (started, mut keeper) = (Instant::now(), None::<Child>);
        loop {
            let alive = lock_file(&folder.join("alive.lock"))?;
            if alive.try_lock().is_ok() {
                if keeper.is_some() {
                    return Err(failed_to_start(&folder, "it exited"));
                }
                keeper = Some(start(state, &folder, listen, alive).await?);
            }
            let endpoint = endpoint(&folder, listen)?;
            match Bus::connect(&endpoint, "muster").await {
                Ok(bus) => return Ok((Self { users, endpoint }, bus)),
                Err(error) if started.elapsed() > START_LIMIT => {
                    return Err(failed_to_start(&folder, &describe(&error)));
                }
                Err(_) => {
                    tokio::time::sleep(Duration::from_millis(5) + started.elapsed() / 20).await
                }
            }
        }
    }

    /// Gives up the share. If it was the last, this returns once the server has stopped.
    pub(crate) async fn leave(self) {
        let wait_for_keeper = move || {
            let _ = self.users.unlock();
            // Time for the keeper to take the lock, which it then holds until the server is gone.
            std::thread::sleep(Duration::from_millis(10));
            self.users.lock_shared()
        };
        let _ = tokio::time::timeout(
            Duration::from_secs(10),
            tokio::task::spawn_blocking(wait_for_keeper),
        )
        .await;
    }
}

fn lock_file(path: &Path) -> Result<File> {
    File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(path)
        .map_err(with_file(path))
}

async fn locked(path: PathBuf, lock: fn(&File) -> std::io::Result<()>) -> Result<File> {
    let file = lock_file(&path)?;
    let locking = tokio::task::spawn_blocking(move || lock(&file).map(|()| file));
    locking
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(with_file(&path))
}

async fn start(state: &StateDir, folder: &Path, listen: Listen, alive: File) -> Result<Child> {
    let program = program::find(state).await?;
    let address = free_address(listen)?;
    // Older servers refuse to start with this setting.
    let sync = if program::can_sync(&program) {
        "sync_interval: always"
    } else {
        ""
    };
    let config = format!(
        "listen: \"{address}\"\njetstream {{\n  store_dir: \".\"\n  {sync}\n}}\n{}",
        accounts::set_up(folder)?
    );
    for (name, content) in [("nats.conf", config), ("address", address.to_string())] {
        let path = folder.join(name);
        // Not synced: both are written anew at each start.
        std::fs::write(&path, content).map_err(with_file(&path))?;
    }
    let log = folder.join("nats.log");
    let log = File::create(&log).map_err(with_file(&log))?;
    let spawn = || {
        let mut keeper = Command::new(std::env::current_exe()?);
        keeper
            .arg("keep-broker")
            .arg(&program)
            .current_dir(folder)
            .env_clear();
        // Its own process group, so that Ctrl-C on one command does not stop the others' broker.
        keeper
            .stdin(alive)
            .stdout(Stdio::null())
            .stderr(log)
            .process_group(0)
            .spawn()
    };
    spawn().map_err(|error| {
        Error::unreachable(format!("could not start the embedded broker: {error}"))
    })
}

fn free_address(listen: Listen) -> Result<SocketAddr> {
    let bound = match listen {
        Listen::Exactly(address) => TcpListener::bind(address),
        Listen::Prefer(port) => TcpListener::bind(
            &[port, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))[..],
        ),
    };
    bound
        .and_then(|listener| listener.local_addr())
        .map_err(|error| Error::bad_input(format!("can't listen there: {error}")))
}

fn endpoint(folder: &Path, listen: Listen) -> Result<Endpoint> {
    let path = folder.join("address");
    let text = std::fs::read_to_string(&path).map_err(with_file(&path))?;
    let mut address: SocketAddr = text
        .parse()
        .map_err(std::io::Error::other)
        .map_err(with_file(&path))?;
    if let Listen::Exactly(wanted) = listen
        && wanted != address
        && (wanted.port() != 0 || wanted.ip() != address.ip())
    {
        return Err(Error::bad_input(format!(
            "this state folder's broker already listens on {address}; let the commands that use it end, or drop --listen"
        )));
    }
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let server = format!("nats://{address}")
        .parse()
        .map_err(with_file(&path))?;
    Ok(Endpoint {
        servers: vec![server],
        creds: Some(folder.join(accounts::CREDS)),
        ..Endpoint::default()
    })
}

fn failed_to_start(folder: &Path, cause: &str) -> Error {
    let path = folder.join("nats.log");
    let log = std::fs::read_to_string(&path).unwrap_or_default();
    let last = log.lines().last().unwrap_or_default();
    Error::unreachable(format!(
        "the embedded nats-server did not start ({cause}); {} ends with: {last}",
        path.display()
    ))
}
