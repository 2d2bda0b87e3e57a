//! One connection to a host, made again when it breaks. Everything sent over it is safe to repeat.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::{HostKey, Invalid};
use muster_ssh::{Error, Login, Session, Streaming};
use tokio::time::Instant;

use super::script::{Reply, Script};
use super::ssh_failure::failure;

/// How long a host that has been reached may then stay out of reach. It covers a reboot.
const OUTAGE_LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct Remote {
    login: Login,
    pub(super) session: Session,
}

fn pauses() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_secs(8))
        .with_jitter()
}

impl Remote {
    /// A host that does not answer fails at once. One that hangs up, as a busy sshd does, gets a few more tries.
    pub(crate) async fn connect(mut login: Login) -> Result<Self, Failure> {
        let hung_up = |error: &Error| {
            matches!(
                error.cause(),
                Error::Handshake { .. } | Error::Proxy { .. } | Error::Lost { .. }
            )
        };
        let session = (|| Session::connect(&login))
            .retry(pauses())
            .when(hung_up)
            .await
            .map_err(failure)?;
        login.pin(session.host_key(), "this task's first connection");
        Ok(Self { login, session })
    }

    pub(crate) fn host_key(&self) -> &str {
        self.session.host_key()
    }

    /// Runs a script as root, and fails unless it exits with 0.
    pub(crate) async fn run(&mut self, script: &Script) -> Result<Reply, Failure> {
        let (text, mut outage) = (script.text(), Outage::default());
        let output = loop {
            match crate::runtime::fault::step(|| self.session.run(&text, script.limit)).await {
                Ok(output) => break output,
                Err(error) => self.recover(error, &mut outage).await?,
            }
        };
        if output.status != 0 {
            let message = format!(
                "could not {} (exit status {})",
                script.purpose, output.status
            );
            let failure = Failure::new(
                Code::HOST_COMMAND,
                message,
                "mend what the host reports, then run the job again",
            );
            return Err(failure.with_evidence(output.stderr.lines().map(str::to_owned)));
        }
        Ok(Reply(output.stdout))
    }

    /// Starts a script as root, once.
    pub(crate) async fn stream(&self, script: &Script) -> Result<Streaming, Failure> {
        self.session
            .stream(&script.text(), script.limit)
            .await
            .map_err(failure)
    }

    /// Connects again after `error`, unless the link is not at fault or has been down too long.
    pub(super) async fn recover(
        &mut self,
        mut error: Error,
        outage: &mut Outage,
    ) -> Result<(), Failure> {
        let since = *outage.0.get_or_insert_with(Instant::now);
        for pause in pauses().without_max_times().build() {
            if !error.is_transient() || since.elapsed() > OUTAGE_LIMIT {
                break;
            }
            tracing::info!("{}; connecting again", describe(&error));
            tokio::time::sleep(pause).await;
            match Session::connect(&self.login).await {
                Ok(session) => {
                    self.session = session;
                    return Ok(());
                }
                Err(next) => error = next,
            }
        }
        Err(failure(error))
    }

    pub(crate) async fn close(self) {
        self.session.close().await;
    }
}

/// A key that a host has shown, as records hold it.
pub(crate) fn parse_key(shown: &str) -> Result<HostKey, Failure> {
    shown.parse().map_err(|error: Invalid| {
        Failure::new(
            Code::SSH_HOST_KEY_UNKNOWN,
            error.to_string(),
            "give the host an Ed25519 key",
        )
    })
}

/// When one operation first failed.
#[derive(Default)]
pub(super) struct Outage(Option<Instant>);
