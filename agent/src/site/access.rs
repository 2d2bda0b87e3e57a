//! Turns a target into a login, from the agent's own configuration.

use std::collections::BTreeMap;

use ipnet::IpNet;
use muster_bus::SealingKey;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::Host;
use muster_messages::ticket::SealedCredential;
use muster_messages::value::CredentialName;
use muster_ssh::{Credential, HostKeyPolicy, Key, KnownHosts, Login};

/// A credential, and the user that it is for.
#[derive(Clone, Default)]
pub struct Account {
    /// The user, unless a job names one.
    pub user: Option<String>,
    /// The keys and password.
    pub credential: Credential,
}

/// How a site's agent reaches hosts.
#[derive(Clone)]
pub struct Access {
    /// For a host that names no credential.
    pub default: Account,
    /// The credentials that jobs may name.
    pub named: BTreeMap<CredentialName, Account>,
    /// Whether an unknown name means the default, as it does when the user runs the job in person.
    pub any_name: bool,
    /// The user when nothing else gives one.
    pub local_user: String,
    /// The host keys that the agent trusts.
    pub known_hosts: KnownHosts,
    /// Whether it trusts a host whose key it does not know, whatever the job says.
    pub accept_new_host_keys: bool,
    /// The ranges that it may connect to; `None` allows any.
    pub allowed: Option<Vec<IpNet>>,
}

impl Access {
    /// `sealed` is the credential that the job carries, with the key that opens it.
    pub(crate) fn login(
        &self,
        host: &Host,
        record: Option<&HostRecord>,
        sealed: Option<(&str, &SealingKey)>,
        accept_new: bool,
    ) -> Result<Login, Failure> {
        let account = match (&host.settings.credential, sealed) {
            (Some(name), _) => self.named(name)?,
            (None, Some((sealed, key))) => Account { credential: unseal(sealed, key)?, ..self.default.clone() },
            (None, None) => self.default.clone(),
        };
        let given = host.host_key.as_ref().map(|key| (key.to_string(), "the job"));
        let joined = record.filter(|record| record.joined.is_some());
        let recorded = joined.map(|record| (record.machine.host_key.to_string(), "the host record of that name"));
        Ok(Login {
            host: host.address.to_string(),
            port: host.settings.port.map_or(22, u16::from),
            user: host.settings.user.as_deref().or(account.user.as_deref()).unwrap_or(&self.local_user).to_owned(),
            credential: account.credential,
            host_key: HostKeyPolicy {
                pin: given.or(recorded),
                known_hosts: self.known_hosts.clone(),
                accept_new: accept_new || self.accept_new_host_keys,
            },
            allowed: self.allowed.clone(),
        })
    }

    fn named(&self, name: &CredentialName) -> Result<Account, Failure> {
        self.named.get(name).or(self.any_name.then_some(&self.default)).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.named.keys().map(|name| &**name).collect();
            let message = format!("the agent has no credential named {name}; it has [{}]", known.join(", "));
            Failure::new(
                Code::SITE_CREDENTIAL,
                message,
                "add it to the agent's --ssh-credentials file, or correct the job",
            )
        })
    }
}

fn unseal(sealed: &str, key: &SealingKey) -> Result<Credential, Failure> {
    let unusable = |cause: String| {
        let fix = "give every agent of the site the same site.key, and submit the job again";
        Failure::new(Code::SITE_CREDENTIAL, format!("the job's credential can't be used: {cause}"), fix)
    };
    let SealedCredential { keys, password } = key.open(sealed).map_err(|error| unusable(error.to_string()))?;
    let keys: Result<_, _> = keys.iter().map(|key| Key::parse(key.expose(), "that the job carries")).collect();
    Ok(Credential {
        keys: keys.map_err(|error| unusable(error.to_string()))?,
        password: password.map(|password| password.expose().into()),
    })
}
