//! Runs a user's command so that it outlives the SSH connection, and follows its output.
//!
//! One SSH channel starts the command, streams its output, and cleans up after it. The host
//! keeps all of that in memory until the task has ended. A reboot erases it, so the host can't say
//! that a command has never run. The coordinator decides that, and lets only one attempt start it.

mod protocol;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use muster_messages::failure::{Code, Failure, describe};
use muster_messages::job::ExecCommand;
use muster_ssh::{Error, Streaming, quote};
use tokio::time::Instant;

use self::protocol::Decoder;
pub(crate) use self::protocol::{Exit, Stream, Update};
use super::remote::{Outage, Remote};
use super::script::Script;

/// The directory with the commands' files. It is backed by memory.
const RUNS_DIRECTORY: &str = "/run";
/// The unit of `ulimit -f`.
const BLOCK_BYTES: usize = 512;
/// How long the scripts may be silent. They write twice a second while a command runs.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// How long it may take to stop a command. It has five seconds to end by itself.
const STOP_LIMIT: Duration = Duration::from_secs(20);
/// How long it may take to delete a result. The command may have shut the host down.
const REMOVE_LIMIT: Duration = Duration::from_secs(5);

/// A command that a user has asked for.
#[derive(Clone)]
pub(crate) struct UserCommand {
    /// Names the command's files. It is the same in every attempt.
    pub(crate) id: String,
    pub(crate) command: ExecCommand,
    /// How long it may run, from its start.
    pub(crate) time_limit: Option<Duration>,
    /// When it is stopped at the latest.
    pub(crate) deadline: Instant,
    /// The host keeps more than this of each stream, so that an excess shows.
    pub(crate) max_output: usize,
    pub(crate) takes_lock: bool,
}

impl UserCommand {
    fn script(&self, runs: &str, purpose: &'static str, body: &'static str) -> Script {
        let script = self.command.script.as_deref().unwrap_or_default();
        Script::new(purpose, include_str!("common.sh"))
            .followed_by(body)
            .with("runs", runs)
            .with("id", &self.id)
            .with("interpreter", program_needed_by(script))
    }

    fn check_script(&self) -> Script {
        let body = "tell begin\nrequire_tools";
        self.script(RUNS_DIRECTORY, "look for programs", body)
    }

    fn follow_script(&self, runs: &str, may_start: bool) -> Script {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let time_limit = time_left.min(self.time_limit.unwrap_or(time_left));
        // To timeout(1), zero means no limit.
        let seconds = time_limit.as_secs_f64().ceil().max(1.0);
        let flag = |is_set: bool| if is_set { "yes" } else { "" };

        self.script(runs, "run the command", include_str!("start.sh"))
            .followed_by(include_str!("follow.sh"))
            .with("may_start", flag(may_start))
            .with("takes_lock", flag(self.takes_lock))
            .with("words", &self.quoted_words())
            .with("script", self.command.script.as_deref().unwrap_or_default())
            .with("seconds", &seconds.to_string())
            .with("blocks", &(self.max_output / BLOCK_BYTES + 1).to_string())
    }

    fn remove_script(&self, runs: &str) -> Script {
        self.script(runs, "remove the command", include_str!("remove.sh"))
    }

    /// Returns the command line. A script is passed to its interpreter, since /run may be `noexec`.
    fn quoted_words(&self) -> String {
        let mut words = Vec::new();
        if let Some(script) = &self.command.script {
            words.extend(interpreter_of(script).into_iter().map(quote));
            words.push(r#""$run.script""#.to_owned());
        }
        words.extend(self.command.words.iter().map(|word| quote(word)));
        words.join(" ")
    }
}

/// Returns the program in a script's `#!` line, and its one argument, as Linux splits them.
fn interpreter_of(script: &str) -> Vec<&str> {
    let first_line = script.lines().next().unwrap_or_default();
    let named = first_line.strip_prefix("#!").map(str::trim);
    let Some(line) = named.filter(|line| !line.is_empty()) else {
        return vec!["sh"];
    };

    match line.split_once([' ', '\t']) {
        Some((program, argument)) => vec![program, argument.trim_start()],
        None => vec![line],
    }
}

/// Returns the program that reads a script. With `#!/usr/bin/env NAME`, that is NAME.
fn program_needed_by(script: &str) -> &str {
    let words = interpreter_of(script);
    match words[..] {
        [env, name]
            if env.ends_with("/env") && !name.contains([' ', '=']) && !name.starts_with('-') =>
        {
            name
        }
        _ => words[0],
    }
}

/// Follows one command, across broken connections. It yields each byte of output once.
pub(crate) struct Follower<'a> {
    remote: &'a mut Remote,
    command: &'a UserCommand,
    /// It is true for the first try only, since that may start the command even if it seems to fail.
    may_start: bool,
    channel: Option<Channel>,
    updates: VecDeque<Update>,
    /// How many bytes of each [`Stream`] have been yielded.
    yielded: [usize; 2],
    outage: Outage,
}

/// The shell that has reported a command's exit status, and waits for another script.
pub(crate) struct IdleShell(Streaming);

