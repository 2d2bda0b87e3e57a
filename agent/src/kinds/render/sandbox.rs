//! Runs a user's template in a child process with limited time and memory.
//!
//! Tera can't be interrupted, and a few nested loops take years or gigabytes.

use std::io::{self, Write};
use std::process::Stdio;

use muster_messages::failure::{Code, Failure};
use muster_messages::wire;
use muster_render::Renderer;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::errors::render_failure;

/// The argument with which an agent starts its own program as a template's sandbox.
///
/// A program that runs an agent must call [`fill_template`] when this is its only argument.
pub const FILL_TEMPLATE: &str = "fill-template";

const MAX_CPU_SECONDS: u64 = 2;
const MAX_MEBIBYTES: u64 = 256;

/// Limits how many sandboxes run at once.
static PERMITS: Semaphore = Semaphore::const_new(4);

/// Fills a template in a sandbox. `request` is a JSON array of the template and its values.
pub(super) async fn fill(request: Vec<u8>) -> Result<String, Failure> {
    let _permit = PERMITS.acquire().await;
    let output = run_child(&request)
        .await
        .map_err(|error| failure(format!("the template could not be run: {error}")))?;

    match serde_json::from_slice::<Result<String, Failure>>(&output) {
        Ok(result) => result,
        // A child that hits a limit dies without writing its result.
        Err(_) => Err(failure(format!(
            "the template exceeded its limit of {MAX_CPU_SECONDS} s of CPU time or \
             {MAX_MEBIBYTES} MiB of memory"
        ))),
    }
}

/// Runs the sandbox with `input` on its standard input, and returns its standard output.
async fn run_child(input: &[u8]) -> io::Result<Vec<u8>> {
    let mut child = Command::new(std::env::current_exe()?)
        .arg(FILL_TEMPLATE)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;

    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input).await?;
    }
    Ok(child.wait_with_output().await?.stdout)
}

fn failure(message: String) -> Failure {
    let fix = "check the template for very long loops and very large values";
    Failure::new(Code::RENDER_TEMPLATE, message, fix)
}

/// Acts as the sandbox: limits this process, and fills the template on its standard input.
///
/// The result goes to standard output.
pub fn fill_template() -> io::Result<()> {
    limit(Resource::Core, 0);
    limit(Resource::Cpu, MAX_CPU_SECONDS);
    limit(Resource::Data, MAX_MEBIBYTES << 20);

    let (template, values): (String, Value) = serde_json::from_reader(io::stdin().lock())?;
    let result = Renderer::fill_own(&template, &values).map_err(render_failure);

    let mut stdout = io::stdout();
    stdout.write_all(&wire::json(&result))?;
    stdout.flush()
}

fn limit(resource: Resource, max: u64) {
    let limit = Rlimit {
        current: Some(max),
        maximum: Some(max),
    };
    // macOS refuses a limit on memory.
    let _ = setrlimit(resource, limit);
}
