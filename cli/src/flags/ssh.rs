//! The flags that say how hosts are reached.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::Args;
use ipnet::IpNet;
use muster_agent::Access;
use muster_messages::sealed::{SealedCredential, Secret};
use muster_messages::value::UserName;
use muster_ssh::{Credential, Destination, Key, Keyring, KnownHosts, Setup, SshConfig};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::credentials::{self, secret_in_file, secret_in_variable};
use super::parse::make_absolute;
use crate::error::{Result, with_file};
use crate::{process, prompt};

/// The value of `--ssh-config` that stands for no file.
const NO_CONFIG: &str = "none";

/// The SSH flags. None of them is a secret, so an embedded job saves them for `muster resume`.
#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "SSH")]
pub(crate) struct SshFlags {
    /// SSH user for hosts without USER@ [default: from ssh_config, or your user name]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<UserName>,
    /// SSH private key (repeatable) [default: the keys that ssh would use]
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    /// File with the passphrase of the private keys [env: MUSTER_SSH_PASSPHRASE holds the passphrase itself]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// File with the password for SSH and sudo [env: MUSTER_SSH_PASSWORD holds the password itself]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Prompt for the password for SSH and sudo
    #[arg(long, conflicts_with = "password_file")]
    ask_password: bool,
    /// YAML file of named SSH credentials, which jobs select with --credential
    #[arg(long, value_name = "FILE")]
    ssh_credentials: Option<PathBuf>,
    /// ssh_config file to use, or "none" [default: ~/.ssh/config and the system's]
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Jump hosts (bastions) to connect through, written as for ssh -J
    #[arg(long, value_name = "HOST,...")]
    jump: Option<String>,
    /// known_hosts file with the trusted host keys (repeatable) [default: the files that ssh would use]
    #[arg(long, value_name = "FILE")]
    known_hosts: Vec<PathBuf>,
    /// Trust and save unknown host keys without checking them. A changed key is still refused
    #[arg(long)]
    pub(crate) accept_new_host_keys: bool,
}

impl SshFlags {
    /// Returns the flags for a job that logs in nowhere, which a broken ssh_config must not stop.
    pub(crate) fn unused() -> Self {
        Self {
            ssh_config: Some(NO_CONFIG.into()),
            ..Self::default()
        }
    }

    /// Adds keys to try before those of `--identity`.
    pub(crate) fn prefer_keys(&mut self, keys: Vec<PathBuf>) {
        self.identity.splice(..0, keys);
    }

    /// Returns how an agent on this machine reaches hosts.
    ///
    /// `allowed` limits the addresses that it connects to. It is `None` for an embedded agent,
    /// which runs only the user's own job.
    pub(crate) fn to_access(&self, allowed: Option<Vec<IpNet>>) -> Result<Access> {
        let keyring = self.keyring()?;
        self.check_jump_hosts()?;

        let mut keys = Vec::new();
        for path in &self.identity {
            keys.push(keyring.read(path)?);
        }
        let config = match &self.ssh_config {
            Some(path) if path.as_os_str() == NO_CONFIG => SshConfig::default(),
            Some(path) => SshConfig::read(path)?,
            None => SshConfig::read_usual()?,
        };
        let named = match &self.ssh_credentials {
            Some(path) => credentials::read_named(path, &keyring)?,
            None => BTreeMap::new(),
        };

        Ok(Access {
            user: self.user.as_ref().map(ToString::to_string),
            any_name: allowed.is_none() && self.ssh_credentials.is_none(),
            named,
            setup: Setup {
                config: Arc::new(config),
                local_user: process::local_user(),
                credential: Credential {
                    keys,
                    password: self.password()?,
                    is_exact: false,
                },
                known_hosts: self.known_hosts()?,
                accept_new_host_keys: self.accept_new_host_keys,
                jump: self.jump.clone(),
                keyring,
                allowed,
                ..Setup::default()
            },
        })
    }

    /// Returns the keys and the password to send to a service's agents, if any are given.
    ///
    /// Only what the user named leaves this machine, and never the default keys in `~/.ssh`.
    pub(crate) fn credential_to_seal(&self) -> Result<Option<SealedCredential>> {
        let keyring = self.keyring()?;
        let mut keys = Vec::new();
        for path in &self.identity {
            let exported = unlocked_key(&keyring, path)?.export()?;
            keys.push(Secret::new(exported.expose_secret()));
        }
        let password = self
            .password()?
            .map(|password| Secret::new(password.expose_secret()));

        if keys.is_empty() && password.is_none() {
            return Ok(None);
        }
        Ok(Some(SealedCredential { keys, password }))
    }

