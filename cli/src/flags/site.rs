//! The flags that configure the site role: how hosts are reached, and where keadm comes from.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use ipnet::IpNet;
use muster_agent::{Access, Account, KeadmSource, SiteConfig};
use muster_messages::api::AgentStatus;
use muster_messages::job::Job;
use muster_messages::task::Role;
use muster_messages::ticket::{SealedCredential, Secret};
use muster_messages::value::{SiteName, UserName};
use muster_ssh::{Credential, Key, KnownHosts};
use secrecy::{ExposeSecret, SecretString};

use super::credentials;
use crate::error::{Error, Result, with_file};
use crate::state::StateDir;

#[derive(Args)]
#[command(next_help_heading = "Reaching hosts")]
pub(crate) struct SiteFlags {
    /// The SSH user for hosts that name none [default: your own]
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<UserName>,
    /// A private key; may be repeated [default: the usual ones in ~/.ssh]
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    /// Read the password for SSH and sudo from this file [env: MUSTER_SSH_PASSWORD holds the password itself]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Ask for that password on the terminal
    #[arg(long, conflicts_with = "password_file")]
    ask_password: bool,
    /// The credentials that jobs may name
    #[arg(long, value_name = "FILE")]
    ssh_credentials: Option<PathBuf>,
    /// Trusted host keys; may be repeated [default: ~/.ssh/known_hosts and the system's]
    #[arg(long, value_name = "FILE")]
    known_hosts: Vec<PathBuf>,
    /// Trust and save the key of a host that is not known yet; a changed key is still refused
    #[arg(long)]
    pub(crate) accept_new_host_keys: bool,
    /// Where keadm's release archives and checksum files are [default: KubeEdge's releases on GitHub]
    #[arg(long, value_name = "FOLDER|URL")]
    pub(crate) keadm_from: Option<String>,
}

impl SiteFlags {
    /// The site role as these flags describe it. `allowed` is `None` when the user runs the job in person.
    pub(crate) fn access(&self, allowed: Option<Vec<IpNet>>) -> Result<Access> {
        let mut credential = self.given_credential()?;
        if self.identity.is_empty() {
            let usual = ["id_ed25519", "id_ecdsa", "id_rsa"].into_iter().filter_map(in_ssh_folder);
            credential.keys = usual.filter_map(|path| Key::read(&path).ok()).collect();
        }
        let known_hosts = self.given_known_hosts()?.unwrap_or_else(|| {
            KnownHosts(in_ssh_folder("known_hosts").into_iter().chain(["/etc/ssh/ssh_known_hosts".into()]).collect())
        });
        Ok(Access {
            default: Account { user: self.user.as_ref().map(ToString::to_string), credential },
            named: self.ssh_credentials.as_deref().map(credentials::read).transpose()?.unwrap_or_default(),
            any_name: allowed.is_none() && self.ssh_credentials.is_none(),
            local_user: ["USER", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok())
                .unwrap_or("root".into()),
            known_hosts,
            accept_new_host_keys: self.accept_new_host_keys,
            allowed,
        })
    }

    pub(crate) fn keadm_source(&self) -> Result<KeadmSource> {
        match &self.keadm_from {
            None => Ok(KeadmSource::default()),
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => Ok(KeadmSource::Url(url.clone())),
            Some(folder) => match std::fs::canonicalize(folder) {
                Ok(path) if path.is_dir() => Ok(KeadmSource::Folder(path)),
                _ => Err(Error::bad_input(format!("--keadm-from {folder} is neither a folder nor an http(s) URL"))),
            },
        }
    }

    pub(crate) fn config(
        &self,
        state: &StateDir,
        access: Access,
        sites: Vec<SiteName>,
        capacity: usize,
    ) -> Result<SiteConfig> {
        let (sealing_key, cache) = (state.site_key()?, state.folder("cache")?);
        Ok(SiteConfig { sites, access, sealing_key, keadm_from: self.keadm_source()?, cache, capacity })
    }

