//! The flags that say how hosts are reached.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use ipnet::IpNet;
use muster_agent::Access;
use muster_messages::value::UserName;
use muster_ssh::{Credential, Destination, Key, Keyring, KnownHosts, Setup, SshConfig};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::credentials;
use crate::error::{Error, Result, with_file};
use crate::prompt;

const NO_CONFIG: &str = "none";

// No secret is among them, so an embedded job saves them for `resume`.
#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Reaching hosts")]
pub(crate) struct SshFlags {
    /// The SSH user for hosts that name none [default: as in ssh_config, else your own]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<UserName>,
    /// A private key; may be repeated [default: as for ssh]
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    /// Read the keys' passphrase from this file [env: MUSTER_SSH_PASSPHRASE holds the passphrase itself]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Read the password for SSH and sudo from this file [env: MUSTER_SSH_PASSWORD holds the password itself]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Ask for that password on the terminal
    #[arg(long, conflicts_with = "password_file")]
    ask_password: bool,
    /// The credentials that jobs may name
    #[arg(long, value_name = "FILE")]
    ssh_credentials: Option<PathBuf>,
    /// An ssh_config file, or none [default: ~/.ssh/config and the system's]
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Jump hosts, nearest first, as for ssh -J
    #[arg(long, value_name = "[USER@]HOST[:PORT],...")]
    jump: Option<String>,
    /// Trusted host keys; may be repeated [default: as for ssh]
    #[arg(long, value_name = "FILE")]
    known_hosts: Vec<PathBuf>,
    /// Trust and save the key of a host that is not known yet; a changed key is still refused
    #[arg(long)]
    pub(crate) accept_new_host_keys: bool,
}

impl SshFlags {
    /// An agent's access as these flags describe it. `allowed` is `None` when the user runs the job in person.
    pub(crate) fn access(&self, allowed: Option<Vec<IpNet>>) -> Result<Access> {
        let keyring = self.keyring()?;
        for hop in self.jump.iter().flat_map(|hops| hops.split(',')) {
            hop.parse::<Destination>()?;
        }
        let keys = self
            .identity
            .iter()
            .map(|path| keyring.read(path))
            .collect::<std::result::Result<_, _>>()?;
        let config = match &self.ssh_config {
            Some(path) if path.as_os_str() == NO_CONFIG => SshConfig::default(),
            Some(path) => SshConfig::read(path)?,
            None => SshConfig::read_usual()?,
        };
        let named = self
            .ssh_credentials
            .as_deref()
            .map(|path| credentials::read(path, &keyring))
            .transpose()?;
        Ok(Access {
            user: self.user.as_ref().map(ToString::to_string),
            any_name: allowed.is_none() && named.is_none(),
            named: named.unwrap_or_default(),
            setup: Setup {
                config: Arc::new(config),
                local_user: local_user(),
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

    /// For a job that logs in nowhere, which a broken ssh_config must not stop.
    pub(crate) fn none() -> Self {
        Self {
            ssh_config: Some(NO_CONFIG.into()),
            ..Self::default()
        }
    }

    /// The same from any folder.
    pub(crate) fn settled(&self) -> Self {
        let mut flags = self.clone();
        let config = flags
            .ssh_config
            .iter_mut()
            .filter(|path| path.as_os_str() != NO_CONFIG);
        let files = [
            &mut flags.passphrase_file,
            &mut flags.password_file,
            &mut flags.ssh_credentials,
        ];
        for path in files
            .into_iter()
            .flatten()
            .chain(config)
            .chain(&mut flags.identity)
            .chain(&mut flags.known_hosts)
        {
            *path = super::absolute(std::mem::take(path));
        }
        flags
    }

    /// These flags, with an earlier command's in place of those that are left out.
    pub(crate) fn or(self, earlier: Self) -> Self {
        let or = |own: Vec<PathBuf>, earlier| if own.is_empty() { earlier } else { own };
        Self {
            user: self.user.or(earlier.user),
            identity: or(self.identity, earlier.identity),
            passphrase_file: self.passphrase_file.or(earlier.passphrase_file),
            password_file: self
                .password_file
                .or(earlier.password_file.filter(|_| !self.ask_password)),
            ask_password: self.ask_password || earlier.ask_password,
            ssh_credentials: self.ssh_credentials.or(earlier.ssh_credentials),
            ssh_config: self.ssh_config.or(earlier.ssh_config),
            jump: self.jump.or(earlier.jump),
            known_hosts: or(self.known_hosts, earlier.known_hosts),
            accept_new_host_keys: self.accept_new_host_keys || earlier.accept_new_host_keys,
        }
    }

    /// A flag that names something which only an agent's own machine can use.
    pub(super) fn agents_own(&self) -> Option<&'static str> {
        let given = [
            ("--ssh-credentials", self.ssh_credentials.is_some()),
            ("--ssh-config", self.ssh_config.is_some()),
            ("--jump", self.jump.is_some()),
        ];
        given
            .into_iter()
            .find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    /// The keys of --identity, ready to sign without an agent.
    pub(super) fn unlocked_keys(&self) -> Result<Vec<Key>> {
        let keyring = self.keyring()?;
        let unlocked = |path: &PathBuf| match keyring.read_unlocked(path, None) {
            Err(locked) if prompt::is_possible() && keyring.read(path).is_ok() => {
                prompt::unlock(&keyring, path)?.ok_or_else(|| locked.into())
            }
            read => Ok(read?),
        };
        self.identity.iter().map(unlocked).collect()
    }

    pub(super) fn password(&self) -> Result<Option<SecretString>> {
        match &self.password_file {
            Some(path) => credentials::first_line(path).map(Some),
            None if self.ask_password => prompt::secret("Password for SSH and sudo: ")
                .map(Some)
                .map_err(|error| {
                    Error::bad_input(format!(
                        "could not ask on a terminal ({error}); use --password-file"
                    ))
                }),
            None => Ok(credentials::variable("MUSTER_SSH_PASSWORD")),
        }
    }

    pub(super) fn known_hosts(&self) -> Result<Option<KnownHosts>> {
        for path in self
            .known_hosts
            .iter()
            .filter(|_| !self.accept_new_host_keys)
        {
            std::fs::File::open(path).map_err(with_file(path))?;
        }
        Ok((!self.known_hosts.is_empty()).then(|| {
            KnownHosts::new(
                self.known_hosts
                    .iter()
                    .flat_map(std::path::absolute)
                    .collect(),
            )
        }))
    }

    fn keyring(&self) -> Result<Keyring> {
        let from_file = self
            .passphrase_file
            .as_deref()
            .map(credentials::first_line)
            .transpose()?;
        Ok(Keyring::new(from_file.or_else(|| {
            credentials::variable("MUSTER_SSH_PASSPHRASE")
        })))
    }
}

/// Containers and cron often set neither variable.
pub(crate) fn local_user() -> String {
    let from_id = || {
        String::from_utf8(
            std::process::Command::new("id")
                .arg("-un")
                .output()
                .ok()?
                .stdout,
        )
        .ok()
    };
    let name = ["USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
        .or_else(from_id);
    name.map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .unwrap_or("root".into())
}
