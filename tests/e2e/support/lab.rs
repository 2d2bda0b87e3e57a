//! The `lab` command, which `docs/internals/lab.md` describes.

use std::process::Command;

use tempfile::TempDir;

use super::output_of;

/// An address on the lab's network that no host ever gets.
pub(crate) const DEAD_ADDRESS: &str = "10.77.0.250";

/// Runs the `lab` command, which must succeed, and returns its output.
#[track_caller]
pub(crate) fn lab(arguments: &[&str]) -> String {
    output_of(Command::new("lab").args(arguments))
}

/// Returns the path of a file in the running lab's directory.
pub(crate) fn lab_file(name: &str) -> String {
    format!("{}/{name}", std::env::var("MUSTER_LAB").unwrap())
}

/// Creates a directory with one release of keadm.
///
/// With a `version` it holds the stand-in. Without one it holds the real keadm, if the lab has it.
pub(crate) fn keadm_release(version: Option<&str>) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut arguments = vec!["keadm-release", directory.path().to_str().unwrap()];
    arguments.extend(version);
    lab(&arguments);
    directory
}

/// Returns the URL of the lab's packages, images and proxy.
pub(crate) fn mirror() -> String {
    lab(&["mirror"])
}
