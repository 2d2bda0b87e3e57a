//! Turns SSH errors into failures, each with its code and its fix.

use muster_messages::failure::{Code, Failure, describe};
use muster_ssh::Error;

/// Converts an SSH error into a failure that tells the user what to do.
pub(crate) fn ssh_failure(error: Error) -> Failure {
    let widen_ranges;
    let (code, fix) = match error.cause() {
        Error::Unreachable { .. } | Error::Handshake { .. } => (
            Code::SSH_UNREACHABLE,
            "check the address and port, and that the host is up and sshd is running",
        ),
        Error::Proxy { .. } => (
            Code::SSH_UNREACHABLE,
            "check that `ssh` can connect to the host with the same ssh_config",
        ),
        Error::NotAllowed { address } => {
            widen_ranges = format!(
                "correct the address, or restart the agent with `--allow {address}` in addition \
                 to its current --allow ranges"
            );
            (Code::SITE_ADDRESS_REFUSED, widen_ranges.as_str())
        }
        Error::HostKeyUnknown(_) => (
            Code::SSH_HOST_KEY_UNKNOWN,
            "verify the fingerprint on that host, then add the key to known_hosts on the agent's \
             machine",
        ),
        Error::HostKeyChanged { .. } | Error::HostKeyRevoked { .. } => (
            Code::SSH_HOST_KEY_MISMATCH,
            "this may be another machine, or an attack; if the host has a new key, replace the \
             old key in the place that the error names",
        ),
        Error::File { .. } | Error::Key { .. } | Error::Config { .. } => (
            Code::SITE_CREDENTIAL,
            "fix that file on the agent's machine",
        ),
        Error::Denied { .. } => (
            Code::SSH_AUTH,
            "check the user, and that the key (--identity, --passphrase-file) is in that user's \
             ~/.ssh/authorized_keys; or log in with a password (--ask-password)",
        ),
        Error::Sudo { .. } => (
            Code::SSH_SUDO,
            "log in as root, or as a user with sudo; if sudo requires a password, pass \
             --ask-password",
        ),
        Error::NoShell { .. } => (
            Code::SSH_AUTH,
            "log in as a user that has a login shell, and whose password has not expired",
        ),
        Error::NoTerminal => (
            Code::SSH_AUTH,
            "pass -T to do without one, or allow it with PermitTTY in the host's sshd_config",
        ),
        Error::Upload { .. } => (
            Code::HOST_COMMAND,
            "check the host's free space under /var/lib",
        ),
        _ => (
            Code::SSH_LOST,
            "check the network connection to the host, then run the job again",
        ),
    };
    Failure::new(code, describe(&error), fix)
}
