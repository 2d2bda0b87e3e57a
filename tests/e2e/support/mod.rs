//! What the tests share: the lab, the `muster` binary, and services.

mod cli;
mod lab;
mod service;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub(crate) use cli::{Muster, Process, Run};
pub(crate) use lab::{Cluster, DEAD_ADDRESS, Host, keadm_release, lab, lab_file, mirror};
pub(crate) use service::{Fleet, sync_setting};

/// Ends a test that can't run here, and says so.
macro_rules! needs_lab {
    () => {
        if !$crate::support::is_in_lab() {
            return;
        }
    };
}

pub(crate) fn is_in_lab() -> bool {
    if std::env::var_os("MUSTER_LAB").is_some() {
        return true;
    }
    assert_ne!(
        std::env::var("CI").as_deref(),
        Ok("true"),
        "CI must run every test, and this one needs the lab"
    );
    skip("it needs the lab; run scripts/test as root on Linux");
    false
}

/// Writes directly, since the test runner hides what a passing test prints.
pub(crate) fn report(line: &str) {
    std::io::stderr()
        .write_all(format!("{line}\n").as_bytes())
        .unwrap();
}

pub(crate) fn skip(why: &str) {
    report(&format!(
        "SKIPPED {}: {why}",
        std::thread::current().name().unwrap_or_default()
    ));
}

/// A file that other projects have published, and that this one does not carry.
pub(crate) fn public_file(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(public_path(name)?).unwrap())
}

pub(crate) fn public_path(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("MUSTER_TEST_DATA")
        .map_or_else(|| repository().join("../shared/data"), PathBuf::from);
    folder
        .join(name)
        .canonicalize()
        .inspect_err(|_| skip(&format!("it needs {name} in MUSTER_TEST_DATA")))
        .ok()
}

pub(crate) fn repository() -> PathBuf {
    PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap())
        .parent()
        .unwrap()
        .to_owned()
}

/// Runs a command that must succeed, and returns what it printed.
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

#[track_caller]
pub(crate) fn sh(script: &str) -> String {
    output_of(Command::new("bash").args(["-euo", "pipefail", "-c", script]))
}

/// The limit only keeps a broken test from hanging; no test is about speed.
#[track_caller]
pub(crate) fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(
            started.elapsed() < Duration::from_secs(180),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
