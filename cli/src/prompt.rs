//! Questions for the person at the terminal. All are asked before a job starts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use futures::{StreamExt, stream};
use muster_agent::Access;
use muster_messages::job::Host;
use muster_ssh::{Key, Keyring, Login, UnknownKey};
use secrecy::{ExposeSecret, SecretString};

use crate::display;
use crate::error::{Error, Result};

const HOSTS_AT_ONCE: usize = 50;
const PASSPHRASE_TRIES: usize = 3;

pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(crate) fn secret(question: &str) -> io::Result<SecretString> {
    rpassword::prompt_password(question).map(SecretString::from)
}

/// Anything but yes is no.
pub(crate) fn confirm(question: &str) -> bool {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

/// `None` if the answer is empty, which passes the key over.
pub(crate) fn unlock(keyring: &Keyring, path: &Path) -> Result<Option<Key>> {
    let mut tries_left = PASSPHRASE_TRIES;
    loop {
        let passphrase =
            secret(&format!("Passphrase for {}: ", path.display())).map_err(|error| {
                Error::bad_input(format!(
                    "could not ask on a terminal ({error}); use --passphrase-file"
                ))
            })?;
        if passphrase.expose_secret().is_empty() {
            return Ok(None);
        }
        tries_left -= 1;
        match keyring.read_unlocked(path, Some(&passphrase)) {
            Err(error) if tries_left > 0 => display::note(&error.to_string()),
            unlocked => return Ok(Some(unlocked?)),
        }
    }
}

/// For a job whose hosts are not at hand: asks for the passphrase of each key that was named.
pub(crate) fn unlock_keys(access: &Access) -> Result<()> {
    let mut locked = access
        .setup
        .credential
        .keys
        .iter()
        .filter(|key| is_possible() && key.is_locked());
    locked.try_for_each(|key| unlock(&access.setup.keyring, key.origin()).map(drop))
}

/// Asks what `ssh` would ask on the way to each host, but once for them all.
pub(crate) async fn prepare_logins(access: &Access, hosts: &[Host]) -> Result<()> {
    if !is_possible() {
        return Ok(());
    }
    // A host with no login fails in its own task, which says why.
    let logins = || hosts.iter().filter_map(|host| access.own_login(host).ok());
    let mut locked = BTreeSet::new();
    for login in logins() {
        locked.extend(login.keys_to_unlock().await);
    }
    for path in locked {
        unlock(&access.setup.keyring, &path)?;
    }
    // Hosts behind an unknown jump host can be seen only once it is trusted.
    let mut asked = BTreeSet::new();
    loop {
        let mut unknown = unknown_keys(logins()).await;
        unknown.retain(|line, _| asked.insert(line.clone()));
        if unknown.is_empty() {
            return Ok(());
        }
        display::note(
            "These host keys are not known. `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key` on a host shows its own.",
        );
        unknown
            .keys()
            .for_each(|line| display::note(&format!("  {line}")));
        if !confirm(&format!(
            "Trust and save {}?",
            display::count(unknown.len(), "key")
        )) {
            return Ok(());
        }
        unknown.values().try_for_each(UnknownKey::trust)?;
    }
}

async fn unknown_keys(logins: impl Iterator<Item = Login>) -> BTreeMap<String, UnknownKey> {
    let scans = stream::iter(logins)
        .map(async |login| login.unknown_key().await)
        .buffer_unordered(HOSTS_AT_ONCE);
    scans
        .filter_map(async |key| key.map(|key| (key.to_string(), key)))
        .collect()
        .await
}
