//! What the end-to-end tests share: the `muster` binary, services, scripted agents and the lab.

#[macro_use]
mod skip;

mod api;
mod cli;
mod cluster;
mod deployment;
mod host;
mod lab;
mod process;
mod prometheus;
pub(crate) mod scripted;
mod service;
mod site;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

pub(crate) use api::Api;
pub(crate) use cli::Muster;
pub(crate) use cluster::Cluster;
pub(crate) use deployment::{Deployment, holder_of, serve};
pub(crate) use host::Host;
pub(crate) use lab::{DEAD_ADDRESS, keadm_release, lab, lab_file, mirror};
pub(crate) use process::{Process, Run};
pub(crate) use prometheus::Prometheus;
pub(crate) use service::{Fleet, sync_setting};
pub(crate) use site::Site;
pub(crate) use skip::{is_in_lab, public_file, public_path, report, skip};

/// How long a test waits for anything. It only keeps a broken test from hanging.
pub(crate) const WAIT_LIMIT: Duration = Duration::from_secs(180);

/// Runs the NATS connections of all tests, so that the tests themselves can be synchronous.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs a future to its end on the calling thread.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Returns the root of the checkout.
pub(crate) fn repository() -> PathBuf {
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap());
    package.parent().unwrap().to_owned()
}

/// Runs a command that must succeed, and returns its trimmed standard output.
#[track_caller]
pub(crate) fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Runs a bash script that must succeed, and returns its trimmed standard output.
#[track_caller]
pub(crate) fn sh(script: &str) -> String {
    output_of(Command::new("bash").args(["-euo", "pipefail", "-c", script]))
}

/// Polls until `condition` holds. `what` completes "gave up waiting until ...".
#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Polls until `poll` returns a value. `what` completes "gave up waiting until ...".
///
/// A poll that starts a program takes CPU time from the work that it waits for. So the longer a
/// poll takes, the longer the pause after it.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    const USUAL_PAUSE: Duration = Duration::from_millis(200);
    const LONGEST_PAUSE: Duration = Duration::from_secs(1);

    let started = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        let poll_started = Instant::now();
        if let Some(value) = poll() {
            return value;
        }
        assert!(
            started.elapsed() < WAIT_LIMIT,
            "gave up waiting until {what}"
        );

        std::thread::sleep((poll_started.elapsed() * 3).clamp(pause, LONGEST_PAUSE));
        pause = USUAL_PAUSE.min(pause * 2);
    }
}

/// Encodes text as PowerShell's `>` does: UTF-16, little-endian, with a byte order mark.
pub(crate) fn utf16(text: &str) -> Vec<u8> {
    let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    units.flat_map(u16::to_le_bytes).collect()
}

/// Asserts that `text` contains `part`, and shows all of `text` if it does not.
#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Asserts that no file under `directory` contains `text`.
///
/// A missing or unreadable directory fails the assertion, which `! grep` would not.
#[track_caller]
pub(crate) fn assert_no_file_has(directory: &str, text: &str) {
    const NO_MATCH: i32 = 1;

    let output = Command::new("grep")
        .args(["-rlF", "--", text, directory])
        .output()
        .unwrap();
    assert_eq!(
        output.status.code(),
        Some(NO_MATCH),
        "searching {directory} for {text:?}:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
