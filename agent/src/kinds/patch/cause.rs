//! Finds why apt or dnf has failed, in the end of its output.

use muster_messages::failure::{Code, Failure};
use muster_messages::value::Period;

use crate::host::Limits;

/// How many of the output's last lines a failure quotes.
const EVIDENCE_LINES: usize = 15;

/// Words that mark a known cause, with its fix. An earlier entry wins.
const KNOWN_CAUSES: [(&[&str], &str); 6] = [
    (
        &[
            "No space left on device",
            "enough free space",
            "more space needed",
        ],
        "free some space in /boot, /usr and /var",
    ),
    (
        &["does not run after the update"],
        "fix the error in that service's journal, and start the service",
    ),
    (
        &[
            "dpkg: error processing",
            "scriptlet failed",
            "scriptlet in rpm package",
        ],
        "fix or remove that package on the host",
    ),
    (
        &["E: Could not get lock", "E: Unable to acquire"],
        "wait for the program that holds the lock to finish",
    ),
    (
        &[
            "E: Failed to fetch",
            "Curl error",
            "Status code: ",
            "Failed to download",
        ],
        "correct that repository in the host's package sources, or allow the host to connect to it",
    ),
    (
        &["is a duplicate with", "duplicate with \""],
        "remove the older version of that package with `rpm --erase`",
    ),
];

/// Returns the failure of an `action`, which completes "could not …".
pub(super) fn diagnose(code: Code, action: &str, output: &[String]) -> Failure {
    let lines: Vec<_> = output.iter().map(|line| line.trim()).collect();
    let (cause, fix) = known_cause(&lines).unwrap_or_else(|| {
        let fix = "fix that error on the host";
        (other_error(&lines).to_owned(), fix)
    });

    Failure::new(
        code,
        format!("could not {action}: {cause}"),
        format!("{fix}, then run the job again"),
    )
    .with_evidence(last_lines(output))
}

/// Returns the failure of an installation that has ended, or `None` if it has succeeded.
pub(super) fn of_installation(status: u32, output: &[String], timeout: Period) -> Option<Failure> {
    if status == 0 {
        return None;
    }
    if !Limits::TIMED_OUT.contains(&status) {
        return Some(diagnose(Code::PATCH_FAILED, "install the updates", output));
    }

    let failure = Failure::new(
        Code::PATCH_FAILED,
        format!("the installation was stopped after {timeout}"),
        "to finish it, run the job again with a longer --patch-timeout",
    );
    Some(failure.with_evidence(last_lines(output)))
}

fn last_lines(output: &[String]) -> Vec<String> {
    output[output.len().saturating_sub(EVIDENCE_LINES)..].to_vec()
}

/// Takes the first line with a cause, since packages that depend on a failed one fail after it.
fn known_cause(lines: &[&str]) -> Option<(String, &'static str)> {
    KNOWN_CAUSES.iter().find_map(|(marks, fix)| {
        let is_marked = |line: &&str| marks.iter().any(|mark| line.contains(mark));
        let mut rest = lines.iter().copied().skip_while(|line| !is_marked(line));

        let mut cause = without_prefix(rest.next()?).to_owned();
        // dpkg gives the reason on the next line.
        if cause.ends_with(':')
            && let Some(reason) = rest.next()
        {
            cause = format!("{cause} {reason}");
        }
        Some((cause, *fix))
    })
}

fn other_error<'a>(lines: &[&'a str]) -> &'a str {
    let mut lines = lines.iter().copied().filter(|line| !line.is_empty());
    let error = lines.clone().find(|line| without_prefix(line) != *line);
    without_prefix(error.or(lines.next_back()).unwrap_or("there is no output"))
}

fn without_prefix(line: &str) -> &str {
    ["E: ", "Error: ", "error: ", "dpkg: ", "Problem: "]
        .iter()
        .find_map(|prefix| line.strip_prefix(prefix))
        .unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(output: &str) -> String {
        let output: Vec<_> = output.lines().map(str::to_owned).collect();
        diagnose(Code::PATCH_FAILED, "patch", &output).message
    }

    #[test]
    fn the_first_failed_package_is_named_with_its_reason() {
        let output = "\
dpkg: error processing package till-data (--configure):
 installed till-data package post-installation script subprocess returned error exit status 3
dpkg: error processing package till-app (--configure):
 dependency problems - leaving unconfigured
E: Sub-process /usr/bin/dpkg returned an error code (1)";

        assert_eq!(
            message(output),
            "could not patch: error processing package till-data (--configure): installed \
             till-data package post-installation script subprocess returned error exit status 3"
        );
    }

    #[test]
    fn a_full_disk_comes_before_the_package_that_it_has_broken() {
        let output = "gzip: No space left on device\ndpkg: error processing package linux-image";

        assert!(message(output).ends_with("gzip: No space left on device"));
    }

    #[test]
    fn an_unknown_failure_shows_its_error_or_else_its_last_line() {
        assert_eq!(message("E: odd\nDone"), "could not patch: odd");
        assert_eq!(message("one\ntwo\n\n"), "could not patch: two");
        assert_eq!(message(""), "could not patch: there is no output");
    }
}
