//! The file of named SSH credentials. It says where each secret is, and holds none.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_agent::Account;
use muster_messages::document::{self, Field, Read};
use muster_messages::value::{CredentialName, UserName};
use muster_ssh::{Credential, Keyring};
use secrecy::SecretString;

use crate::error::{Error, Result, with_file};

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

pub(super) fn read(path: &Path, keyring: &Keyring) -> Result<BTreeMap<CredentialName, Account>> {
    let bytes = std::fs::read(path).map_err(with_file(path))?;
    let entries: BTreeMap<CredentialName, Entry> =
        document::read(&bytes).map_err(|problems| Error::in_file(path, problems))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    entries
        .into_iter()
        .map(|(name, entry)| Ok((name, entry.load(folder, keyring)?)))
        .collect()
}

impl Entry {
    fn load(self, folder: &Path, keyring: &Keyring) -> Result<Account> {
        let locate = |path: &str| -> PathBuf {
            path.strip_prefix("~/")
                .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
                .unwrap_or_else(|| folder.join(path))
        };
        let password = match (self.password_file, self.password_env) {
            (Some(file), _) => Some(first_line(&locate(&file))?),
            (_, Some(name)) => Some(
                variable(&name)
                    .ok_or_else(|| Error::bad_input(format!("the variable {name} is not set")))?,
            ),
            (None, None) => None,
        };
        let passphrase = self
            .passphrase_file
            .map(|file| first_line(&locate(&file)))
            .transpose()?;
        let key = self
            .identity
            .map(|path| keyring.read_unlocked(&locate(&path), passphrase.as_ref()))
            .transpose()?;
        let credential = Credential {
            keys: key.into_iter().collect(),
            password,
            is_exact: true,
        };
        Ok(Account {
            user: self.user.map(|user| user.to_string()),
            credential,
        })
    }
}

/// A secret kept in a file, without the line ending or byte order mark that an editor adds.
pub(super) fn first_line(path: &Path) -> Result<SecretString> {
    let bytes = std::fs::read(path).map_err(with_file(path))?;
    let line = document::decode(&bytes)
        .lines()
        .next()
        .filter(|line| !line.is_empty())
        .map(SecretString::from);
    line.ok_or_else(|| {
        Error::bad_input(format!(
            "the first line of {} is empty; put the secret there",
            path.display()
        ))
    })
}

pub(super) fn variable(name: &str) -> Option<SecretString> {
    std::env::var(name)
        .ok()?
        .lines()
        .next()
        .filter(|line| !line.is_empty())
        .map(SecretString::from)
}
