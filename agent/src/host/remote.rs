//! The SSH connection to one host, which reconnects when it breaks.
//!
//! A script that was interrupted is sent again, so every script must be safe to repeat.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::{HostKey, Invalid};
use muster_ssh::{Error, Output, Session, Streaming};
use tokio::time::Instant;

use super::login::{HostLogin, PinOrigin};
use super::script::{Reply, Script};
use super::ssh_failure::ssh_failure;
use crate::runtime::fault;

/// How long a host may be unreachable after the first connection. It is enough for a reboot.
const OUTAGE_LIMIT: Duration = Duration::from_secs(120);

/// A host that the agent has logged in to.
pub(crate) struct Remote {
    login: HostLogin,
    pub(super) session: Session,
    /// The machine id, once it has been read.
    pub(super) machine_id: Option<String>,
}

impl Remote {
    /// Logs in, and pins the host's key for every later connection.
    ///
    /// A host that does not answer fails at once. One that hangs up, as a busy sshd does, gets a
    /// few more tries.
    pub(crate) async fn connect(mut login: HostLogin) -> Result<Self, Failure> {
        let session = (|| Session::connect(&login.ssh))
            .retry(reconnect_backoff())
            .when(is_hang_up)
            .await
            .map_err(|error| login.failure(error))?;

        login.pin(session.host_key(), PinOrigin::FirstConnection);
        Ok(Self {
            login,
            session,
            machine_id: None,
        })
    }

    /// Returns the host's public key, in OpenSSH's format.
    pub(crate) fn host_key(&self) -> &str {
        self.session.host_key()
    }

    /// Returns the current connection, for work that must not be repeated if it breaks.
    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// Runs a script as root, and fails unless it exits with 0.
    pub(crate) async fn run(&mut self, script: &Script) -> Result<Reply, Failure> {
        let text = script.text();
        let mut outage = Outage::default();
        let output = loop {
            match fault::step(|| self.session.run_reusing_shell(&text, script.time_limit)).await {
                Ok(output) => break output,
                Err(error) => self.reconnect(error, &mut outage).await?,
            }
        };
        into_reply(script, output)
    }

    /// Does the same as [`Self::run`], but fails at once if the connection breaks.
    pub(crate) async fn try_run(&self, script: &Script) -> Result<Reply, Failure> {
        let text = script.text();
        let output = fault::step(|| self.session.run_reusing_shell(&text, script.time_limit)).await;
        into_reply(script, output.map_err(ssh_failure)?)
    }

    /// Starts a script as root and returns its output as a stream. It is not started again if the
    /// connection breaks.
    pub(crate) async fn stream(&self, script: &Script) -> Result<Streaming, Failure> {
        self.session
            .stream(&script.text(), script.time_limit)
            .await
            .map_err(ssh_failure)
    }

    /// Connects again after `error`, unless the error is permanent or the outage too long.
    pub(super) async fn reconnect(
        &mut self,
        mut error: Error,
        outage: &mut Outage,
    ) -> Result<(), Failure> {
        let started = *outage.started.get_or_insert_with(Instant::now);

        for pause in reconnect_backoff().without_max_times().build() {
            if !error.is_transient() || started.elapsed() > OUTAGE_LIMIT {
                break;
            }
            tracing::info!("{}; connecting again", describe(&error));
            tokio::time::sleep(pause).await;

            match Session::connect(&self.login.ssh).await {
                Ok(session) => {
                    self.session = session;
                    return Ok(());
                }
                Err(next) => error = next,
            }
        }
        Err(self.login.failure(error))
    }

    /// Opens a second connection to the host, in one try.
    pub(super) async fn connect_again(&self) -> Result<Session, Error> {
        Session::connect(&self.login.ssh).await
    }

    /// Logs out.
    pub(crate) async fn close(self) {
        self.session.close().await;
    }
}

/// Tracks how long one operation has been failing, across all its reconnections.
#[derive(Default)]
pub(super) struct Outage {
    started: Option<Instant>,
}

/// Parses the key that a host has presented into the form that host records hold.
pub(crate) fn parse_key(presented: &str) -> Result<HostKey, Failure> {
    presented.parse().map_err(|error: Invalid| {
        Failure::new(
            Code::SSH_HOST_KEY_UNKNOWN,
            error.to_string(),
            "create an Ed25519 host key on the host",
        )
    })
}

pub(super) fn into_reply(script: &Script, output: Output) -> Result<Reply, Failure> {
    if output.status == 0 {
        return Ok(Reply(output.stdout));
    }
    let purpose = script.purpose;
    let failure = Failure::new(
        Code::HOST_COMMAND,
        format!("could not {purpose} (exit status {})", output.status),
        "fix the error that the host reported, then run the job again",
    );
    Err(failure.with_evidence(output.stderr.lines().map(str::to_owned)))
}

fn reconnect_backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_secs(8))
        .with_jitter()
}

fn is_hang_up(error: &Error) -> bool {
    matches!(
        error.cause(),
        Error::Handshake { .. } | Error::Proxy { .. } | Error::Lost { .. }
    )
}
