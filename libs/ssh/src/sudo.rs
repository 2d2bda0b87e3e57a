//! Becoming root.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Login, Output, Session, quote};

const LIMIT: Duration = Duration::from_secs(30);

/// How a user who is not root runs sudo.
#[derive(Default)]
pub(crate) struct Sudo {
    password: Option<SecretString>,
    needs_terminal: bool,
}

impl Sudo {
    /// The command that starts a root shell, and what to send ahead of the script.
    pub(crate) fn shell(&self) -> (String, String) {
        // The terminal hangs up when the shell ends, which must not end what the script has detached.
        let guard = if self.needs_terminal {
            "trap '' HUP\n"
        } else {
            ""
        };
        (self.command("sh -s"), self.input() + guard)
    }

    fn command(&self, program: &str) -> String {
        // -k ignores a remembered password, so that sudo always does the same: a password that it did not ask for
        // would reach the shell as a command.
        let flags = if self.password.is_some() {
            "-S -k --prompt="
        } else {
            "-n -k"
        };
        let sudo = format!("env LC_ALL=C sudo {flags} {program}");
        if !self.needs_terminal {
            return sudo;
        }
        // All three streams go around the terminal that script(1) makes, so it can't echo or alter anything.
        format!(
            "sh -c 'SHELL=/bin/sh script -qec \"{sudo} <&3 >&4 2>&5\" /dev/null 3<&0 4>&1 5>&2 </dev/null >/dev/null'"
        )
    }

    fn input(&self) -> String {
        self.password
            .as_ref()
            .map(|password| format!("{}\n", password.expose_secret()))
            .unwrap_or_default()
    }
}

impl Session {
    /// `None` if the user is root already.
    pub(crate) async fn find_sudo(&self, login: &Login) -> Result<Option<Sudo>, Error> {
        if login.settings.user == "root" {
            return Ok(None);
        }
        let refused = |reason: &str| {
            Err(Error::Sudo {
                user: login.settings.user.clone(),
                reason: reason.to_owned(),
            })
        };
        let mut sudo = Sudo::default();
        loop {
            let tried = self.try_sudo(&sudo).await?;
            let says = |words: &str| tried.stderr.contains(words);
            match (tried.stdout.trim(), tried.status) {
                ("root", _) => return Ok(None),
                ("no sudo", _) => return refused("sudo is not installed"),
                ("no script", _) => {
                    return refused(
                        "sudo insists on a terminal (requiretty), and script is not installed to make one",
                    );
                }
                (_, 0) => return Ok(Some(sudo)),
                _ if says("must have a tty") && !sudo.needs_terminal => sudo.needs_terminal = true,
                _ if says("try again") => return refused("sudo did not accept the password"),
                _ if says("is required") && sudo.password.is_none() => match login.password() {
                    Some(password) => sudo.password = Some(password.clone()),
                    None => return refused("sudo wants a password, and none was given"),
                },
                _ => return refused(&tried.last_words()),
            }
        }
    }

    /// The password goes alone: after a wrong one, sudo would take a script's lines for more guesses.
    async fn try_sudo(&self, sudo: &Sudo) -> Result<Output, Error> {
        let script = format!(
            "[ \"$(id -u)\" != 0 ] || {{ echo root; exit; }}\n\
             for tool in sudo {}; do command -v $tool >/dev/null || {{ echo no $tool; exit; }}; done\n\
             printf %s {} | {}",
            if sudo.needs_terminal { "script" } else { "" },
            quote(&sudo.input()),
            sudo.command(if sudo.password.is_some() {
                "sh -c true"
            } else {
                "sh -s"
            })
        );
        self.run_as_user(&script, LIMIT).await
    }
}
