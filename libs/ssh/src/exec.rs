//! Running scripts. They go to `sh` on standard input, so no login shell parses them and no process list shows them.

use std::time::Duration;

use russh::{Channel, ChannelMsg, client};

use crate::error::within;
use crate::{Error, Session};

/// What is kept of each output stream.
const OUTPUT_LIMIT: usize = 1 << 20;
/// Parts a script's output from whatever the login shell printed before it.
const START: &str = "--muster-output--\n";

/// How a command ended.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status; 255 if a signal ended it.
    pub status: u32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// The last thing that it said, for an error message.
    pub(crate) fn last_words(&self) -> String {
        let last = self.stderr.lines().rev().chain(self.stdout.lines().rev()).find(|line| !line.trim().is_empty());
        last.map_or_else(|| format!("exit status {}", self.status), |line| line.trim().to_owned())
    }
}

/// Quotes text as one word for `sh`. NUL, which no argument can hold, is dropped.
pub fn quote(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).unwrap_or_default().into_owned()
}

impl Session {
    /// Runs a POSIX shell script as root.
    pub async fn run(&self, script: &str, limit: Duration) -> Result<Output, Error> {
        let (command, preamble) = self.elevation.shell();
        self.run_in(command, &preamble, script, limit).await
    }

    /// Runs a POSIX shell script as the user who logged in.
    pub async fn run_as_user(&self, script: &str, limit: Duration) -> Result<Output, Error> {
        self.run_in("sh -s", "", script, limit).await
    }

    async fn run_in(&self, command: &str, preamble: &str, script: &str, limit: Duration) -> Result<Output, Error> {
        // The braces make sh read all of it first: half a script never runs, and no command can eat the rest.
        let input = format!(
            "{preamble}{{\nexport LC_ALL=C PATH=\"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH\"\n\
             printf %s '{START}'\n{script}\n}} </dev/null\n"
        );
        let output = self.exec(command, &input, limit).await?;
        match output.stdout.split_once(START) {
            Some((_, own)) => Ok(Output { stdout: own.to_owned(), ..output }),
            None => Err(Error::NoShell { reason: output.last_words() }),
        }
    }

    /// Runs a command line, which must mean the same in every login shell.
    pub(crate) async fn exec(&self, command: &str, input: &str, limit: Duration) -> Result<Output, Error> {
        within(limit, "run a command", async {
            let mut channel = self.start(command).await?;
            // A command may exit without reading its input, and then its output tells why.
            let _ = channel.data(input.as_bytes()).await;
            finish(&mut channel).await
        })
        .await
    }

    pub(crate) async fn start(&self, command: &str) -> Result<Channel<client::Msg>, Error> {
        let lost = |_| Error::Lost { operation: "start a command" };
        let channel = self.handle.channel_open_session().await.map_err(lost)?;
        channel.exec(true, command).await.map_err(lost)?;
        Ok(channel)
    }
}

/// Ends a command's input and waits for it to exit.
pub(crate) async fn finish(channel: &mut Channel<client::Msg>) -> Result<Output, Error> {
    let _ = channel.eof().await;
    let (mut stdout, mut stderr, mut status, mut at_end) = (Vec::new(), Vec::new(), None, false);
    let keep = |kept: &mut Vec<u8>, data: &[u8]| kept.extend(data.iter().take(OUTPUT_LIMIT - kept.len()));
    while !(at_end && status.is_some())
        && let Some(message) = channel.wait().await
    {
        match message {
            ChannelMsg::Data { data } => keep(&mut stdout, &data),
            ChannelMsg::ExtendedData { data, .. } => keep(&mut stderr, &data),
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            ChannelMsg::ExitSignal { .. } => status = Some(255),
            ChannelMsg::Eof => at_end = true,
            ChannelMsg::Failure => return Err(Error::NoShell { reason: "the server refused the command".to_owned() }),
            _ => {}
        }
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let status = status.ok_or(Error::Lost { operation: "run a command" })?;
    Ok(Output { status, stdout: text(&stdout), stderr: text(&stderr) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn quoted_text_comes_back_from_a_real_shell(text in "[a$`'\"\\\\ \n;&|*?~#!(){}<>é-]{0,12}") {
            let script = format!("printf %s {}", super::quote(&text));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), text);
        }
    }
}
