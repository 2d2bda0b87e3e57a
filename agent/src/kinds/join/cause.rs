//! Names the root cause of a join that has failed. Nothing here does I/O.

use muster_messages::failure::{Code, Failure};
use muster_messages::job::Method;

use crate::host::{Limits, cause_of_exit};

/// The exit status with which `supervise.sh` reports a crash loop. Neither method uses it.
pub(super) const CRASH_LOOP_STATUS: u32 = 86;

const RUN_AGAIN: &str = "run the job again; Muster first cleans up the failed attempt";

/// Explains a join command that exited with an error, from its last lines and the journal.
pub(super) fn join_failed(
    method: Method,
    status: u32,
    output: &[String],
    journal: Vec<String>,
) -> Failure {
    let error = last_error(output);
    let failure = if status == CRASH_LOOP_STATUS {
        crash_loop(method, &journal)
    } else if Limits::TIMED_OUT.contains(&status) {
        let message = format!("{method} join was killed, or timed out after 15 minutes");
        failed(message, "fix the cause")
    } else if let Some(error) = error {
        failed(
            format!("{method} join failed: {}", error.trim()),
            &fix_for(error),
        )
    } else {
        failed(
            format!("{method} join failed with exit status {status}"),
            "fix the cause",
        )
    };

    let output = output.iter().map(|line| format!("{method}: {line}"));
    failure.with_evidence(output).with_evidence(journal)
}

/// Explains a node whose service can't stay up, in that service's own words.
pub(super) fn crash_loop(method: Method, journal: &[String]) -> Failure {
    let service = method.service();
    let message = match cause_of_exit(journal) {
        Some(cause) => format!("{service} keeps exiting: {cause}"),
        None => format!("{service} keeps stopping, and its journal does not show why"),
    };
    failed(
        message,
        &format!("fix that error on the host (`journalctl -u {service}` has the details)"),
    )
}

/// Explains a Node that the API server will not create, in the API server's own words.
pub(super) fn registration_refused(journal: &[String]) -> Failure {
    let mut lines = journal.iter();
    let line = lines.rfind(|line| line.contains("Unable to register node"));
    let error = line.and_then(|line| line.split_once(" err="));
    let cause = error.map_or("see the journal", |(_, error)| error);

    Failure::new(
        Code::NODE_NEVER_REGISTERED,
        format!("the API server refuses to register the Node: {cause}"),
        "fix the admission webhook or policy that refuses it, and run the job again",
    )
}

fn failed(message: String, fix: &str) -> Failure {
    Failure::new(
        Code::JOIN_FAILED,
        message,
        format!("{fix}, then {RUN_AGAIN}"),
    )
}

/// Returns the line that best names the cause. A failed preflight check says more than the summary
/// that follows it.
fn last_error(output: &[String]) -> Option<&str> {
    let mut lines = output.iter().map(String::as_str);
    let failed_check = lines.clone().rfind(|line| line.contains("[ERROR"));
    failed_check.or_else(|| lines.rfind(|line| line.to_lowercase().starts_with("error")))
}

fn fix_for(error: &str) -> String {
    if let Some((_, rest)) = error.split_once("[ERROR ")
        && let Some((check, _)) = rest.split_once(']')
    {
        return format!("fix that error, or add --ignore-preflight-errors {check}");
    }

    let error = error.to_lowercase();
    if error.contains("pull image") || error.contains("sandbox image") {
        return "provide the images with --images-from or --image-repository".to_owned();
    }
    "fix the cause".to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(method: Method, status: u32, output: &str) -> Failure {
        let lines: Vec<_> = output.lines().map(str::to_owned).collect();
        join_failed(method, status, &lines, Vec::new())
    }

    #[test]
    fn a_failed_check_is_preferred_to_the_summary_after_it() {
        let output = "[preflight] Some fatal errors occurred:\n\
                      \t[ERROR Port-10250]: Port 10250 is in use\n\
                      error: error execution phase preflight: preflight checks failed";

        assert_eq!(
            failure(Method::Kubeadm, 1, output).message,
            "kubeadm join failed: [ERROR Port-10250]: Port 10250 is in use"
        );
    }

    #[test]
    fn an_image_that_cannot_be_pulled_gets_its_own_fix() {
        let output = "Error: edge node join failed: pull Images failed: rpc error: code = Unknown \
                      desc = failed to pull and unpack image";

        assert!(
            failure(Method::Keadm, 1, output)
                .fix
                .contains("--images-from")
        );
    }

    #[test]
    fn a_command_that_was_killed_or_silent_is_explained_by_its_status() {
        let message = |status| failure(Method::Keadm, status, "").message;

        assert!(message(124).contains("timed out after 15 minutes"));
        assert!(message(3).ends_with("exit status 3"));
    }
}
