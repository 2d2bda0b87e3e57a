//! Reads SSH secrets from files and variables, and the file of `--ssh-credentials`.
//!
//! That file names credentials and says where each secret is. It holds none itself.

use std::collections::BTreeMap;
use std::path::Path;

use muster_agent::Account;
use muster_messages::document::{self, Field, Read};
use muster_messages::value::{CredentialName, UserName};
use muster_ssh::{Credential, Keyring};
use secrecy::SecretString;

use super::parse::resolve_path;
use crate::error::{Error, Result, with_file};
use crate::input::read_text;

/// One named credential, as the file has it.
struct Entry {
    user: Option<UserName>,
    identity: Option<String>,
    passphrase_file: Option<String>,
    password_file: Option<String>,
    password_env: Option<String>,
}

impl Read for Entry {
    fn read(field: Field<'_>) -> Option<Self> {
        let entry = field.record(|fields| {
            Some(Self {
                user: fields.optional("user"),
                identity: fields.optional("identity"),
                passphrase_file: fields.optional("passphraseFile"),
                password_file: fields.optional("passwordFile"),
                password_env: fields.optional("passwordEnv"),
            })
        })?;

        match (&entry.identity, &entry.password_file, &entry.password_env) {
            (None, None, None) => field.refuse("give identity, passwordFile or passwordEnv"),
            (_, Some(_), Some(_)) => field.refuse("give passwordFile or passwordEnv, not both"),
            _ => Some(entry),
        }
    }
}

impl Entry {
    /// Reads the secrets that this entry points to. Relative paths start in `directory`.
    fn load(self, directory: &Path, keyring: &Keyring) -> Result<Account> {
        let mut password = None;
        if let Some(file) = &self.password_file {
            password = Some(secret_in_file(&resolve_path(directory, file))?);
        } else if let Some(name) = &self.password_env {
            let unset = || Error::bad_input(format!("the variable {name} is not set"));
            password = Some(secret_in_variable(name).ok_or_else(unset)?);
        }

        let passphrase = self
            .passphrase_file
            .map(|file| secret_in_file(&resolve_path(directory, &file)))
            .transpose()?;
        let mut keys = Vec::new();
        if let Some(file) = &self.identity {
            keys.push(keyring.read_unlocked(&resolve_path(directory, file), passphrase.as_ref())?);
        }

        Ok(Account {
            user: self.user.map(|user| user.to_string()),
            credential: Credential {
                keys,
                password,
                is_exact: true,
            },
        })
    }
}

/// Reads the file of `--ssh-credentials`, and every secret that it points to.
pub(super) fn read_named(
    path: &Path,
    keyring: &Keyring,
) -> Result<BTreeMap<CredentialName, Account>> {
    let bytes = std::fs::read(path).map_err(with_file(path))?;
    let entries: BTreeMap<CredentialName, Entry> =
        document::read_unicode(&bytes).map_err(|problems| Error::in_file(path, problems))?;

    let directory = path.parent().unwrap_or(Path::new(""));
    entries
        .into_iter()
        .map(|(name, entry)| Ok((name, entry.load(directory, keyring)?)))
        .collect()
}

/// Reads a secret from a file's first line, without the line ending or a byte order mark.
pub(super) fn secret_in_file(path: &Path) -> Result<SecretString> {
    first_line(&read_text(path)?).ok_or_else(|| {
        Error::bad_input(format!(
            "the first line of {} is empty; put the secret there",
            path.display()
        ))
    })
}

/// Reads a secret from the first line of an environment variable.
pub(super) fn secret_in_variable(name: &str) -> Option<SecretString> {
    first_line(&std::env::var(name).ok()?)
}

fn first_line(text: &str) -> Option<SecretString> {
    match text.lines().next()? {
        "" => None,
        line => Some(line.into()),
    }
}
