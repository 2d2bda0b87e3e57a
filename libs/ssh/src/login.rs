//! Resolves a user's SSH setup and a destination into everything that one connection needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipnet::IpNet;
use secrecy::SecretString;

use crate::agent::Agent;
use crate::config::{self, Destination, Settings, SshConfig};
use crate::host_key::{HostKeyPolicy, PinnedKey};
use crate::jump::Jumps;
use crate::{Credential, Error, Key, Keyring, KnownHosts};

/// The files in `~/.ssh` that are tried when no key is named.
const DEFAULT_KEY_FILES: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
/// The most jump hosts on the way to a host. More are treated as a loop.
const MAX_JUMPS: usize = 8;

/// What `ssh` would take from its flags, its files and its environment.
///
/// Clones share their connections to jump hosts.
#[derive(Clone, Default)]
pub struct Setup {
    /// The parsed ssh_config files.
    pub config: Arc<SshConfig>,
    /// The user to log in as when neither the destination nor the configuration names one.
    pub local_user: String,
    /// Reads and unlocks key files.
    pub keyring: Keyring,
    /// The credential for jump hosts, and for hosts that have none of their own.
    pub credential: Credential,
    /// Overrides the configuration's known_hosts files.
    pub known_hosts: Option<KnownHosts>,
    /// Whether to trust a host that has no key in known_hosts.
    pub accept_new_host_keys: bool,
    /// Overrides the configuration's `ProxyJump`.
    pub jump: Option<String>,
    /// The address ranges that hosts must be in; `None` allows any. Jump hosts are exempt, since
    /// the setup itself names them.
    pub allowed: Option<Vec<IpNet>>,
    #[doc(hidden)]
    pub jumps: Jumps,
}

/// Where to connect, through which jump hosts, as which user, and which host key to trust.
#[derive(Clone)]
pub struct Login {
    pub(crate) settings: Settings,
    pub(crate) credential: Credential,
    pub(crate) known_hosts: KnownHosts,
    /// Whether to trust the host if it has no key in known_hosts.
    pub(crate) accept_new: bool,
    pub(crate) pin: Option<PinnedKey>,
    trusted_key: Option<String>,
    /// The last jump host before this host.
    pub(crate) via: Option<Box<Login>>,
    pub(crate) allowed: Option<Vec<IpNet>>,
    pub(crate) jumps: Jumps,
    /// Whether the credential's keys are the default files, which nobody has asked for by name.
    has_default_keys: bool,
}

impl Setup {
    /// Resolves the login for a host, without connecting.
    ///
    /// `credential` replaces the setup's own for the host, but not for jump hosts on the way.
    pub fn login(
        &self,
        destination: &Destination,
        credential: Option<&Credential>,
    ) -> Result<Login, Error> {
        let credential = credential.unwrap_or(&self.credential);
        let mut login = self.resolve_hop(destination, credential, self.jump.as_deref(), 0)?;
        login.allowed.clone_from(&self.allowed);
        Ok(login)
    }

    /// Resolves one host and, recursively, its jump hosts. `proxy_jump` overrides the
    /// configuration, and `depth` counts the hops from here to the final host.
    fn resolve_hop(
        &self,
        destination: &Destination,
        credential: &Credential,
        proxy_jump: Option<&str>,
        depth: usize,
    ) -> Result<Login, Error> {
        if depth > MAX_JUMPS {
            return Err(Error::Config {
                place: "ProxyJump".to_owned(),
                problem: format!(
                    "{} is configured as its own jump host; exclude it from that Host pattern",
                    destination.host
                ),
            });
        }

        let settings = self.config.resolve(destination, &self.local_user)?;
        let via = match proxy_jump.or(settings.proxy_jump.as_deref()) {
            None | Some("none") => None,
            Some(list) => Some(Box::new(self.resolve_last_jump(list, depth + 1)?)),
        };

        let mut credential = credential.clone();
        if !credential.is_exact {
            credential.keys = self.named_keys(&credential.keys, &settings);
        }
        let has_default_keys =
            !credential.is_exact && credential.keys.is_empty() && settings.uses_usual_keys;
        if has_default_keys {
            credential.keys = self.default_keys();
        }

        Ok(Login {
            known_hosts: self.known_hosts_for(&settings),
            accept_new: self.accept_new_host_keys
                || settings.strict_host_key_checking == Some(false),
            pin: None,
            trusted_key: None,
            allowed: None,
            jumps: self.jumps.clone(),
            settings,
            credential,
            has_default_keys,
            via,
        })
    }

    /// Resolves the last host of a `ProxyJump` list, which is reached through the others.
    fn resolve_last_jump(&self, list: &str, depth: usize) -> Result<Login, Error> {
        let (earlier, last) = match list.rsplit_once(',') {
            Some((earlier, last)) => (Some(earlier), last),
            None => (None, list),
        };
        self.resolve_hop(&last.parse()?, &self.credential, earlier, depth)
    }

