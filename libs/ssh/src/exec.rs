//! Runs scripts on a host.
//!
//! A script goes to `sh` on standard input, so no login shell parses it and no process list shows
//! it.

use std::time::Duration;

use russh::{Channel, ChannelMsg, client};

use crate::error::with_timeout;
use crate::output::{NotStarted, OUTPUT_MARKER};
use crate::reused_shell::{Request, ReusedShell};
use crate::session::{LOST_AT_START, Session};
use crate::sudo::Shell;
use crate::{Error, Output, Upload};

/// The directories that a script searches before the user's own.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

impl Session {
    /// Runs a POSIX shell script as root, and waits up to `limit` for it to exit.
    pub async fn run(&self, script: &str, limit: Duration) -> Result<Output, Error> {
        self.run_in(&self.root_shell(), script, limit).await
    }

    /// Does the same as [`Session::run`], in a shell that stays open for the next script.
    ///
    /// What the script leaves running must not print.
    pub async fn run_reusing_shell(&self, script: &str, limit: Duration) -> Result<Output, Error> {
        self.run_request(&Request::new(script, limit, None)).await
    }

    /// Sends what the host lacks of a file, as root, and then does as [`Session::run_reusing_shell`].
    ///
    /// The script runs only if the file has its full size. It must still verify the content.
    pub async fn upload_and_run(
        &self,
        upload: &Upload<'_>,
        script: &str,
        limit: Duration,
    ) -> Result<Output, Error> {
        let request = Request::new(script, limit, Some(upload));
        self.run_request(&request).await
    }

    async fn run_request(&self, request: &Request<'_>) -> Result<Output, Error> {
        let idle = self.idle_shell.lock().take();
        if let Some(shell) = idle {
            // If something has ended the shell meanwhile, the script has not started.
            if let Ok(output) = shell.run(request, &self.idle_shell).await? {
                return Ok(output);
            }
        }

        let root = self.root_shell();
        let channel = with_timeout(request.limit, "run a command", self.start(&root.command));
        let preamble = format!("{}{}\n", root.preamble, set_environment());
        let shell = ReusedShell::new(channel.await?, preamble);

        let started = shell.run(request, &self.idle_shell).await?;
        started.map_err(|NotStarted { reason }| match request.upload {
            Some(upload) => upload.error(reason),
            None => Error::NoShell { reason },
        })
    }

    /// Starts a POSIX shell script as root, for output of any size. `limit` is for starting it.
    ///
    /// The output begins with whatever the login shell prints.
    pub async fn stream(&self, script: &str, limit: Duration) -> Result<Streaming, Error> {
        let streaming = self.stream_and_stay(script, limit).await?;
        let ended = with_timeout(limit, "start a command", async {
            streaming.0.eof().await.map_err(|_| LOST_AT_START)
        });
        ended.await.map(|()| streaming)
    }

    /// Does the same as [`Self::stream`], but unless the script exits, its shell then waits for
    /// [`Streaming::finish_with`]. That costs a host much less than another login shell and sudo.
    pub async fn stream_and_stay(&self, script: &str, limit: Duration) -> Result<Streaming, Error> {
        let shell = self.root_shell();
        let input = shell_input(&shell, script);

        with_timeout(limit, "start a command", async {
            let channel = self.start(&shell.command).await?;
            let sent = channel.data(input.as_bytes()).await;
            sent.map_err(|_| LOST_AT_START)?;
            Ok(Streaming(channel))
        })
        .await
    }

    /// Runs a script in `shell`, and returns only the script's own output.
    pub(crate) async fn run_in(
        &self,
        shell: &Shell,
        script: &str,
        limit: Duration,
    ) -> Result<Output, Error> {
        let input = shell_input(shell, script);
        let execution = self.exec(&shell.command, &input);
        let output = with_timeout(limit, "run a command", execution).await?;

        output
            .after_marker()
            .map_err(|NotStarted { reason }| Error::NoShell { reason })
    }

    /// Runs a command line with `input` on its standard input.
    async fn exec(&self, command: &str, input: &str) -> Result<Output, Error> {
        let (mut reader, writer) = self.start(command).await?.split();
        let write_input = async {
            // A command may exit without reading its input, and then its output tells why.
            let _ = writer.data(input.as_bytes()).await;
            let _ = writer.eof().await;
            std::future::pending().await
        };

        tokio::select! {
            output = Output::collect(&mut reader) => output,
            never = write_input => never,
        }
    }
}

/// The standard output of a running script. The script blocks while it is not read.
pub struct Streaming(Channel<client::Msg>);

impl Streaming {
    /// Stops reading. The script ends when it next writes.
    pub async fn close(self) {
        let _ = self.0.close().await;
    }

    /// Runs a last script in the shell of [`Session::stream_and_stay`], and waits up to `limit` for
    /// its end. Its output is dropped.
    pub async fn finish_with(mut self, script: &str, limit: Duration) -> Result<(), Error> {
        let input = format!("{{\n{script}\n}} </dev/null\n");
        with_timeout(limit, "run a command", async {
            let sent = self.0.data(input.as_bytes()).await;
            sent.map_err(|_| LOST_AT_START)?;
            self.0.eof().await.map_err(|_| LOST_AT_START)?;
            while self.next(limit).await?.is_some() {}
            Ok(())
        })
        .await
    }

    /// Returns the next chunk, or `None` at the end. `limit` is how long the script may be silent.
    pub async fn next(&mut self, limit: Duration) -> Result<Option<Vec<u8>>, Error> {
        let operation = "read a command's output";
        with_timeout(limit, operation, async {
            while let Some(message) = self.0.wait().await {
                match message {
                    ChannelMsg::Data { data } => return Ok(Some(data.to_vec())),
                    ChannelMsg::Eof => return Ok(None),
                    _ => {}
                }
            }
            Err(Error::Lost { operation })
        })
        .await
    }
}

/// Returns what to send to `shell` to run a script.
///
/// The braces make sh read the whole script first, so half a script never runs, and none of its
/// commands can consume the rest as input.
fn shell_input(shell: &Shell, script: &str) -> String {
    let preamble = &shell.preamble;
    let environment = set_environment();
    format!(
        "{preamble}{{\n\
         {environment}\n\
         printf %s '{OUTPUT_MARKER}'; printf %s '{OUTPUT_MARKER}' >&2\n\
         {script}\n\
         }} </dev/null\n"
    )
}

/// Returns the command that gives scripts the same locale and programs on every host.
fn set_environment() -> String {
    format!("export LC_ALL=C PATH=\"{SYSTEM_PATH}:$PATH\"")
}
