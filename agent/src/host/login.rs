//! An SSH login that remembers where its pinned host key came from.

use muster_messages::failure::Failure;
use muster_ssh::{Error, Login};

use super::ssh_failure::ssh_failure;

/// How to log in to one host.
pub(crate) struct HostLogin {
    pub(crate) ssh: Login,
    /// `None` if no key is pinned, and known_hosts decides.
    pin_origin: Option<PinOrigin>,
}

/// Where a pinned host key comes from. It decides the fix when the host presents another key.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PinOrigin {
    /// The job's `hostKey`.
    Job,
    /// The host record of the Node's name.
    HostRecord,
    /// An earlier `muster hostkeys`.
    HostKeysCommand,
    /// The key that the host presented when this task first connected.
    FirstConnection,
}

impl HostLogin {
    /// Wraps a login that has no pinned key.
    pub(crate) fn new(ssh: Login) -> Self {
        Self {
            ssh,
            pin_origin: None,
        }
    }

    /// Accepts no other host key than `key`.
    pub(crate) fn pin(&mut self, key: &str, origin: PinOrigin) {
        let description = match origin {
            PinOrigin::Job => "the job",
            PinOrigin::HostRecord => "the host record of that name",
            PinOrigin::HostKeysCommand => "`muster hostkeys`",
            PinOrigin::FirstConnection => "this task's first connection",
        };
        self.ssh.pin(key, description);
        self.pin_origin = Some(origin);
    }

    /// Converts an error of this login into a failure that tells the user what to do.
    pub(crate) fn failure(&self, error: Error) -> Failure {
        login_failure(error, self.pin_origin)
    }
}

fn login_failure(error: Error, pin_origin: Option<PinOrigin>) -> Failure {
    // A jump host's error is wrapped in another variant, so this one is about the pinned key.
    let is_about_pin = matches!(error, Error::HostKeyChanged { .. });

    let mut failure = ssh_failure(error);
    if is_about_pin && let Some(fix) = pin_origin.and_then(how_to_replace) {
        failure.fix = format!("this may be another machine, or an attack; {fix}");
    }
    failure
}

/// Returns how to replace a pinned key, for the origins that have a command for it.
fn how_to_replace(origin: PinOrigin) -> Option<&'static str> {
    match origin {
        PinOrigin::HostRecord => {
            Some("after a reinstall or a swap, run `muster hosts pin NAME KEY`")
        }
        PinOrigin::HostKeysCommand => {
            Some("if the host has a new key, run `muster hostkeys --replace`")
        }
        PinOrigin::Job | PinOrigin::FirstConnection => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fix(expected_by: &str, pin_origin: Option<PinOrigin>) -> String {
        let error = Error::HostKeyChanged {
            place: "till-1".into(),
            offered: "SHA256:new".into(),
            expected_by: expected_by.into(),
        };
        login_failure(error, pin_origin).fix
    }

    #[test]
    fn the_fix_for_a_changed_key_follows_the_origin_of_its_pin() {
        let fix = |origin| fix("any words", Some(origin));

        assert!(fix(PinOrigin::HostRecord).contains("muster hosts pin"));
        assert!(fix(PinOrigin::HostKeysCommand).contains("muster hostkeys --replace"));
        assert!(fix(PinOrigin::Job).contains("replace the old one there"));
    }

    #[test]
    fn the_path_of_a_known_hosts_file_is_not_mistaken_for_a_pin() {
        assert!(fix("/etc/ssh/hostkeys:3", None).contains("replace the old one there"));
    }
}
