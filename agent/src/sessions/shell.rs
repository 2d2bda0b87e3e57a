//! Relays a shell or a command that runs as root on a host.

use std::convert::Infallible;

use muster_bus::relay::Link;
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::{Item, Start};
use muster_ssh::{Error, ProgramEvent, ProgramInput, ProgramOutput, Session, Terminal};

use super::ending::outcome_of;
use crate::host::{HostLogin, Remote, ssh_failure};

/// Logs in, and relays until the program exits or the session ends.
///
/// Returns the program's exit status, or `None` if the user has left first.
pub(super) async fn relay(
    link: &Link,
    login: HostLogin,
    start: &Start,
) -> Result<Option<u32>, Failure> {
    let user_has_gone = async || outcome_of(link.ended().await).map(|()| None);

    let remote = tokio::select! {
        remote = Remote::connect(login) => remote?,
        outcome = user_has_gone() => return outcome,
    };
    let outcome = tokio::select! {
        status = run_program(link, remote.session(), start) => status.map(Some).map_err(failure),
        outcome = user_has_gone() => outcome,
    };
    remote.close().await;
    outcome
}

async fn run_program(link: &Link, session: &Session, start: &Start) -> Result<u32, Error> {
    let terminal = start.terminal.clone();
    let terminal =
        terminal.map(|(name, size)| Terminal::new(name, size.columns, size.rows, start.erase_key));
    let (input, output) = session
        .start_program(&start.command, terminal.as_ref())
        .await?;
    link.send(Item::Started).await;

    tokio::select! {
        status = copy_to_user(output, link) => status,
        never = copy_to_host(link, input) => match never {},
    }
}

/// Copies the program's output, and returns its exit status.
async fn copy_to_user(mut output: ProgramOutput, link: &Link) -> Result<u32, Error> {
    loop {
        match output.next().await? {
            ProgramEvent::Stdout(bytes) => link.send_bytes(Item::Data, &bytes).await,
            ProgramEvent::Stderr(bytes) => link.send_bytes(Item::Stderr, &bytes).await,
            ProgramEvent::Exit(status) => {
                link.send(Item::Exit(status)).await;
                return Ok(status);
            }
            _ => {}
        }
    }
}

/// Copies the user's input. A write fails only once the host has gone, which the output reports.
async fn copy_to_host(link: &Link, input: ProgramInput) -> Infallible {
    while let Ok(item) = link.receive().await {
        let _ = match item {
            Item::Data(bytes) => input.write(bytes).await,
            Item::EndOfInput => input.close().await,
            Item::Resize(size) => input.resize(size.columns, size.rows).await,
            _ => Ok(()),
        };
    }
    std::future::pending().await
}

fn failure(error: Error) -> Failure {
    let mut failure = ssh_failure(error);
    // The usual fix is about a job.
    if failure.code == Code::SSH_LOST {
        failure.fix = "check that the host is up, and connect again".to_owned();
    }
    failure
}
