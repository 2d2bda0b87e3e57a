//! Tells a user why an upgrade failed, and what state the node is in.

use muster_messages::failure::{Code, Failure};

use super::rollback::{Phase, Reason, Record, SERVICE};
use crate::host::{Limits, cause_of_exit, journal_evidence};

/// What systemd logs when a service's program has ended with an error.
const EXIT_MESSAGE: &str = "Main process exited";

/// Returns the failure for a host that another task got to first.
pub(super) fn preempted() -> Failure {
    Failure::new(
        Code::UPGRADE_FAILED,
        "another command started on the host first, so the upgrade did not begin",
        "run the job again",
    )
}

/// Returns the failure for an upgrade that the host has given up. Its record says why.
pub(super) fn unfinished(to: &str) -> Failure {
    Failure::new(
        Code::UPGRADE_FAILED,
        format!("the upgrade to {to} did not finish"),
        "run the job again",
    )
}

/// Returns the failure for a host that could not be told to roll back.
pub(super) fn not_reached(cause: Failure, error: &Failure) -> Failure {
    let mut message = cause.message;
    if cause.code != error.code {
        message += &format!("; {}", error.message);
    }
    Failure::new(
        Code::UPGRADE_ROLLBACK_FAILED,
        format!("{message}; Muster has not seen a rollback"),
        "the host rolls back by itself at its next boot, or when its timer ends; check the \
         node's version with `muster nodes`",
    )
    .with_evidence(cause.evidence)
}

/// An upgrade that was not confirmed.
pub(super) struct FailedUpgrade<'a> {
    pub(super) record: &'a Record,
    pub(super) service: &'a str,
    pub(super) to: &'a str,
    /// What the agent saw go wrong. A cause in the host's record takes precedence.
    pub(super) cause: Failure,
}

impl FailedUpgrade<'_> {
    /// Returns the failure for a node that has been seen Ready on its old version.
    pub(super) fn back_on_old_version(self) -> Failure {
        let from = &self.record.from;
        let (code, state) = match self.record.phase {
            Phase::Unarmed => (Code::UPGRADE_FAILED, "still"),
            _ => (Code::UPGRADE_ROLLED_BACK, "back"),
        };

        let mut failure = self.explain(code);
        failure.message += &format!("; the node is {state} on {from}");
        failure
    }

    /// Returns the failure for a node that has its old version, and does not work with that either.
    pub(super) fn not_healthy(self, problem: Failure) -> Failure {
        let from = &self.record.from;
        let mut failure = self.explain(Code::UPGRADE_ROLLBACK_FAILED);

        failure.message += &format!("; the host has {from} again, but {}", problem.message);
        failure.fix = problem.fix;
        failure.with_evidence(problem.evidence)
    }

    /// Returns the failure for a host whose rollback has not ended. `journal` is the rollback's.
    pub(super) fn still_restoring(self, journal: Vec<String>) -> Failure {
        let from = &self.record.from;
        let mut failure = self.explain(Code::UPGRADE_ROLLBACK_FAILED);

        failure.message += &format!("; the host has not finished restoring {from}");
        failure.fix =
            format!("fix what `journalctl -u {SERVICE}` shows on the host, which keeps trying");
        failure.with_evidence(journal)
    }

    /// Returns the first thing that went wrong: the new version's own error, if it has one.
    fn explain(self, code: Code) -> Failure {
        const AFTER_FIX: &str = "fix that error, then run the job again";
        const AGAIN: &str = "run the job again";
        let Self {
            record,
            service,
            to,
            cause,
        } = self;

        let journal = journal_evidence(service, &record.journal);
        if record.journal.iter().any(|it| it.contains(EXIT_MESSAGE)) {
            let error = cause_of_exit(&journal).unwrap_or("it logged no error");
            let message = format!("the {service} {to} exited: {error}");
            return Failure::new(code, message, AFTER_FIX).with_evidence(journal);
        }
        if let Some(status @ 1..) = record.status {
            let message = format!("could not install {to}: {}", last_error(record, status));
            return Failure::new(code, message, AFTER_FIX).with_evidence(record.output.clone());
        }

        let (message, fix) = match record.reason {
            Some(Reason::Timeout) => (
                format!("the upgrade to {to} was not confirmed in time"),
                "check the site's connection, then run the job again",
            ),
            Some(Reason::Manual) => (format!("someone undid the upgrade to {to}"), AGAIN),
            _ if record.has_rebooted && cause.code != Code::NODE_CHECK_FAILED => (
                format!("the host restarted before the upgrade to {to} was confirmed"),
                AGAIN,
            ),
            _ => return Failure::new(code, cause.message, cause.fix).with_evidence(cause.evidence),
        };
        Failure::new(code, message, fix).with_evidence(journal)
    }
}

/// Returns the line of the installation's output that best says why it failed.
fn last_error(record: &Record, status: u32) -> String {
    if Limits::TIMED_OUT.contains(&status) {
        return "it did not finish in time".to_owned();
    }

    // kubeadm ends with a line about how to see the error's stack trace.
    let mut lines = record.output.iter().map(|line| line.trim());
    match lines.rfind(|line| !line.is_empty() && !line.contains("stack trace")) {
        Some(line) => line.to_owned(),
        None => format!("exit status {status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(edit: impl FnOnce(&mut Record)) -> Failure {
        let mut record = Record {
            phase: Phase::Restored,
            reason: None,
            from: "v1".into(),
            status: Some(0),
            has_rebooted: false,
            output: vec!["error: no route".into(), "To see the stack trace".into()],
            journal: vec!["E0102 7 x.go:1] a harmless error".into()],
        };
        edit(&mut record);

        let failed = FailedUpgrade {
            record: &record,
            service: "kubelet",
            to: "v2",
            cause: Failure::new(Code::NODE_UNHEALTHY, "not Ready", "look"),
        };
        failed.back_on_old_version()
    }

    #[test]
    fn the_new_versions_own_error_comes_before_the_reason_for_the_rollback() {
        let failure = failure(|record| {
            record.reason = Some(Reason::Timeout);
            record.journal.push("panic: no".into());
            record
                .journal
                .push(format!("kubelet.service: {EXIT_MESSAGE}"));
        });

        assert_eq!(failure.code, Code::UPGRADE_ROLLED_BACK);
        assert_eq!(
            failure.message,
            "the kubelet v2 exited: panic: no; the node is back on v1"
        );
    }

    #[test]
    fn without_a_crash_the_message_says_what_stopped_the_upgrade() {
        type Edit = fn(&mut Record);
        let cases: [(Edit, &str); 5] = [
            (|_| {}, "not Ready;"),
            (|it| it.status = Some(1), "install v2: error: no route;"),
            (|it| it.status = Some(124), "did not finish in time"),
            (|it| it.reason = Some(Reason::Timeout), "not confirmed"),
            (|it| it.has_rebooted = true, "the host restarted"),
        ];
        for (edit, words) in cases {
            let message = failure(edit).message;
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn an_upgrade_that_changed_nothing_is_not_called_rolled_back() {
        let failure = failure(|record| record.phase = Phase::Unarmed);

        assert_eq!(failure.code, Code::UPGRADE_FAILED);
        assert!(failure.message.ends_with("the node is still on v1"));
    }
}
