//! From a user's SSH set-up and a destination to all that one connection needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipnet::IpNet;

use crate::transport::Jumps;
use crate::{Credential, Destination, Error, Key, Keyring, KnownHosts, Settings, SshConfig};

const USUAL_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
const MAX_HOPS: usize = 8;

/// What `ssh` would take from its flags, its files and its environment. Clones share jump connections.
#[derive(Clone, Default)]
pub struct Setup {
    /// The ssh_config.
    pub config: Arc<SshConfig>,
    /// The user when nothing else gives one.
    pub local_user: String,
    /// Key files.
    pub keyring: Keyring,
    /// For jump hosts, and for hosts that have no credential of their own.
    pub credential: Credential,
    /// Overrides the configuration's known_hosts files.
    pub known_hosts: Option<KnownHosts>,
    /// Trusts a host that has no key on file.
    pub accept_new_host_keys: bool,
    /// Overrides the configuration's `ProxyJump`.
    pub jump: Option<String>,
    /// The ranges in which hosts may be; `None` allows any. Jump hosts are the set-up's own, and may be anywhere.
    pub allowed: Option<Vec<IpNet>>,
    #[doc(hidden)]
    pub jumps: Jumps,
}

/// Where to connect, by which way, as whom, and whom to trust.
#[derive(Clone)]
pub struct Login {
    pub(crate) settings: Settings,
    pub(crate) credential: Credential,
    pub(crate) known_hosts: KnownHosts,
    pub(crate) accept_new: bool,
    /// A key or `SHA256:` fingerprint, and where it comes from.
    pub(crate) pin: Option<(String, &'static str)>,
    pub(crate) via: Option<Box<Login>>,
    pub(crate) allowed: Option<Vec<IpNet>>,
    pub(crate) jumps: Jumps,
    /// How many of the credential's keys were asked for by name.
    named_keys: usize,
}

impl Setup {
    /// `credential` replaces the set-up's own, for the host but not for jump hosts on the way.
    pub fn login(
        &self,
        destination: &Destination,
        credential: Option<&Credential>,
    ) -> Result<Login, Error> {
        let login = self.hop(
            destination,
            credential.unwrap_or(&self.credential),
            self.jump.as_deref(),
            0,
        )?;
        Ok(Login {
            allowed: self.allowed.clone(),
            ..login
        })
    }

    fn hop(
        &self,
        destination: &Destination,
        credential: &Credential,
        jumps: Option<&str>,
        depth: usize,
    ) -> Result<Login, Error> {
        if depth > MAX_HOPS {
            let problem = format!(
                "{} is reached through itself; exclude it from that Host pattern",
                destination.host
            );
            return Err(Error::Config {
                place: "ProxyJump".to_owned(),
                problem,
            });
        }
        let settings = self.config.resolve(destination, &self.local_user)?;
        let via = match jumps
            .or(settings.proxy_jump.as_deref())
            .filter(|jumps| *jumps != "none")
        {
            Some(jumps) => {
                let (earlier, last) = jumps
                    .rsplit_once(',')
                    .map_or((None, jumps), |(earlier, last)| (Some(earlier), last));
                Some(Box::new(self.hop(
                    &last.parse()?,
                    &self.credential,
                    earlier,
                    depth + 1,
                )?))
            }
            None => None,
        };
        let files = || KnownHosts {
            own: settings.user_known_hosts_files.clone(),
            system: settings.global_known_hosts_files.clone(),
            hashes_new: settings.hash_known_hosts,
        };
        let (credential, named_keys) = self.complete(credential, &settings);
        Ok(Login {
            known_hosts: self.known_hosts.clone().unwrap_or_else(files),
            accept_new: self.accept_new_host_keys
                || settings.strict_host_key_checking == Some(false),
            pin: None,
            allowed: None,
            jumps: self.jumps.clone(),
            settings,
            credential,
            named_keys,
            via,
        })
    }

    /// Adds the configuration's keys, or else the usual ones. As for `ssh`, one that can't be read is passed over.
    fn complete(&self, credential: &Credential, settings: &Settings) -> (Credential, usize) {
        let mut keys: Vec<_> = credential.keys.clone();
        if !credential.is_exact {
            // A key may have been unlocked since the credential was made.
            keys = keys
                .into_iter()
                .map(|key| self.keyring.read(&key.origin).unwrap_or(key))
                .collect();
            let others = settings
                .identity_files
                .iter()
                .filter(|path| !credential.keys.iter().any(|key| key.origin == **path));
            keys.extend(others.filter_map(|path| self.key_or_public_half(path)));
        }
        let named = keys.len();
        if !credential.is_exact && named == 0 && settings.uses_usual_keys {
            let folder = std::env::home_dir().unwrap_or_default().join(".ssh");
            keys.extend(
                USUAL_KEYS
                    .iter()
                    .filter_map(|name| self.keyring.read(&folder.join(name)).ok()),
            );
        }
        (
            Credential {
                keys,
                ..credential.clone()
            },
            named,
        )
    }

    /// The public half is enough to pick a key from an agent, such as one on a hardware token.
    fn key_or_public_half(&self, path: &Path) -> Option<Key> {
        self.keyring
            .read(path)
            .or_else(|_| self.keyring.read(&path.with_added_extension("pub")))
            .ok()
    }
}

impl Login {
    /// Accepts no other key than this one, or than one with this `SHA256:` fingerprint. Messages name its `origin`.
    pub fn pin(&mut self, key: &str, origin: &'static str) {
        self.pin = Some((key.to_owned(), origin));
    }

    /// Trusts the host if it has no key on file. Jump hosts are not affected.
    pub fn accept_new_host_key(&mut self) {
        self.accept_new = true;
    }

    /// The password, so that output can be redacted.
    pub fn password(&self) -> Option<&secrecy::SecretString> {
        self.credential.password.as_ref()
    }

    /// The locked keys that are worth asking for: those named, and the usual ones when there is nothing else.
    pub async fn keys_to_unlock(&self) -> Vec<PathBuf> {
        let mut wanted = Vec::new();
        for login in self
            .hops()
            .filter(|login| login.credential.keys.iter().any(|key| key.is_locked()))
        {
            let (keys, in_agent) = (&login.credential.keys, crate::agent::keys(login).await);
            let has_other_means = login.password().is_some()
                || !in_agent.is_empty()
                || keys.iter().any(|key| key.private.is_some());
            let candidates = keys.iter().take(if has_other_means {
                login.named_keys
            } else {
                keys.len()
            });
            let is_in_agent = |key: &Key| {
                key.public
                    .as_ref()
                    .is_some_and(|public| in_agent.contains(public.key_data()))
            };
            wanted.extend(
                candidates
                    .filter(|key| key.is_locked() && !is_in_agent(key))
                    .map(|key| key.origin.clone()),
            );
        }
        wanted
    }

    /// The host, then each jump host on the way back to here.
    pub(crate) fn hops(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |login| login.via.as_deref())
    }

    pub(crate) fn place(&self) -> String {
        let Settings {
            host_name, port, ..
        } = &self.settings;
        if host_name.contains(':') {
            format!("[{host_name}]:{port}")
        } else {
            format!("{host_name}:{port}")
        }
    }
}
