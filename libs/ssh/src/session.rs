//! A logged-in connection to a host, and the channels on it.

use std::time::Duration;

use parking_lot::Mutex;
use russh::{Channel, client};

use crate::handler::Handle;
use crate::reused_shell::ReusedShell;
use crate::sudo::{Probe, Shell, Sudo};
use crate::{Error, Login, connect, known_hosts};

const SUDO_PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CHANNEL_ATTEMPTS: u32 = 5;

/// The error for a connection that ends while a command is being started.
pub(crate) const LOST_AT_START: Error = Error::Lost {
    operation: "start a command",
};

/// A connection to one host, on which the user can run scripts as root.
pub struct Session {
    handle: Handle,
    /// `None` if the user is root, or is not to become root.
    sudo: Option<Sudo>,
    host_key: String,
    /// The shell of [`Session::run_reusing_shell`], while it runs no script.
    pub(crate) idle_shell: Mutex<Option<ReusedShell>>,
}

impl Session {
    /// Connects, verifies the host's key, logs in and works out how to become root.
    pub async fn connect(login: &Login) -> Result<Self, Error> {
        let mut session = Self::connect_unprivileged(login).await?;
        if login.settings.user != "root" {
            session.sudo = session.probe_sudo(login).await?;
        }
        Ok(session)
    }

    /// Connects as [`Session::connect`] does, but never uses sudo. The session's scripts run as the
    /// user who logged in.
    pub async fn connect_unprivileged(login: &Login) -> Result<Self, Error> {
        let connection = connect::open_authenticated(login).await?;
        Ok(Self {
            handle: connection.handle,
            sudo: None,
            host_key: known_hosts::to_openssh(&connection.host_key),
            idle_shell: Mutex::default(),
        })
    }

    /// Returns the key that the host has proved to hold, in OpenSSH's format.
    pub fn host_key(&self) -> &str {
        &self.host_key
    }

    /// Disconnects cleanly, so that the host's log shows no broken connection.
    pub async fn close(self) {
        let reason = russh::Disconnect::ByApplication;
        let disconnect = self.handle.disconnect(reason, "", "");
        let _ = tokio::time::timeout(DISCONNECT_TIMEOUT, disconnect).await;
    }

    pub(crate) fn sudo(&self) -> Option<&Sudo> {
        self.sudo.as_ref()
    }

    pub(crate) fn root_shell(&self) -> Shell {
        match &self.sudo {
            Some(sudo) => sudo.root_shell(),
            None => Shell::of_login_user(),
        }
    }

    /// Starts a command line, which must mean the same in every login shell.
    pub(crate) async fn start(&self, command: &str) -> Result<Channel<client::Msg>, Error> {
        let channel = self.open_channel().await?;
        let started = channel.exec(true, command).await;
        started.map_err(|_| LOST_AT_START)?;
        Ok(channel)
    }

    /// Opens a session channel. A refusal is retried, because a server with `MaxSessions 1`
    /// refuses a channel until it has cleaned up the previous one, which may be the idle shell.
    pub(crate) async fn open_channel(&self) -> Result<Channel<client::Msg>, Error> {
        for attempt in 1..=MAX_CHANNEL_ATTEMPTS {
            match self.handle.channel_open_session().await {
                Ok(channel) => return Ok(channel),
                Err(russh::Error::ChannelOpenFailure(_)) => {
                    let idle = self.idle_shell.lock().take();
                    if let Some(shell) = idle {
                        shell.exit().await;
                    }
                    tokio::time::sleep(Duration::from_millis(10 << attempt)).await;
                }
                Err(_) => return Err(LOST_AT_START),
            }
        }
        Err(Error::NoShell {
            reason: "the server refused to open a session; check MaxSessions in sshd_config"
                .to_owned(),
        })
    }

    /// Finds the way to run sudo that works. Returns `None` if the user is root already.
    async fn probe_sudo(&self, login: &Login) -> Result<Option<Sudo>, Error> {
        let shell = Shell::of_login_user();
        let mut sudo = Sudo::default();
        loop {
            let script = sudo.probe_script();
            let output = self.run_in(&shell, &script, SUDO_PROBE_TIMEOUT).await?;
            match sudo.interpret(&output, login.password()) {
                Probe::AlreadyRoot => return Ok(None),
                Probe::Works(working) => return Ok(Some(working)),
                Probe::TryNext(next) => sudo = next,
                Probe::Refused(reason) => {
                    let user = login.settings.user.clone();
                    return Err(Error::Sudo { user, reason });
                }
            }
        }
    }
}