/// One run of the scripts.
struct Channel {
    output: Streaming,
    decoder: Decoder,
    /// How many bytes of each [`Stream`] it has sent. Each run starts from the first.
    received: [usize; 2],
    /// Whether it has said that the host is busy, and so is about to end.
    is_waiting: bool,
    is_first_try: bool,
}

impl Follower<'_> {
    /// Returns the next update. It fails once the host has been out of reach for too long.
    pub(crate) async fn next(&mut self) -> Result<Update, Failure> {
        loop {
            if let Some(update) = self.updates.pop_front() {
                return Ok(update);
            }
            match self.read().await {
                Ok(()) => {}
                Err(Error::NoShell { reason }) if self.may_start => return Err(no_shell(&reason)),
                Err(error) => self.remote.reconnect(error, &mut self.outage).await?,
            }
        }
    }

    /// Returns `false` if the command is certain not to have started.
    pub(crate) fn may_have_started(&self) -> bool {
        !self.may_start
    }

    /// Keeps the shell of a command that has exited, for [`Remote::remove`].
    pub(crate) fn into_idle_shell(self) -> Option<IdleShell> {
        Some(IdleShell(self.channel?.output))
    }

    /// Closes the channel, since a server may allow only one at a time.
    pub(crate) async fn close(self) {
        if let Some(channel) = self.channel {
            channel.output.close().await;
        }
    }

    /// Reads once from the channel. If it has ended or failed, the next call opens another.
    async fn read(&mut self) -> Result<(), Error> {
        let mut channel = match self.channel.take() {
            Some(channel) => channel,
            None => self.open().await?,
        };
        let Some(bytes) = channel.output.next(SILENCE_LIMIT).await? else {
            channel.output.close().await;
            if channel.is_waiting {
                return Ok(());
            }
            if channel.is_first_try && !channel.decoder.has_begun {
                self.may_start = true;
                let reason = channel.decoder.login_message;
                return Err(Error::NoShell { reason });
            }
            let operation = "follow the command";
            return Err(Error::Lost { operation });
        };

        for mut update in channel.decoder.feed(&bytes) {
            self.outage = Outage::default();
            channel.is_waiting = matches!(update, Update::Busy(_));
            if let Update::Output(stream, output) = &mut update {
                let received = &mut channel.received[*stream as usize];
                let yielded = &mut self.yielded[*stream as usize];
                let repeated = (*yielded - *received).min(output.len());

                *received += output.len();
                output.drain(..repeated);
                *yielded += output.len();
            }
            self.updates.push_back(update);
        }
        self.channel = Some(channel);
        Ok(())
    }

    async fn open(&mut self) -> Result<Channel, Error> {
        let is_first_try = take(&mut self.may_start);
        let script = self.command.follow_script(RUNS_DIRECTORY, is_first_try);
        let session = &self.remote.session;

        Ok(Channel {
            output: session
                .stream_and_stay(&script.text(), script.time_limit)
                .await?,
            decoder: Decoder::default(),
            received: [0; 2],
            is_waiting: false,
            is_first_try,
        })
    }
}

fn no_shell(reason: &str) -> Failure {
    Failure::new(
        Code::HOST_COMMAND,
        "the account can't run commands",
        "log in as a user that has a login shell, and whose password has not expired",
    )
    .with_evidence((!reason.is_empty()).then(|| reason.to_owned()))
}

impl Remote {
    /// Follows a command from the start of its output. With `may_start`, it is started first.
    pub(crate) fn follow<'a>(
        &'a mut self,
        command: &'a UserCommand,
        may_start: bool,
    ) -> Follower<'a> {
        Follower {
            remote: self,
            command,
            may_start,
            channel: None,
            updates: VecDeque::new(),
            yielded: [0; 2],
            outage: Outage::default(),
        }
    }

    /// Returns the update that a start would end with, if the host lacks a program for it.
    pub(crate) async fn check_programs(
        &mut self,
        command: &UserCommand,
    ) -> Result<Option<Update>, Failure> {
        let reply = self.run(&command.check_script()).await?;
        let lines = format!("{}\n", reply.0);
        Ok(Decoder::default().feed(lines.as_bytes()).pop())
    }

    /// Stops a command if it is still running, and deletes what the host keeps of it.
    ///
    /// Nobody waits for this, so a host that does not answer is left as it is.
    pub(crate) async fn remove(&self, command: &UserCommand, shell: Option<IdleShell>) {
        let script = command.remove_script(RUNS_DIRECTORY).text();
        let removed = match shell {
            Some(IdleShell(shell)) => shell.finish_with(&script, REMOVE_LIMIT).await,
            None => self.run_on_any_connection(&script).await,
        };
        if let Err(error) = removed {
            tracing::info!("could not clean up after the command: {}", describe(&error));
        }
    }

    async fn run_on_any_connection(&self, script: &str) -> Result<(), Error> {
        if self.session.run(script, STOP_LIMIT).await.is_ok() {
            return Ok(());
        }
        let session = self.connect_again().await?;
        let result = session.run(script, STOP_LIMIT).await;
        session.close().await;
        result.map(drop)
    }
}
