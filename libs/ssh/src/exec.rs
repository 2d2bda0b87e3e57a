//! Running scripts. They go to `sh` on standard input, so no login shell parses them and no process list shows them.

use std::time::Duration;

use russh::{Channel, ChannelMsg, ChannelReadHalf, client};

use crate::error::within;
use crate::{Error, Session};

/// What is kept of each output stream.
const OUTPUT_LIMIT: usize = 1 << 20;
/// Past this, a command is given up.
const FLOOD: usize = 16 << 20;
/// Parts a script's output from whatever the login shell printed before it.
const START: &str = "--muster-output--\n";
const OPEN_TRIES: u32 = 5;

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
        let last = self
            .stderr
            .lines()
            .rev()
            .chain(self.stdout.lines().rev())
            .find(|line| !line.trim().is_empty());
        last.map_or_else(
            || format!("exit status {}", self.status),
            |line| line.trim().to_owned(),
        )
    }
}

/// Quotes text as one word for `sh`. NUL, which no argument can hold, is dropped.
pub fn quote(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', ""))
        .unwrap_or_default()
        .into_owned()
}

/// The braces make sh read all of it first: half a script never runs, and no command can eat the rest.
fn enclosed(preamble: &str, script: &str) -> String {
    format!(
        "{preamble}{{\nexport LC_ALL=C PATH=\"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH\"\n\
         printf %s '{START}'; printf %s '{START}' >&2\n{script}\n}} </dev/null\n"
    )
}

/// A script's standard output, as it comes. The host is held back while it is not read.
pub struct Streaming(Channel<client::Msg>);

impl Streaming {
    /// The next piece, or `None` at the end. `limit` is how long the script may be silent.
    pub async fn next(&mut self, limit: Duration) -> Result<Option<Vec<u8>>, Error> {
        within(limit, "read a command's output", async {
            loop {
                match self.0.wait().await {
                    Some(ChannelMsg::Data { data }) => return Ok(Some(data.to_vec())),
                    Some(ChannelMsg::Eof) => return Ok(None),
                    Some(_) => {}
                    None => {
                        return Err(Error::Lost {
                            operation: "read a command's output",
                        });
                    }
                }
            }
        })
        .await
    }
}

impl Session {
    /// Starts a POSIX shell script as root, whose output may be of any size. The login shell's own comes first.
    pub async fn stream(&self, script: &str, limit: Duration) -> Result<Streaming, Error> {
        let (command, preamble) = self
            .sudo
            .as_ref()
            .map_or_else(|| ("sh -s".to_owned(), String::new()), |sudo| sudo.shell());
        within(limit, "start a command", async {
            let (channel, lost) = (self.start(&command).await?, |_| Error::Lost {
                operation: "start a command",
            });
            channel
                .data(enclosed(&preamble, script).as_bytes())
                .await
                .map_err(lost)?;
            channel.eof().await.map_err(lost)?;
            Ok(Streaming(channel))
        })
        .await
    }

    /// Runs a POSIX shell script as root.
    pub async fn run(&self, script: &str, limit: Duration) -> Result<Output, Error> {
        let Some(sudo) = &self.sudo else {
            return self.run_as_user(script, limit).await;
        };
        let (command, preamble) = sudo.shell();
        self.run_in(&command, &preamble, script, limit).await
    }

    /// Runs a POSIX shell script as the user who logged in.
    pub(crate) async fn run_as_user(&self, script: &str, limit: Duration) -> Result<Output, Error> {
        self.run_in("sh -s", "", script, limit).await
    }

    async fn run_in(
        &self,
        command: &str,
        preamble: &str,
        script: &str,
        limit: Duration,
    ) -> Result<Output, Error> {
        let output = self
            .exec(command, &enclosed(preamble, script), limit)
            .await?;
        let own = |text: &str| text.split_once(START).map(|(_, own)| own.to_owned());
        match own(&output.stdout) {
            Some(stdout) => Ok(Output {
                stdout,
                stderr: own(&output.stderr).unwrap_or(output.stderr),
                ..output
            }),
            None => Err(Error::NoShell {
                reason: output.last_words(),
            }),
        }
    }

    /// Runs a command line, which must mean the same in every login shell.
    async fn exec(&self, command: &str, input: &str, limit: Duration) -> Result<Output, Error> {
        within(limit, "run a command", async {
            let (mut replies, requests) = self.start(command).await?.split();
            let feed = async {
                // A command may exit without reading its input, and then its output tells why.
                let _ = requests.data(input.as_bytes()).await;
                let _ = requests.eof().await;
                std::future::pending().await
            };
            tokio::select! {
                output = finish(&mut replies) => output,
                never = feed => never,
            }
        })
        .await
    }

    pub(crate) async fn start(&self, command: &str) -> Result<Channel<client::Msg>, Error> {
        let channel = self.channel().await?;
        channel.exec(true, command).await.map_err(|_| Error::Lost {
            operation: "start a command",
        })?;
        Ok(channel)
    }

    /// A server with `MaxSessions 1` refuses a channel until it has cleared away the one before.
    pub(crate) async fn channel(&self) -> Result<Channel<client::Msg>, Error> {
        for refusals in 1..=OPEN_TRIES {
            match self.handle.channel_open_session().await {
                Ok(channel) => return Ok(channel),
                Err(russh::Error::ChannelOpenFailure(_)) => {
                    tokio::time::sleep(Duration::from_millis(10 << refusals)).await
                }
                Err(_) => {
                    return Err(Error::Lost {
                        operation: "start a command",
                    });
                }
            }
        }
        Err(Error::NoShell {
            reason: "the server opens no session (MaxSessions)".to_owned(),
        })
    }
}

/// Waits for a command to exit. Its input is best written meanwhile: a blocked write never learns of the end.
pub(crate) async fn finish(channel: &mut ChannelReadHalf) -> Result<Output, Error> {
    let (mut stdout, mut stderr, mut status, mut at_end) = (Vec::new(), Vec::new(), None, false);
    let mut received = 0;
    let keep =
        |kept: &mut Vec<u8>, data: &[u8]| kept.extend(data.iter().take(OUTPUT_LIMIT - kept.len()));
    while !(at_end && status.is_some())
        && let Some(message) = channel.wait().await
    {
        if let ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } = &message {
            received += data.len();
        }
        match message {
            _ if received > FLOOD => {
                return Err(Error::NoShell {
                    reason: "it has printed more than 16 MiB".to_owned(),
                });
            }
            ChannelMsg::Data { data } => keep(&mut stdout, &data),
            ChannelMsg::ExtendedData { data, .. } => keep(&mut stderr, &data),
            ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
            ChannelMsg::ExitSignal { .. } => status = Some(255),
            ChannelMsg::Eof => at_end = true,
            ChannelMsg::Failure => {
                return Err(Error::NoShell {
                    reason: "the server refused the command".to_owned(),
                });
            }
            _ => {}
        }
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let status = status.ok_or(Error::Lost {
        operation: "run a command",
    })?;
    Ok(Output {
        status,
        stdout: text(&stdout),
        stderr: text(&stderr),
    })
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
