//! Works out how to log in to a host, from the agent's configuration and from the task.

use std::collections::BTreeMap;
use std::fmt::Display;

use muster_bus::SealingKey;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::sealed::SealedCredential;
use muster_messages::site_stats::StatsTarget;
use muster_messages::value::{CredentialName, HostKey, SiteName};
use muster_ssh::{Credential, Destination, Key, Login, Setup};

use crate::host::{HostLogin, PinOrigin, ssh_failure};

/// A credential that jobs may name, and the user that it is for.
#[derive(Clone)]
pub struct Account {
    /// The user to log in as, unless a job names another.
    pub user: Option<String>,
    /// The private keys and the password.
    pub credential: Credential,
}

/// How a site's agent logs in to hosts.
#[derive(Clone)]
pub struct Access {
    /// The agent's SSH setup. Its credential is used for a host that names none.
    pub setup: Setup,
    /// The user for a host that names none. It overrides the one in ssh_config.
    pub user: Option<String>,
    /// The credentials that jobs may name.
    pub named: BTreeMap<CredentialName, Account>,
    /// Whether an unknown credential name means the default, as it does in embedded mode.
    pub any_name: bool,
}

/// What a task adds to the agent's own configuration.
#[derive(Default)]
pub(super) struct TaskAccess<'a> {
    /// The site whose queue the task came from.
    pub(super) site: Option<&'a SiteName>,
    /// The host record under the target's name.
    pub(super) record: Option<&'a HostRecord>,
    /// The host key that `muster hostkeys` pinned for the host's address.
    pub(super) pinned: Option<&'a HostKey>,
    /// Whether that key is only trusted, because its node has left.
    pub(super) is_pin_dropped: bool,
    /// The encrypted credential in the job, and the key that decrypts it.
    pub(super) sealed: Option<(&'a str, &'a SealingKey)>,
}

impl Access {
    /// Returns the login for a host that follows from the agent's own configuration alone.
    pub fn own_login(&self, host: &Host) -> Result<Login, Failure> {
        Ok(self.login(host, &TaskAccess::default())?.ssh)
    }

    /// Returns the login for a task's host, with the host key that it must show.
    pub(super) fn login(&self, host: &Host, task: &TaskAccess<'_>) -> Result<HostLogin, Failure> {
        let ssh = &host.settings.reach;
        let account = self.account(ssh.credential.as_ref(), task)?;

        let job_user = ssh.user.as_ref().map(ToString::to_string);
        let account_user = account.as_ref().and_then(|account| account.user.clone());
        let destination = Destination {
            host: host.address.to_string(),
            user: job_user.or(account_user).or_else(|| self.user.clone()),
            port: ssh.port.map(u16::from),
        };
        let credential = account.as_ref().map(|account| &account.credential);
        let login = self
            .setup
            .login(&destination, credential)
            .map_err(ssh_failure)?;

        let mut login = HostLogin::new(login, host, task.site);
        // A `Logs` job gets the recorded key as its own, but it is still the record that decides.
        let given = host.host_key.as_ref();
        if let Some(record) = task.record
            && let Some(key) = record.pinned_key()
            && given.is_none_or(|given| given.is_same_as(key))
        {
            login.pin(key, PinOrigin::HostRecord(record.machine.name.clone()));
        } else if let Some(key) = given {
            login.pin(key, PinOrigin::Job);
        } else if let Some(key) = task.pinned {
            if task.is_pin_dropped {
                login.ssh.trust_host_key(key);
            } else {
                login.pin(key, PinOrigin::HostKeysCommand);
            }
        }
        Ok(login)
    }

    /// Returns the login for a host that is to be measured, with the host key that it must show.
    pub(super) fn stats_login(
        &self,
        site: &SiteName,
        target: &StatsTarget,
    ) -> Result<HostLogin, Failure> {
        let host = &target.host;
        let known = TaskAccess {
            site: Some(site),
            pinned: target.pinned.as_ref(),
            ..TaskAccess::default()
        };

        let mut login = self.login(host, &known)?;
        if let (Some(key), Some(name)) = (&host.host_key, &host.name) {
            login.pin(key, PinOrigin::HostRecord(name.clone()));
        }
        Ok(login)
    }

    /// Returns the account that the job names or carries, or `None` for the agent's default.
    fn account(
        &self,
        name: Option<&CredentialName>,
        task: &TaskAccess<'_>,
    ) -> Result<Option<Account>, Failure> {
        if let Some(name) = name {
            return self.named_account(name);
        }
        let Some((sealed, key)) = task.sealed else {
            return Ok(None);
        };
        Ok(Some(Account {
            user: None,
            credential: self.unseal(sealed, key)?,
        }))
    }

    fn named_account(&self, name: &CredentialName) -> Result<Option<Account>, Failure> {
        let account = self.named.get(name);
        if account.is_some() || self.any_name {
            return Ok(account.cloned());
        }

        let known: Vec<&str> = self.named.keys().map(|name| &**name).collect();
        let known = known.join(", ");
        Err(Failure::new(
            Code::SITE_CREDENTIAL,
            format!("the agent has no SSH credential named {name}; its credentials are [{known}]"),
            "add it to the agent's --ssh-credentials file, or correct the job",
        ))
    }

    /// Decrypts the job's credential.
    ///
    /// The agent's own credential fills in what the job leaves out, such as the key that goes with
    /// a sudo password.
    fn unseal(&self, sealed: &str, key: &SealingKey) -> Result<Credential, Failure> {
        let given: SealedCredential = key.open(sealed).map_err(unusable_credential)?;
        let keys = given
            .keys
            .iter()
            .map(|key| Key::import(key.expose(), "in the job"))
            .collect::<Result<Vec<_>, _>>()
            .map_err(unusable_credential)?;

        let mut credential = self.setup.credential.clone();
        if let Some(password) = given.password {
            credential.password = Some(password.expose().into());
        }
        if !keys.is_empty() {
            credential.keys = keys;
            credential.is_exact = true;
        }
        Ok(credential)
    }
}

fn unusable_credential(cause: impl Display) -> Failure {
    Failure::new(
        Code::SITE_CREDENTIAL,
        format!("the job's credential can't be used: {cause}"),
        "give every agent of the site the same site.key, and submit the job again",
    )
}
