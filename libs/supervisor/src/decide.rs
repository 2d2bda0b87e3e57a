//! Decides what follows when an agent's process has ended. No I/O.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use jiff::SignedDuration;

use crate::state::State;

/// The exit status of an agent that could not reach NATS or its cluster.
const UNREACHABLE: i32 = 3;
/// The exit status of a Rust program that has panicked.
const PANICKED: i32 = 101;
/// After this many crashes in a row, the installed binary replaces a confirmed one.
const MAX_CRASHES: u32 = 5;

/// How an agent's process has ended.
#[derive(Debug)]
pub(crate) enum Ending {
    /// Its binary is damaged or can't be run, for this reason.
    NotStarted(String),
    Exited(ExitStatus),
    /// The supervisor has stopped it, because its trial ran out of time.
    TimedOut,
}

/// What the supervisor does next.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    /// Start whichever setup the state names.
    Start,
    /// Start the same setup again after a pause. A trial keeps its deadline.
    Repeat,
    /// Give the trial up, for this cause.
    Revert(String),
    /// Give the current binary up for this cause, and start the installed one.
    UseInstalled(String),
    /// Exit with the agent's status, and leave the restart to the service manager.
    Exit(ExitStatus),
    /// Exit with this error, since not even the installed binary runs.
    Fail(String),
}

impl Ending {
    pub(crate) fn is_crash(&self) -> bool {
        let Self::Exited(status) = self else {
            return false;
        };
        status.signal().is_some() || status.code() == Some(PANICKED)
    }
}

/// Returns what follows from an ending.
///
/// `tried` is the ID of the trial that the agent was started for, and `state` is as the agent has
/// left it. `crashes` counts the quick crashes in a row, with this one.
pub(crate) fn next(tried: Option<&str>, state: &State, ending: Ending, crashes: u32) -> Next {
    let is_upgraded = state.current.binary.is_some();
    let is_crash = ending.is_crash();

    match (&state.trial, ending) {
        (Some(trial), ending) if Some(&*trial.id) == tried => match ending {
            Ending::NotStarted(cause) => Next::Revert(cause),
            // The network may be back before the deadline.
            Ending::Exited(status) if status.code() == Some(UNREACHABLE) => Next::Repeat,
            Ending::Exited(status) => Next::Revert(format!("it ended with {status}")),
            Ending::TimedOut => {
                let timeout = SignedDuration::try_from(trial.timeout()).unwrap_or_default();
                Next::Revert(format!(
                    "it did not reach the coordinator within {timeout:#}"
                ))
            }
        },
        // An agent may confirm its trial while it is being stopped.
        (Some(_), _) | (None, Ending::TimedOut) => Next::Start,
        (None, Ending::NotStarted(cause)) if is_upgraded => Next::UseInstalled(cause),
        (None, Ending::NotStarted(cause)) => Next::Fail(cause),
        (None, Ending::Exited(status)) if !is_upgraded || !is_crash => Next::Exit(status),
        (None, Ending::Exited(_)) if crashes < MAX_CRASHES => Next::Repeat,
        (None, Ending::Exited(_)) => Next::UseInstalled("it keeps crashing".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::state::{Setup, Trial};

    fn exited(code: i32) -> Ending {
        Ending::Exited(ExitStatus::from_raw(code << 8))
    }

    fn segfault() -> Ending {
        Ending::Exited(ExitStatus::from_raw(11))
    }

    fn with_trial(id: &str) -> State {
        let timeout = Duration::from_secs(90);
        let mut state = State::default();
        state.trial = Some(Trial::new(
            id.into(),
            "j1.0".into(),
            Setup::default(),
            timeout,
        ));
        state
    }

    fn upgraded() -> State {
        let mut state = State::default();
        state.current.binary = Some("bb".to_owned());
        state
    }

    #[test]
    fn a_trial_is_reverted_by_every_ending_but_an_unreachable_network() {
        let after = |ending| next(Some("a"), &with_trial("a"), ending, 0);
        let revert = |cause: &str| Next::Revert(cause.to_owned());

        assert_eq!(after(exited(UNREACHABLE)), Next::Repeat);
        assert_eq!(after(exited(0)), revert("it ended with exit status: 0"));
        assert_eq!(
            after(segfault()),
            revert("it ended with signal: 11 (SIGSEGV)")
        );
        assert_eq!(after(Ending::NotStarted("no".into())), revert("no"));
        assert_eq!(
            after(Ending::TimedOut),
            revert("it did not reach the coordinator within 1m 30s")
        );
    }

    #[test]
    fn a_new_trial_starts_however_the_agent_that_asked_for_it_has_ended() {
        for tried in [None, Some("confirmed")] {
            for ending in [exited(0), segfault(), Ending::TimedOut] {
                assert_eq!(next(tried, &with_trial("new"), ending, 0), Next::Start);
            }
        }
    }

    #[test]
    fn a_trial_that_was_confirmed_at_its_deadline_stays() {
        assert_eq!(
            next(Some("a"), &upgraded(), Ending::TimedOut, 0),
            Next::Start
        );
    }

    #[test]
    fn a_confirmed_binary_gives_way_only_if_it_cannot_run_or_keeps_crashing() {
        let after = |ending, crashes| next(None, &upgraded(), ending, crashes);

        assert!(matches!(after(exited(2), 0), Next::Exit(_)));
        assert_eq!(after(exited(PANICKED), MAX_CRASHES - 1), Next::Repeat);
        assert!(matches!(
            after(segfault(), MAX_CRASHES),
            Next::UseInstalled(_)
        ));
        assert!(matches!(
            after(Ending::NotStarted("no".into()), 0),
            Next::UseInstalled(_)
        ));

        let installed = next(None, &State::default(), segfault(), MAX_CRASHES);
        assert!(matches!(installed, Next::Exit(_)));
    }
}
