//! Skipping tests that can't run here. `scripts/test` lists every skip at its end.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::repository;

/// Skips the rest of the test unless it runs in the lab.
macro_rules! needs_lab {
    () => {
        if !$crate::support::is_in_lab() {
            return;
        }
    };
}

/// Skips the rest of the test unless it can run a deployment.
///
/// The configuration that `init` writes syncs each write, which nats-server 2.9 can't.
macro_rules! needs_deployment {
    () => {
        needs_lab!();
        if $crate::support::sync_setting().is_empty() {
            return $crate::support::skip("it needs nats-server 2.10");
        }
    };
}

/// Returns the path of the released binary, or skips the rest of the test.
macro_rules! released_binary {
    () => {
        match std::env::var_os("MUSTER_RELEASED") {
            Some(path) => std::path::PathBuf::from(path),
            None => {
                return $crate::support::skip(
                    "it needs MUSTER_RELEASED; see docs/internals/testing.md",
                )
            }
        }
    };
}

/// Returns whether the test runs in the lab, and records a skip if it does not.
///
/// `scripts/test` gives its reason for having no lab in `MUSTER_NO_LAB`. In CI, a lab that is
/// missing for no such reason fails the test.
pub(crate) fn is_in_lab() -> bool {
    if std::env::var_os("MUSTER_LAB").is_some() {
        return true;
    }
    if let Ok(reason) = std::env::var("MUSTER_NO_LAB") {
        skip(&format!("it needs the lab, but {reason}"));
        return false;
    }
    assert_ne!(
        std::env::var("CI").as_deref(),
        Ok("true"),
        "CI must run every test, and this one needs the lab"
    );
    skip("it needs the lab; run scripts/test as root on Linux");
    false
}

/// Prints a line that is shown even if the test passes. The test runner would hide `eprintln!`.
pub(crate) fn report(line: &str) {
    let line = format!("{line}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Records that the current test, or a case of it, does not run.
///
/// The record goes to the file that `MUSTER_SKIP_LOG` names, or else to standard error.
pub(crate) fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or_default();

    let Some(path) = std::env::var_os("MUSTER_SKIP_LOG") else {
        return report(&format!("SKIPPED {test}: {reason}"));
    };
    // One write for the whole line, so that tests in parallel don't mix their records.
    let line = format!("{reason}\t{test}\n");
    let mut log = File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    log.write_all(line.as_bytes()).unwrap();
}

/// Reads a sample that another project publishes, or records a skip if it is missing.
pub(crate) fn public_file(name: &str) -> Option<String> {
    let path = public_path(name)?;
    Some(std::fs::read_to_string(path).unwrap())
}

/// Finds a sample that another project publishes, or records a skip if it is missing.
pub(crate) fn public_path(name: &str) -> Option<PathBuf> {
    let directory = match std::env::var_os("MUSTER_TEST_DATA") {
        Some(given) => PathBuf::from(given),
        None => repository().join("../shared/data"),
    };
    let path = directory.join(name).canonicalize().ok();
    if path.is_none() {
        skip(&format!(
            "its case with {name} needs that file in MUSTER_TEST_DATA"
        ));
    }
    path
}
