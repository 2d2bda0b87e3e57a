//! Runs scripts one after another in one root shell.
//!
//! A new channel costs a round trip, a login shell and perhaps sudo. So the shell stays open, runs
//! each script in a subshell, and prints a marker where the script's output ends.
//!
//! The script's errors follow its output on the same stream, since a login may redirect the other.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::{Channel, ChannelReadHalf, ChannelWriteHalf, client};
use tokio::sync::oneshot;

use crate::output::{NotStarted, OUTPUT_MARKER, Transcript};
use crate::upload::{STALL_TIMEOUT, Upload};
use crate::{Error, Output, quote};

/// How long an idle shell has to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// One script, and the file that it needs.
pub(crate) struct Request<'a> {
    script: &'a str,
    pub(crate) limit: Duration,
    pub(crate) upload: Option<&'a Upload<'a>>,
    /// Precedes the script's errors. Each marker is random, so no script prints it.
    errors_marker: String,
    /// Precedes the script's exit status.
    exit_marker: String,
    /// Precedes the number of bytes that the host already has of the file.
    offset_marker: String,
}

impl<'a> Request<'a> {
    pub(crate) fn new(script: &'a str, limit: Duration, upload: Option<&'a Upload<'a>>) -> Self {
        let id: u64 = rand::random();
        Self {
            script,
            limit,
            upload,
            errors_marker: format!("--muster-errors-{id:x}="),
            exit_marker: format!("--muster-exit-{id:x}="),
            offset_marker: format!("--muster-offset-{id:x}="),
        }
    }

    /// Returns what to send to the shell.
    ///
    /// The braces make sh read all of it first, so half a script never runs. With `eval`, a syntax
    /// error ends only the subshell.
    fn shell_input(&self) -> String {
        let receive = self.upload.map(|it| it.receive_script(&self.offset_marker));
        let receive = receive.unwrap_or_default();
        let script = quote(self.script);
        let errors = &self.errors_marker;
        let exit = &self.exit_marker;
        format!(
            "{{\n{receive}\n\
             printf %s '{OUTPUT_MARKER}'\n\
             muster_errors=$(exec 2>&1 >&3 3>&- </dev/null; eval {script})\n\
             printf '%s%s%s%s\\n' {errors} \"$muster_errors\" {exit} $?\n\
             }} 3>&1\n"
        )
    }

    /// Returns the script's exit status, once all of its output has arrived.
    fn exit_status(&self, transcript: &Transcript) -> Option<u32> {
        transcript.stdout.number_after(&self.exit_marker)
    }
}

/// A root shell that waits for input. Dropping it closes its channel.
pub(crate) struct ReusedShell {
    reader: ChannelReadHalf,
    writer: Arc<ChannelWriteHalf<client::Msg>>,
    /// What has yet to be sent ahead of the first script.
    preamble: String,
}

impl ReusedShell {
    /// Takes a channel on which `sh -s` has been started.
    pub(crate) fn new(channel: Channel<client::Msg>, preamble: String) -> Self {
        let (reader, writer) = channel.split();
        Self {
            reader,
            writer: Arc::new(writer),
            preamble,
        }
    }

    /// Runs the request. The shell is then put in `idle`, unless it has exited.
    pub(crate) async fn run(
        mut self,
        request: &Request<'_>,
        idle: &Mutex<Option<Self>>,
    ) -> Result<Result<Output, NotStarted>, Error> {
        let transcript = self.exchange(request).await?;
        let Some(status) = request.exit_status(&transcript) else {
            return Ok(transcript.into_output()?.after_marker());
        };
        *idle.lock() = Some(self);

        let text = transcript.stdout.text();
        let (printed, _) = split_at(&text, &request.exit_marker);
        let (stdout, stderr) = split_at(printed, &request.errors_marker);
        let output = Output {
            status,
            stdout: stdout.to_owned(),
            stderr: stderr.to_owned(),
        };
        Ok(output.after_marker())
    }

    /// Ends the shell, and waits until the server has room for another.
    pub(crate) async fn exit(mut self) {
        let exit = async {
            let _ = self.writer.eof().await;
            while self.reader.wait().await.is_some() {}
        };
        let _ = tokio::time::timeout(EXIT_TIMEOUT, exit).await;
    }

    /// Sends a request, and reads until its script or the shell has exited.
    async fn exchange(&mut self, request: &Request<'_>) -> Result<Transcript, Error> {
        let input = std::mem::take(&mut self.preamble) + &request.shell_input();
        let (offset_sender, offset) = oneshot::channel();

        // Both at once, since a blocked write never learns that the shell has exited.
        tokio::select! {
            transcript = read(&mut self.reader, request, offset_sender) => transcript,
            error = write(&self.writer, request, &input, offset) => Err(error),
        }
    }
}

impl Drop for ReusedShell {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let writer = self.writer.clone();
            runtime.spawn(async move { writer.close().await });
        }
    }
}

/// Reads the shell's output, and passes on the offset from which it wants the file.
async fn read(
    reader: &mut ChannelReadHalf,
    request: &Request<'_>,
    offset_sender: oneshot::Sender<u64>,
) -> Result<Transcript, Error> {
    let mut transcript = Transcript::default();
    let mut offset_sender = Some(offset_sender);

    while request.exit_status(&transcript).is_none() && transcript.read_more(reader).await? {
        if let Some(offset) = transcript.stdout.number_after(&request.offset_marker)
            && let Some(sender) = offset_sender.take()
        {
            let _ = sender.send(offset);
        }
    }
    Ok(transcript)
}

/// Writes the request, and then waits out its time limit. So it returns only with an error.
async fn write(
    writer: &ChannelWriteHalf<client::Msg>,
    request: &Request<'_>,
    input: &str,
    offset: oneshot::Receiver<u64>,
) -> Error {
    let mut limit = request.limit;
    // A shell may exit without reading its input, and then its output tells why.
    let _ = tokio::time::timeout(limit, writer.data(input.as_bytes())).await;

    if let Some(upload) = request.upload {
        if let Err(error) = upload.send_from(offset, writer).await {
            return error;
        }
        // The end of the file is still on its way.
        limit += STALL_TIMEOUT;
    }

    tokio::time::sleep(limit).await;
    let operation = "run a command";
    Error::TimedOut { operation, limit }
}

/// Returns the text before and after a marker, which is missing if the output was too long to keep.
fn split_at<'a>(text: &'a str, marker: &str) -> (&'a str, &'a str) {
    text.split_once(marker).unwrap_or((text, ""))
}
