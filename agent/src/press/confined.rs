//! Runs a user's template in a child process. Tera can't be stopped, and a few loops take years or gigabytes.

use std::io::Write;
use std::process::Stdio;

use muster_messages::failure::{Code, Failure};
use muster_messages::wire;
use muster_render::Renderer;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

/// With this one argument, the agent's program must call [`fill_template`].
pub const FILL_TEMPLATE: &str = "fill-template";

const SECONDS: u64 = 2;
const MEBIBYTES: u64 = 256;
static AT_ONCE: Semaphore = Semaphore::const_new(4);

pub(super) async fn fill(request: Vec<u8>) -> Result<String, Failure> {
    let _turn = AT_ONCE.acquire().await;
    let run = async {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command
            .arg(FILL_TEMPLATE)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        if let Some(mut input) = child.stdin.take() {
            input.write_all(&request).await?;
        }
        child.wait_with_output().await
    };
    let failed = |cause: String| {
        Failure::new(
            Code::RENDER_TEMPLATE,
            cause,
            "look for loops or values that grow without end",
        )
    };
    let output = run
        .await
        .map_err(|error| failed(format!("the template could not be run: {error}")))?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        failed(format!(
            "the template takes more than {SECONDS} s or {MEBIBYTES} MiB"
        ))
    })?
}

/// The child's side: a template and its values on standard input, and the result on standard output.
pub fn fill_template() -> std::io::Result<()> {
    for (resource, most) in [
        (Resource::Core, 0),
        (Resource::Cpu, SECONDS),
        (Resource::Data, MEBIBYTES << 20),
    ] {
        // macOS refuses a limit on memory.
        let _ = setrlimit(
            resource,
            Rlimit {
                current: Some(most),
                maximum: Some(most),
            },
        );
    }
    let (template, values): (String, serde_json::Value) =
        serde_json::from_reader(std::io::stdin().lock())?;
    let mut output = std::io::stdout();
    output.write_all(&wire::json(
        &Renderer::fill_own(&template, &values).map_err(super::failure),
    ))?;
    output.flush()
}
