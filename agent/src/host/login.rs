//! An SSH login that knows which command makes Muster trust another host key.

use muster_messages::failure::Failure;
use muster_messages::job::Host;
use muster_messages::value::{HostPort, NodeName, SiteName};
use muster_ssh::{Error, Login, quote};

use super::ssh_failure::ssh_failure;

/// How to log in to one host.
pub(crate) struct HostLogin {
    pub(crate) ssh: Login,
    trust: KeyTrust,
}

/// What decides the fix when a host presents a key that is unknown or has changed.
struct KeyTrust {
    /// `None` if no key is pinned, and known_hosts decides.
    pin_origin: Option<PinOrigin>,
    /// The arguments that select this host in `muster hostkeys`.
    scan_arguments: String,
    /// The host, as the task gives it.
    host: Box<Host>,
}

/// Where a pinned host key comes from.
#[derive(Clone, Debug)]
pub(crate) enum PinOrigin {
    /// The job's `hostKey`.
    Job,
    /// The host record of this name.
    HostRecord(NodeName),
    /// An earlier `muster hostkeys`.
    HostKeysCommand,
    /// The key that the host presented when this task first connected.
    FirstConnection,
}

impl HostLogin {
    /// Wraps a login to `host` that has no pinned key.
    pub(crate) fn new(ssh: Login, host: &Host, site: Option<&SiteName>) -> Self {
        let trust = KeyTrust {
            pin_origin: None,
            scan_arguments: scan_arguments(host, site),
            host: Box::new(host.clone()),
        };
        Self { ssh, trust }
    }

    /// Accepts no other host key than `key`.
    pub(crate) fn pin(&mut self, key: &str, origin: PinOrigin) {
        let description = match origin {
            PinOrigin::Job => "the job",
            PinOrigin::HostRecord(_) => "the host record for this name",
            PinOrigin::HostKeysCommand => "`muster hostkeys`",
            PinOrigin::FirstConnection => "this task's first connection",
        };
        self.ssh.pin(key, description);
        self.trust.pin_origin = Some(origin);
    }

    /// Converts an error of this login into a failure that tells the user what to do.
    pub(crate) fn failure(&self, error: Error) -> Failure {
        self.trust.failure(error)
    }
}

impl KeyTrust {
    fn failure(&self, error: Error) -> Failure {
        // A jump host's error is wrapped in another variant, and no command pins its key.
        let fix = match &error {
            Error::HostKeyUnknown(_) => Some(self.how_to_trust()),
            Error::HostKeyChanged { offered, .. } => self.how_to_replace(offered),
            _ => None,
        };

        let mut failure = ssh_failure(error);
        if let Some(fix) = fix {
            failure.fix = fix;
        }
        failure
    }

    fn how_to_trust(&self) -> String {
        format!(
            "verify the fingerprint on the host, then add the key to known_hosts or to the job's \
             hostKey, or run `muster hostkeys {}`; or pass --accept-new-host-keys to trust it \
             without verification",
            self.scan_arguments
        )
    }

    /// Returns how to replace the pinned key, for the origins that have a command for it.
    ///
    /// `offered` is the new key's algorithm, followed by its fingerprint.
    fn how_to_replace(&self, offered: &str) -> Option<String> {
        let fingerprint = offered.split_whitespace().last()?;
        let remedy = match self.pin_origin.as_ref()? {
            PinOrigin::HostRecord(name) => format!(
                "if the machine was reinstalled or swapped, run `{} --host-key {fingerprint}`; if \
                 only its key has changed, run `muster hosts pin {name} {fingerprint}`",
                self.host.replace_command(name)
            ),
            PinOrigin::HostKeysCommand => format!(
                "if the host has a new key, run `muster hostkeys --replace {}`",
                self.scan_arguments
            ),
            PinOrigin::Job | PinOrigin::FirstConnection => return None,
        };
        Some(format!(
            "verify the fingerprint on the host, since this may be another machine or an attack; \
             {remedy}"
        ))
    }
}

/// Returns the site, the address and the port, since a pin holds only for all three.
fn scan_arguments(host: &Host, site: Option<&SiteName>) -> String {
    let address = quote(&HostPort::join(&host.address, host.settings.reach.port));
    match site {
        Some(site) => format!("--site {site} {address}"),
        None => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed_key(expected_by: &str) -> Error {
        Error::HostKeyChanged {
            place: "till-1".into(),
            offered: "ssh-ed25519 SHA256:new".into(),
            expected_by: expected_by.into(),
        }
    }

    fn fix(error: Error, pin_origin: Option<PinOrigin>) -> String {
        let host = "ops@[fd00::21]:2222".parse().unwrap();
        let trust = KeyTrust {
            pin_origin,
            scan_arguments: scan_arguments(&host, Some(&"shop".parse().unwrap())),
            host: Box::new(host),
        };
        trust.failure(error).fix
    }

    #[test]
    fn the_fix_for_a_changed_key_follows_the_origin_of_its_pin() {
        let fix = |origin| fix(changed_key("any words"), Some(origin));
        let record = PinOrigin::HostRecord("till-1".parse().unwrap());

        let of_record = fix(record);
        assert!(of_record.contains("`muster hosts pin till-1 SHA256:new`"));
        assert!(
            of_record.contains("`muster replace till-1=ops@[fd00::21]:2222 --host-key SHA256:new`")
        );
        assert!(
            fix(PinOrigin::HostKeysCommand)
                .contains("`muster hostkeys --replace --site shop '[fd00::21]:2222'`")
        );
        assert!(fix(PinOrigin::Job).contains("replace the old key in"));
    }

    #[test]
    fn the_path_of_a_known_hosts_file_is_not_mistaken_for_a_pin() {
        let fix = fix(changed_key("/etc/ssh/hostkeys:3"), None);

        assert!(fix.contains("replace the old key in"));
    }

    #[test]
    fn the_key_of_a_jump_host_is_never_offered_as_the_pin_of_the_host_behind_it() {
        let error = Error::Jump {
            place: "gate".into(),
            source: changed_key("known_hosts:1").into(),
        };
        let record = PinOrigin::HostRecord("till-1".parse().unwrap());

        assert!(!fix(error, Some(record)).contains("muster"));
    }
}