    /// Writes these flags into a job for a service's agents, which can't see this machine.
    pub(crate) fn carry_in(&self, job: &mut Job, agents: &[AgentStatus]) -> Result<()> {
        if self.ssh_credentials.is_some() {
            return Err(Error::bad_input("with --nats, --ssh-credentials belongs to the site's agent"));
        }
        self.seal_credential(job, agents)?;
        let Job::Join(join) = job else { return Ok(()) };
        join.settings.accept_new_host_keys |= self.accept_new_host_keys;
        join.defaults.user = join.defaults.user.take().or(self.user.clone());
        if let Some(source) = &self.keadm_from {
            join.settings.keadm.from = Some(source.parse().map_err(|_| {
                Error::bad_input(
                    "with --nats, --keadm-from must be a URL with no password; a folder belongs to the site's agent",
                )
            })?);
        }
        if let Some(known_hosts) = self.given_known_hosts()? {
            for host in join.hosts.iter_mut().filter(|host| host.host_key.is_none()) {
                let port = host.settings.port.or(join.defaults.port).map_or(22, u16::from);
                let mut keys = known_hosts.keys_of(&host.address, port)?;
                keys.sort_by_key(|key| !key.starts_with("ssh-ed25519"));
                host.host_key = keys.first().and_then(|key| key.parse().ok());
            }
        }
        Ok(())
    }

    /// Only what the user named leaves this machine, never the usual keys in ~/.ssh.
    fn seal_credential(&self, job: &mut Job, agents: &[AgentStatus]) -> Result<()> {
        let Credential { keys, password } = self.given_credential()?;
        if keys.is_empty() && password.is_none() {
            return Ok(());
        }
        let secret = |text: SecretString| Secret::new(text.expose_secret());
        let keys = keys.iter().map(|key| key.export().map(secret)).collect::<std::result::Result<_, _>>()?;
        let credential = SealedCredential { keys, password: password.map(secret) };
        let needing = job.targets().into_iter().filter(|target| target.host.settings.credential.is_none());
        for site in needing.map(|target| target.site).collect::<BTreeSet<_>>() {
            let sealed = muster_bus::seal(sealing_key(&site, agents)?, &credential)?;
            job.common_mut().sealed_credentials.insert(site, sealed);
        }
        Ok(())
    }

    fn given_credential(&self) -> Result<Credential> {
        let keys = self.identity.iter().map(|path| Key::read(path)).collect::<std::result::Result<_, _>>()?;
        let password = match &self.password_file {
            Some(path) => Some(credentials::first_line(path)?),
            None if self.ask_password => Some(ask("Password for SSH and sudo: ")?),
            None => credentials::variable("MUSTER_SSH_PASSWORD"),
        };
        Ok(Credential { keys, password })
    }

    fn given_known_hosts(&self) -> Result<Option<KnownHosts>> {
        for path in self.known_hosts.iter().filter(|_| !self.accept_new_host_keys) {
            std::fs::File::open(path).map_err(with_file(path))?;
        }
        Ok((!self.known_hosts.is_empty()).then(|| KnownHosts(self.known_hosts.clone())))
    }
}

fn sealing_key<'a>(site: &SiteName, agents: &'a [AgentStatus]) -> Result<&'a str> {
    let serving = agents.iter().filter(|agent| agent.role == Role::Site(site.clone()) && !agent.embedded);
    let any_online = serving.clone().any(|agent| agent.online);
    let keys: BTreeSet<&str> =
        serving.filter(|agent| agent.online == any_online).filter_map(|agent| agent.sealing_key.as_deref()).collect();
    match keys.into_iter().collect::<Vec<_>>()[..] {
        [key] => Ok(key),
        [] => Err(Error::unreachable(format!(
            "no agent of site {site} is known, so the credential can't be encrypted to it"
        ))),
        _ => Err(Error::bad_input(format!(
            "the agents of site {site} have different keys; give them all the same site.key"
        ))),
    }
}

fn ask(prompt: &str) -> Result<SecretString> {
    let no_terminal = |error| Error::bad_input(format!("could not ask on a terminal ({error}); use --password-file"));
    rpassword::prompt_password(prompt).map(SecretString::from).map_err(no_terminal)
}

fn in_ssh_folder(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".ssh").join(name))
}