    /// Returns the files of `--known-hosts`, if any are given.
    pub(crate) fn known_hosts(&self) -> Result<Option<KnownHosts>> {
        if self.known_hosts.is_empty() {
            return Ok(None);
        }

        // A missing file is a mistake, unless new keys are to be saved in it.
        if !self.accept_new_host_keys {
            for path in &self.known_hosts {
                File::open(path).map_err(with_file(path))?;
            }
        }

        let paths = self.known_hosts.iter().flat_map(std::path::absolute);
        Ok(Some(KnownHosts::new(paths.collect())))
    }

    /// Returns a given flag that only an agent on this machine could use.
    pub(crate) fn local_only_flag(&self) -> Option<&'static str> {
        if self.ssh_credentials.is_some() {
            Some("--ssh-credentials")
        } else if self.ssh_config.is_some() {
            Some("--ssh-config")
        } else if self.jump.is_some() {
            Some("--jump")
        } else {
            None
        }
    }

    /// Returns flags that mean the same in any directory.
    pub(crate) fn to_absolute(&self) -> Self {
        let mut flags = self.clone();

        let paths = (flags.identity.iter_mut())
            .chain(&mut flags.known_hosts)
            .chain(&mut flags.passphrase_file)
            .chain(&mut flags.password_file)
            .chain(&mut flags.ssh_credentials);
        for path in paths {
            make_absolute(path);
        }
        if let Some(path) = &mut flags.ssh_config
            && path.as_os_str() != NO_CONFIG
        {
            make_absolute(path);
        }

        flags
    }

    /// Returns these flags, with an earlier command's in place of those that are not given.
    pub(crate) fn or(mut self, earlier: Self) -> Self {
        if self.identity.is_empty() {
            self.identity = earlier.identity;
        }
        if self.known_hosts.is_empty() {
            self.known_hosts = earlier.known_hosts;
        }
        if !self.ask_password {
            self.password_file = self.password_file.or(earlier.password_file);
        }

        Self {
            user: self.user.or(earlier.user),
            identity: self.identity,
            passphrase_file: self.passphrase_file.or(earlier.passphrase_file),
            password_file: self.password_file,
            ask_password: self.ask_password || earlier.ask_password,
            ssh_credentials: self.ssh_credentials.or(earlier.ssh_credentials),
            ssh_config: self.ssh_config.or(earlier.ssh_config),
            jump: self.jump.or(earlier.jump),
            known_hosts: self.known_hosts,
            accept_new_host_keys: self.accept_new_host_keys || earlier.accept_new_host_keys,
        }
    }

    fn check_jump_hosts(&self) -> Result<()> {
        if let Some(hops) = &self.jump {
            for hop in hops.split(',') {
                hop.parse::<Destination>()?;
            }
        }
        Ok(())
    }

    fn password(&self) -> Result<Option<SecretString>> {
        if let Some(path) = &self.password_file {
            secret_in_file(path).map(Some)
        } else if self.ask_password {
            typed_password().map(Some)
        } else {
            Ok(secret_in_variable("MUSTER_SSH_PASSWORD"))
        }
    }

    fn keyring(&self) -> Result<Keyring> {
        let passphrase = match &self.passphrase_file {
            Some(path) => Some(secret_in_file(path)?),
            None => secret_in_variable("MUSTER_SSH_PASSPHRASE"),
        };
        Ok(Keyring::new(passphrase))
    }
}

/// Asks for the password. A command that runs several jobs asks only once.
fn typed_password() -> Result<SecretString> {
    static TYPED: OnceLock<SecretString> = OnceLock::new();

    if let Some(password) = TYPED.get() {
        return Ok(password.clone());
    }
    let password = prompt::secret("Password for SSH and sudo: ", "--password-file")?;
    Ok(TYPED.get_or_init(|| password).clone())
}

/// Reads a private key so that it can sign without ssh-agent. It may ask for the passphrase.
fn unlocked_key(keyring: &Keyring, path: &Path) -> Result<Key> {
    let error = match keyring.read_unlocked(path, None) {
        Ok(key) => return Ok(key),
        Err(error) => error,
    };

    let is_only_locked = keyring.read(path).is_ok();
    if is_only_locked
        && prompt::is_possible()
        && let Some(key) = prompt::unlock(keyring, path)?
    {
        return Ok(key);
    }
    Err(error.into())
}
