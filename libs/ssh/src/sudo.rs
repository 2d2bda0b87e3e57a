//! Decides how a user who is not root gets a root shell.
//!
//! A probe script tries sudo in one way. Its output either confirms that way or suggests the next.

use secrecy::{ExposeSecret, SecretString};

use crate::{Output, quote};

// What the probe script prints in place of running sudo.
const ALREADY_ROOT: &str = "root";
const NO_SUDO: &str = "no sudo";
const NO_SCRIPT: &str = "no script";

/// One way to run sudo.
#[derive(Default)]
pub(crate) struct Sudo {
    password: Option<SecretString>,
    /// Whether sudoers has `requiretty`.
    needs_terminal: bool,
}

/// What a probe has shown.
pub(crate) enum Probe {
    /// The user has the id 0 under another name.
    AlreadyRoot,
    /// sudo works in this way.
    Works(Sudo),
    /// sudo may work in this other way.
    TryNext(Sudo),
    /// The user cannot become root, for this reason.
    Refused(String),
}

/// How to start a shell that reads a script from its standard input.
pub(crate) struct Shell {
    pub(crate) command: String,
    /// What to send ahead of the script.
    pub(crate) preamble: String,
}

impl Shell {
    /// Returns a shell of the user who logged in.
    pub(crate) fn of_login_user() -> Self {
        Self {
            command: "sh -s".to_owned(),
            preamble: String::new(),
        }
    }
}

impl Sudo {
    pub(crate) fn root_shell(&self) -> Shell {
        let mut preamble = self.password_line();
        if self.needs_terminal {
            // The terminal hangs up when the shell ends, which must not end detached commands.
            preamble += "trap '' HUP\n";
        }
        Shell {
            command: self.command("sh -s"),
            preamble,
        }
    }

    /// Returns a script that tries this way of running sudo.
    ///
    /// The password is sent alone: after a wrong one, sudo would take the lines of a script for
    /// more guesses.
    pub(crate) fn probe_script(&self) -> String {
        let tools = if self.needs_terminal {
            "sudo script"
        } else {
            "sudo"
        };
        let command = match self.password {
            Some(_) => self.command("sh -c true"),
            None => self.command("sh -s"),
        };
        let input = quote(&self.password_line());

        format!(
            "[ \"$(id -u)\" != 0 ] || {{ echo {ALREADY_ROOT}; exit; }}\n\
             for tool in {tools}; do \
               command -v $tool >/dev/null || {{ echo no $tool; exit; }}; \
             done\n\
             printf %s {input} | {command}"
        )
    }

    /// Interprets the output of [`Sudo::probe_script`]. `password` is the user's, if it is known.
    pub(crate) fn interpret(mut self, output: &Output, password: Option<&SecretString>) -> Probe {
        let refused = |reason: &str| Probe::Refused(reason.to_owned());
        match output.stdout.trim() {
            ALREADY_ROOT => return Probe::AlreadyRoot,
            NO_SUDO => return refused("sudo is not installed"),
            NO_SCRIPT => {
                return refused(
                    "sudo requires a terminal (requiretty), and the script program, which \
                     provides one, is not installed",
                );
            }
            _ => {}
        }
        if output.status == 0 {
            return Probe::Works(self);
        }

        if output.stderr.contains("must have a tty") && !self.needs_terminal {
            self.needs_terminal = true;
            return Probe::TryNext(self);
        }
        if output.stderr.contains("try again") {
            return refused("sudo did not accept the password");
        }
        if output.stderr.contains("is required") && self.password.is_none() {
            let Some(password) = password else {
                return refused("sudo requires a password, and none was given");
            };
            self.password = Some(password.clone());
            return Probe::TryNext(self);
        }
        Probe::Refused(output.last_line())
    }

    pub(crate) fn password(&self) -> Option<&SecretString> {
        self.password.as_ref()
    }

    /// Returns the command line that runs `program` as root, where it already has a terminal.
    pub(crate) fn command_in_terminal(&self, program: &str, prompt: &str) -> String {
        // -k ignores a cached password, so that sudo always reads the same input: a password that
        // it did not ask for would reach the shell as a command.
        match self.password {
            Some(_) => format!("env LC_ALL=C sudo -S -k --prompt={prompt} {program}"),
            None => format!("env LC_ALL=C sudo -n -k {program}"),
        }
    }

    /// Returns the command line that runs `program` as root.
    fn command(&self, program: &str) -> String {
        let sudo = self.command_in_terminal(program, "");
        if !self.needs_terminal {
            return sudo;
        }

        // All three streams bypass the terminal that script(1) makes, so that it cannot echo or
        // alter anything.
        format!(
            "sh -c 'SHELL=/bin/sh script -qec \"{sudo} <&3 >&4 2>&5\" /dev/null \
             3<&0 4>&1 5>&2 </dev/null >/dev/null'"
        )
    }

    fn password_line(&self) -> String {
        match &self.password {
            Some(password) => format!("{}\n", password.expose_secret()),
            None => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEEDS_TERMINAL: &str = "sudo: sorry, you must have a tty to run sudo\n";
    const NEEDS_PASSWORD: &str = "sudo: a password is required\n";
    const WRONG_PASSWORD: &str = "Sorry, try again.\n\nsudo: no password was provided\n";
    const NOT_ALLOWED: &str = "pi is not in the sudoers file.\n";

    /// Interprets one failed probe for each message, as long as there is a next way to try.
    fn after_failures(messages: &[&str], password: Option<&str>) -> Probe {
        let password = password.map(SecretString::from);
        let mut probe = Probe::TryNext(Sudo::default());
        for message in messages {
            let Probe::TryNext(sudo) = probe else {
                panic!("gave up before {message:?}");
            };
            let output = Output {
                status: 1,
                stdout: String::new(),
                stderr: (*message).to_owned(),
            };
            probe = sudo.interpret(&output, password.as_ref());
        }
        probe
    }

    #[test]
    fn a_terminal_and_the_password_are_added_when_sudo_asks_for_them() {
        let probe = after_failures(&[NEEDS_TERMINAL, NEEDS_PASSWORD], Some("hunter2"));

        let Probe::TryNext(sudo) = probe else {
            panic!("gave up");
        };
        let shell = sudo.root_shell();
        assert!(shell.command.contains("script -qec"));
        assert!(!shell.command.contains("hunter2"));
        assert!(shell.preamble.starts_with("hunter2\n"));
    }

    #[test]
    fn a_refusal_ends_the_search_with_its_reason() {
        let reason = |messages, password| match after_failures(messages, password) {
            Probe::Refused(reason) => reason,
            _ => panic!("{messages:?} was not a refusal"),
        };

        assert!(reason(&[NEEDS_PASSWORD], None).contains("none was given"));
        assert!(reason(&[NEEDS_PASSWORD, WRONG_PASSWORD], Some("x")).contains("did not accept"));
        assert_eq!(reason(&[NOT_ALLOWED], None), NOT_ALLOWED.trim());
        assert_eq!(reason(&[NEEDS_TERMINAL; 2], None), NEEDS_TERMINAL.trim());
    }
}
