//! Becoming root.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Login, Session};

const LIMIT: Duration = Duration::from_secs(30);

// -k ignores a remembered password, so that sudo always does the same: a password that it did not ask for would
// reach the shell as a command.
const WITHOUT_PASSWORD: &str = "env LC_ALL=C sudo -n -k sh -s";
const WITH_PASSWORD: &str = "env LC_ALL=C sudo -S -k -p '' sh -s";
const TEST_PASSWORD: &str = "env LC_ALL=C sudo -S -k -p '' sh -c true";

pub(crate) enum Elevation {
    None,
    Sudo,
    SudoWith(SecretString),
}

impl Elevation {
    /// The command that starts a root shell, and what to send ahead of the script.
    pub(crate) fn shell(&self) -> (&'static str, String) {
        match self {
            Self::None => ("sh -s", String::new()),
            Self::Sudo => (WITHOUT_PASSWORD, String::new()),
            Self::SudoWith(password) => (WITH_PASSWORD, format!("{}\n", password.expose_secret())),
        }
    }
}

impl Session {
    pub(crate) async fn find_elevation(&self, login: &Login) -> Result<Elevation, Error> {
        if login.settings.user == "root" {
            return Ok(Elevation::None);
        }
        let refused = |reason: &str| Err(Error::Sudo { user: login.settings.user.clone(), reason: reason.to_owned() });
        let script = format!(
            "if [ \"$(id -u)\" = 0 ]; then echo root; elif command -v sudo >/dev/null; then {WITHOUT_PASSWORD}; \
             else echo absent; fi"
        );
        let plain = self.run_as_user(&script, LIMIT).await?;
        match (plain.stdout.trim(), plain.status) {
            ("root", _) => return Ok(Elevation::None),
            ("absent", _) => return refused("sudo is not installed"),
            (_, 0) => return Ok(Elevation::Sudo),
            _ if plain.stderr.contains("tty") => return refused("sudo insists on a terminal (requiretty)"),
            _ if !plain.stderr.contains("is required") => return refused(&plain.last_words()),
            _ => {}
        }
        let Some(password) = login.password() else {
            return refused("sudo wants a password, and none was given");
        };
        // Alone first: after a wrong password, sudo would take a script's lines for more guesses.
        let tested = self.exec(TEST_PASSWORD, &format!("{}\n", password.expose_secret()), LIMIT).await?;
        match tested.status {
            0 => Ok(Elevation::SudoWith(password.clone())),
            _ if tested.stderr.contains("try again") => refused("sudo did not accept the password"),
            _ => refused(&tested.last_words()),
        }
    }
}
