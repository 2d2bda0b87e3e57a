//! Why a host can't be measured, what to tell the user, and when to log in again.

use std::collections::HashMap;
use std::time::Duration;

use muster_messages::failure::{Code, Failure};
use muster_messages::sample::{Reason, Trouble};
use muster_messages::value::SiteName;

use crate::runtime::one_line;

/// A failure to measure a host.
pub(super) struct MeasureError {
    pub(super) trouble: Trouble,
    /// The seconds to wait after the first, second and later failures in a row.
    delays: &'static [u64],
}

/// For a host that is down. An attempt leaves nothing in its log.
const WHILE_DOWN: &[u64] = &[5, 10, 20, 30];

/// For a host that answers, but can't be used until someone fixes it.
const WHILE_UNUSABLE: &[u64] = &[15, 60, 300, 600];

/// For a refused login. The first retry is early, since a host that is booting refuses logins.
/// No 15 minutes have a third, which is when pam_faillock locks an account by default.
const WHILE_REFUSED: &[u64] = &[60, 900, 1800, 3600];

impl MeasureError {
    /// Describes a failure of SSH. The fixes that are written for a job are replaced.
    pub(super) fn of_ssh(site: &SiteName, failure: &Failure) -> Self {
        let code = &failure.code;
        let (reason, fix, delays) = if *code == Code::SSH_UNREACHABLE || *code == Code::SSH_LOST {
            let fix = "check that the host is up and sshd is running";
            (Reason::Unreachable, fix, WHILE_DOWN)
        } else if *code == Code::SSH_AUTH {
            let fix = "the site's agent needs an SSH key of its own that the host accepts: start \
                       it with --identity FILE, and with --user NAME if the node has no host record";
            (Reason::Ssh, fix, WHILE_REFUSED)
        } else {
            (Reason::Ssh, failure.fix.as_str(), WHILE_UNUSABLE)
        };

        let message = format!("site {site}: {}; {fix}", failure.message);
        Self {
            trouble: Trouble { reason, message },
            delays,
        }
    }

    /// Describes a host whose machine id is not the one that its Node reports.
    pub(super) fn of_other_machine(site: &SiteName, machine_id: &str) -> Self {
        let message = format!(
            "site {site}: the host at the node's address has the machine id {}, which is not the \
             Node's; compare `muster hosts` with `kubectl get nodes -o wide`",
            one_line(machine_id, 32)
        );
        Self {
            trouble: Trouble {
                reason: Reason::WrongNode,
                message,
            },
            delays: WHILE_UNUSABLE,
        }
    }
}

/// Counts a host's failures since it was last measured.
///
/// Each kind is counted by itself, so that a long outage does not lengthen the wait after the
/// refusal of a booting host.
#[derive(Default)]
pub(super) struct Backoff {
    failures: HashMap<&'static [u64], usize>,
}

impl Backoff {
    /// Returns whether no error of this kind has been counted.
    pub(super) fn is_first(&self, error: &MeasureError) -> bool {
        !self.failures.contains_key(error.delays)
    }

    /// Counts an error, and returns how long to wait before the next login.
    pub(super) fn after(&mut self, error: &MeasureError) -> Duration {
        let delays = error.delays;
        let earlier = self.failures.entry(delays).or_default();
        let seconds = delays[(*earlier).min(delays.len() - 1)];
        *earlier += 1;
        Duration::from_secs(seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ssh_error(code: Code) -> MeasureError {
        let failure = Failure::new(code, "it failed", "run the job again");
        MeasureError::of_ssh(&"shop".parse().unwrap(), &failure)
    }

    #[test]
    fn no_quarter_of_an_hour_has_three_refused_logins() {
        let mut backoff = Backoff::default();
        let refusal = ssh_error(Code::SSH_AUTH);
        let delays: Vec<_> = (0..10).map(|_| backoff.after(&refusal).as_secs()).collect();

        assert!(delays.windows(2).all(|pair| pair[0] + pair[1] > 15 * 60));
    }

    #[test]
    fn a_host_that_refuses_a_login_while_it_boots_is_soon_tried_again() {
        let mut backoff = Backoff::default();
        for _ in 0..100 {
            assert!(backoff.after(&ssh_error(Code::SSH_UNREACHABLE)).as_secs() <= 30);
        }

        assert_eq!(backoff.after(&ssh_error(Code::SSH_AUTH)).as_secs(), 60);
    }
}
