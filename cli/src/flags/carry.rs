//! Writes a user's flags into a job for a service's agents, which can't see the user's machine.

use std::collections::BTreeSet;

use muster_messages::api::{AgentStatus, RoleKey};
use muster_messages::job::{Host, Job, Means};
use muster_messages::task::Role;
use muster_messages::ticket::{SealedCredential, Secret};
use muster_messages::value::SiteName;
use secrecy::{ExposeSecret, SecretString};

use super::{SourceFlags, SshFlags};
use crate::error::{Error, Result};

impl SourceFlags {
    pub(crate) fn carry_in(&self, job: &mut Job) -> Result<()> {
        if self.images_from.is_some() {
            return Err(agents_own("--images-from"));
        }
        if let (Job::Join(join), Some(source)) = (job, &self.keadm_from) {
            let fix = "with --nats, --keadm-from must be a URL with no password; a folder belongs to the site's agent";
            join.settings.keadm.from = Some(source.parse().map_err(|_| Error::bad_input(fix))?);
        }
        Ok(())
    }
}

impl SshFlags {
    /// `hosts` are the job's, with their sites filled in.
    pub(crate) fn carry_in(
        &self,
        job: &mut Job,
        hosts: &[(SiteName, Option<Host>)],
        agents: &[AgentStatus],
        remembered: &[RoleKey],
    ) -> Result<()> {
        if let Some(flag) = self.agents_own() {
            return Err(agents_own(flag));
        }
        self.seal_credential(job, hosts, agents, remembered)?;
        let (accept_new, keys): (_, Vec<_>) = match job {
            Job::Join(join) => (
                &mut join.settings.accept_new_host_keys,
                join.hosts
                    .iter_mut()
                    .map(|host| &mut host.host_key)
                    .collect(),
            ),
            Job::Leave(leave) => (
                &mut leave.settings.accept_new_host_keys,
                leave
                    .nodes
                    .iter_mut()
                    .map(|node| &mut node.host_key)
                    .collect(),
            ),
            Job::Logs(logs) => {
                let over_ssh = logs
                    .sources
                    .iter_mut()
                    .filter(|source| source.means == Means::Ssh);
                (
                    &mut logs.settings.accept_new_host_keys,
                    over_ssh.map(|source| &mut source.host.host_key).collect(),
                )
            }
            _ => return Ok(()),
        };
        *accept_new |= self.accept_new_host_keys;
        let Some(known_hosts) = self.known_hosts()? else {
            return Ok(());
        };
        for (key, (_, host)) in keys.into_iter().zip(hosts) {
            if let (None, Some(host)) = (&key, host) {
                let mut known = known_hosts.keys_of(
                    &host.address,
                    host.settings.reach.port.map_or(22, u16::from),
                )?;
                known.sort_by_key(|key| !key.starts_with("ssh-ed25519"));
                *key = known.first().and_then(|key| key.parse().ok());
            }
        }
        Ok(())
    }

    /// Only what the user named leaves this machine, never the usual keys in ~/.ssh.
    fn seal_credential(
        &self,
        job: &mut Job,
        hosts: &[(SiteName, Option<Host>)],
        agents: &[AgentStatus],
        remembered: &[RoleKey],
    ) -> Result<()> {
        let (keys, password) = (self.unlocked_keys()?, self.password()?);
        if keys.is_empty() && password.is_none() {
            return Ok(());
        }
        let secret = |text: SecretString| Secret::new(text.expose_secret());
        let keys = keys
            .iter()
            .map(|key| key.export().map(secret))
            .collect::<std::result::Result<_, _>>()?;
        let credential = SealedCredential {
            keys,
            password: password.map(secret),
        };
        let needing = hosts.iter().filter(|(_, host)| {
            host.as_ref()
                .is_none_or(|host| host.settings.reach.credential.is_none())
        });
        for site in needing
            .map(|(site, _)| site.clone())
            .collect::<BTreeSet<_>>()
        {
            let (role, service) = (
                Role::Site(site.clone()),
                agents.iter().filter(|agent| !agent.embedded),
            );
            let key = match remembered.iter().rfind(|known| known.role == role) {
                _ if service.clone().any(|agent| agent.role == role) => {
                    sealing_key(&role, service)?
                }
                Some(known) => &known.key,
                None => {
                    let fix =
                        "leave the site out, or give its agent the key and leave out --identity";
                    return Err(Error::unreachable(format!(
                        "no agent of {role} is known, so a secret can't be encrypted to it; {fix}"
                    )));
                }
            };
            let sealed = muster_bus::seal(key, &credential)?;
            job.common_mut().sealed_credentials.insert(site, sealed);
        }
        Ok(())
    }
}

fn agents_own(flag: &str) -> Error {
    Error::bad_input(format!("with --nats, {flag} belongs to the site's agent"))
}

pub(crate) fn sealing_key<'a>(
    role: &Role,
    agents: impl Iterator<Item = &'a AgentStatus> + Clone,
) -> Result<&'a str> {
    let serving = agents.filter(|agent| agent.role == *role);
    let any_online = serving.clone().any(|agent| agent.online);
    let keys: BTreeSet<&str> = serving
        .filter(|agent| agent.online == any_online)
        .filter_map(|agent| agent.sealing_key.as_deref())
        .collect();
    match keys.into_iter().collect::<Vec<_>>()[..] {
        [key] => Ok(key),
        [] => Err(Error::unreachable(format!(
            "no agent of {role} is known, so a secret can't be encrypted to it"
        ))),
        _ => Err(Error::bad_input(format!(
            "the agents of {role} have different keys; give them all the same site.key"
        ))),
    }
}
