//! Questions for the person at the terminal. All are asked before a job starts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::Path;

use futures::{StreamExt, stream};
use muster_agent::Access;
use muster_messages::job::Host;
use muster_ssh::{Key, Keyring, Login, UnknownKey};
use secrecy::{ExposeSecret, SecretString};

use crate::display;
use crate::error::{Error, Result};

const CONCURRENT_SCANS: usize = 50;
const PASSPHRASE_TRIES: usize = 3;

/// Whether there is a terminal to ask on.
pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks for a secret, without echo. `file_flag` is the flag to suggest if that is not possible.
pub(crate) fn secret(question: &str, file_flag: &str) -> Result<SecretString> {
    match rpassword::prompt_password(question) {
        Ok(answer) => Ok(answer.into()),
        Err(error) => Err(Error::bad_input(format!(
            "could not prompt on a terminal ({error}); use {file_flag}"
        ))),
    }
}

/// Asks a yes-or-no question. Any answer but yes means no.
pub(crate) fn confirm(question: &str) -> bool {
    ask(question, io::stdin().lock(), io::stderr())
}

/// Does the same as [`confirm`], even if the standard streams are redirected.
///
/// Returns `None` if the process has no terminal.
pub(crate) fn confirm_on_any_terminal(question: &str) -> Option<bool> {
    if is_possible() {
        return Some(confirm(question));
    }
    let terminal = File::options()
        .read(true)
        .write(true)
        .open("/dev/tty")
        .ok()?;
    Some(ask(question, BufReader::new(&terminal), &terminal))
}

fn ask(question: &str, mut input: impl BufRead, mut output: impl Write) -> bool {
    let _ = write!(output, "{question} [y/N] ");

    let mut answer = String::new();
    if input.read_line(&mut answer).is_err() {
        return false;
    }
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Asks for a key's passphrase, and unlocks the key. An empty answer skips it and gives `None`.
pub(crate) fn unlock(keyring: &Keyring, path: &Path) -> Result<Option<Key>> {
    let question = format!("Passphrase for {}: ", path.display());
    let mut tries_left = PASSPHRASE_TRIES;

    loop {
        let passphrase = secret(&question, "--passphrase-file")?;
        if passphrase.expose_secret().is_empty() {
            return Ok(None);
        }

        tries_left -= 1;
        match keyring.read_unlocked(path, Some(&passphrase)) {
            Ok(key) => return Ok(Some(key)),
            Err(error) if tries_left > 0 => display::note(&error.to_string()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Asks for the passphrase of each locked `--identity`, for a job whose hosts are not known here.
pub(crate) fn unlock_identities(access: &Access) -> Result<()> {
    if !is_possible() {
        return Ok(());
    }

    for key in &access.setup.credential.keys {
        if key.is_locked() {
            unlock(&access.setup.keyring, key.origin())?;
        }
    }
    Ok(())
}

/// Asks what `ssh` would ask on the way to each host, but once for all of them.
pub(crate) async fn prepare_logins(access: &Access, hosts: &[Host]) -> Result<()> {
    if !is_possible() {
        return Ok(());
    }

    let mut locked_keys = BTreeSet::new();
    for login in logins(access, hosts) {
        locked_keys.extend(login.keys_to_unlock().await);
    }
    for path in locked_keys {
        unlock(&access.setup.keyring, &path)?;
    }

    confirm_host_keys(access, hosts).await
}

/// Returns the logins that can be worked out. Any other host fails in its own task, which says why.
fn logins(access: &Access, hosts: &[Host]) -> impl Iterator<Item = Login> {
    hosts.iter().filter_map(|host| access.own_login(host).ok())
}

/// Offers to trust unknown host keys.
///
/// It takes several rounds, because the hosts behind a jump host can be seen only once that is
/// trusted.
async fn confirm_host_keys(access: &Access, hosts: &[Host]) -> Result<()> {
    let mut asked = BTreeSet::new();

    loop {
        let mut unknown = scan_unknown_keys(logins(access, hosts)).await;
        unknown.retain(|description, _| asked.insert(description.clone()));
        if unknown.is_empty() {
            return Ok(());
        }

        display::note(
            "These host keys are not known. To verify one, compare it with the output of \
             `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key` on the host.",
        );
        for description in unknown.keys() {
            display::note(&format!("  {description}"));
        }

        let keys = display::count(unknown.len(), "key");
        if !confirm(&format!("Trust and save {keys}?")) {
            return Ok(());
        }
        for key in unknown.values() {
            key.trust()?;
        }
    }
}

/// Returns the host keys that are not known yet, by their descriptions.
async fn scan_unknown_keys(logins: impl Iterator<Item = Login>) -> BTreeMap<String, UnknownKey> {
    stream::iter(logins)
        .map(async |login| login.unknown_key().await)
        .buffer_unordered(CONCURRENT_SCANS)
        .filter_map(async |key| key.map(|key| (key.to_string(), key)))
        .collect()
        .await
}
