//! Turns a host into a login, from the agent's own configuration.

use std::collections::BTreeMap;

use muster_bus::SealingKey;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::ticket::SealedCredential;
use muster_messages::value::{CredentialName, HostKey};
use muster_ssh::{Credential, Destination, Key, Login, Setup};

use crate::host::ssh_failure;

/// A credential that jobs may name, and the user that it is for.
#[derive(Clone)]
pub struct Account {
    /// The user, unless a job names one.
    pub user: Option<String>,
    /// The keys and password.
    pub credential: Credential,
}

/// How a site's agent reaches hosts.
#[derive(Clone)]
pub struct Access {
    /// The agent's SSH set-up, whose credential serves a host that names none.
    pub setup: Setup,
    /// The user for a host that names none, ahead of the one in ssh_config.
    pub user: Option<String>,
    /// The credentials that jobs may name.
    pub named: BTreeMap<CredentialName, Account>,
    /// Whether an unknown name means the default, as it does when the user runs the job in person.
    pub any_name: bool,
}

impl Access {
    /// The login that the agent's own configuration gives for a host.
    pub fn own_login(&self, host: &Host) -> Result<Login, Failure> {
        self.login(host, None, None, None)
    }

    /// `sealed` is the credential that the job carries, with the key that opens it.
    pub(crate) fn login(
        &self,
        host: &Host,
        record: Option<&HostRecord>,
        pinned: Option<&HostKey>,
        sealed: Option<(&str, &SealingKey)>,
    ) -> Result<Login, Failure> {
        let account = match (&host.settings.reach.credential, sealed) {
            (Some(name), _) => self.named(name)?,
            (None, Some((sealed, key))) => Some(Account {
                user: None,
                credential: self.unseal(sealed, key)?,
            }),
            (None, None) => None,
        };
        let (user, credential) = account.map_or((None, None), |account| {
            (account.user, Some(account.credential))
        });
        let destination = Destination {
            host: host.address.to_string(),
            user: host
                .settings
                .reach
                .user
                .as_ref()
                .map(ToString::to_string)
                .or(user)
                .or_else(|| self.user.clone()),
            port: host.settings.reach.port.map(u16::from),
        };
        let mut login = self
            .setup
            .login(&destination, credential.as_ref())
            .map_err(ssh_failure)?;
        match (&host.host_key, record.and_then(HostRecord::pinned_key)) {
            (Some(key), _) => login.pin(key, "the job"),
            (None, Some(key)) => login.pin(key, "the host record of that name"),
            (None, None) => pinned
                .iter()
                .for_each(|key| login.pin(key, "`muster hostkeys`")),
        }
        Ok(login)
    }

    fn named(&self, name: &CredentialName) -> Result<Option<Account>, Failure> {
        if self.any_name || self.named.contains_key(name) {
            return Ok(self.named.get(name).cloned());
        }
        let known: Vec<&str> = self.named.keys().map(|name| &**name).collect();
        let message = format!(
            "the agent has no credential named {name}; it has [{}]",
            known.join(", ")
        );
        Err(Failure::new(
            Code::SITE_CREDENTIAL,
            message,
            "add it to the agent's --ssh-credentials file, or correct the job",
        ))
    }

    /// The agent's own credential fills in what the job leaves out, such as the key beside a sudo password.
    fn unseal(&self, sealed: &str, key: &SealingKey) -> Result<Credential, Failure> {
        let unusable = |cause: String| {
            let fix = "give every agent of the site the same site.key, and submit the job again";
            Failure::new(
                Code::SITE_CREDENTIAL,
                format!("the job's credential can't be used: {cause}"),
                fix,
            )
        };
        let SealedCredential { keys, password } = key
            .open(sealed)
            .map_err(|error| unusable(error.to_string()))?;
        let keys: Result<Vec<_>, _> = keys
            .iter()
            .map(|key| Key::import(key.expose(), "that the job carries"))
            .collect();
        let (keys, own) = (
            keys.map_err(|error| unusable(error.to_string()))?,
            self.setup.credential.clone(),
        );
        let password = password
            .map(|password| password.expose().into())
            .or(own.password.clone());
        Ok(if keys.is_empty() {
            Credential { password, ..own }
        } else {
            Credential {
                keys,
                password,
                is_exact: true,
            }
        })
    }
}