    fn known_hosts_for(&self, settings: &Settings) -> KnownHosts {
        self.known_hosts.clone().unwrap_or_else(|| KnownHosts {
            user_files: settings.user_known_hosts_files.clone(),
            global_files: settings.global_known_hosts_files.clone(),
            hashes_new_names: settings.hash_known_hosts,
        })
    }

    /// Returns the `given` keys and then the configuration's. Like `ssh`, it skips a file that it
    /// cannot read.
    fn named_keys(&self, given: &[Key], settings: &Settings) -> Vec<Key> {
        let mut keys = Vec::new();
        for key in given {
            // The keyring may have unlocked the key since the credential was made.
            let current = self.keyring.read(key.origin());
            keys.push(current.unwrap_or_else(|_| key.clone()));
        }
        for path in &settings.identity_files {
            if !given.iter().any(|key| key.origin() == path) {
                keys.extend(self.read_key_or_public_half(path));
            }
        }
        keys
    }

    fn default_keys(&self) -> Vec<Key> {
        let directory = config::user_directory();
        DEFAULT_KEY_FILES
            .iter()
            .filter_map(|name| self.keyring.read(&directory.join(name)).ok())
            .collect()
    }

    /// Reads a key, or else its `.pub` file. That is enough to pick the key from an ssh-agent, as
    /// for one on a hardware token.
    fn read_key_or_public_half(&self, path: &Path) -> Option<Key> {
        self.keyring
            .read(path)
            .or_else(|_| self.keyring.read(&path.with_added_extension("pub")))
            .ok()
    }
}

impl Login {
    /// Accepts only this host key, given in OpenSSH's format or as a `SHA256:` fingerprint.
    /// `origin` says in error messages where it comes from.
    ///
    /// The pin takes the place of the host's keys in known_hosts. So for a pinned login, an
    /// [`Error::HostKeyChanged`] that is not inside an [`Error::Jump`] is always about the pin.
    pub fn pin(&mut self, key: &str, origin: &'static str) {
        self.pin = Some(PinnedKey {
            key: key.to_owned(),
            origin,
        });
    }

    /// Accepts `key`, which is in OpenSSH's format, as well as any that known_hosts has for the host.
    pub fn trust_host_key(&mut self, key: &str) {
        self.trusted_key = Some(key.to_owned());
    }

    /// Trusts the host if it has no key in known_hosts. Jump hosts are not affected.
    pub fn accept_new_host_key(&mut self) {
        self.accept_new = true;
    }

    /// Returns the password, so that the caller can redact it from output.
    pub fn password(&self) -> Option<&SecretString> {
        self.credential.password.as_ref()
    }

    /// Returns the locked keys whose passphrase is worth asking for, on all hops.
    ///
    /// Those are the keys that were named, and the default ones if there is no other way to log
    /// in. A key that the ssh-agent holds needs no passphrase.
    pub async fn keys_to_unlock(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for hop in self.hops() {
            paths.extend(hop.own_keys_to_unlock().await);
        }
        paths
    }

    async fn own_keys_to_unlock(&self) -> Vec<PathBuf> {
        let keys = &self.credential.keys;
        if !keys.iter().any(Key::is_locked) {
            return Vec::new();
        }

        let agent = self.open_agent().await;
        let agent_keys = agent.as_ref().map(Agent::keys).unwrap_or_default();
        let has_other_way = self.password().is_some()
            || !agent_keys.is_empty()
            || keys.iter().any(|key| key.private.is_some());
        if self.has_default_keys && has_other_way {
            return Vec::new();
        }

        let is_in_agent = |key: &Key| {
            let mut held = agent_keys.iter();
            held.any(|held| Some(&held.public) == key.public.as_ref())
        };
        keys.iter()
            .filter(|key| key.is_locked() && !is_in_agent(key))
            .map(|key| key.origin().to_owned())
            .collect()
    }

    /// Reads the known_hosts files, and returns which keys the host may present.
    pub(crate) fn host_key_policy(&self) -> Result<HostKeyPolicy, Error> {
        let mut policy = HostKeyPolicy::load(&self.settings, &self.known_hosts)?;
        policy.pin.clone_from(&self.pin);
        policy.trusted_key.clone_from(&self.trusted_key);
        policy.accept_new = self.accept_new;
        Ok(policy)
    }

    /// Connects to the ssh-agent, if there is one and the credential allows its keys.
    pub(crate) async fn open_agent(&self) -> Option<Agent> {
        if self.credential.is_exact {
            return None;
        }
        Agent::open(self.settings.identity_agent.as_ref()?).await
    }

    /// Returns the host, and then each jump host on the way back to this machine.
    pub(crate) fn hops(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |login| login.via.as_deref())
    }

    /// Returns `HOST:PORT`, for error messages.
    pub(crate) fn host_and_port(&self) -> String {
        let host = &self.settings.host_name;
        let port = self.settings.port;
        if host.contains(':') {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    }
}
