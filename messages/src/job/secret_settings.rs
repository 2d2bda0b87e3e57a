//! The settings that may hold a secret, which the CLI encrypts before a job is stored.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::join_settings::Keadm;
use super::kinds::Job;
use super::maintenance::MaintenanceSettings;
use super::node_target::NodeTarget;
use crate::value::ids::Role;
use crate::value::{SettingKey, SettingValue, ShellCommand, SiteName};

/// The settings that the CLI has taken out of a job, and encrypts to the agents that need them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SecretSettings {
    /// The values for edgecore.yaml that look like secrets.
    pub set: BTreeMap<SettingKey, SettingValue>,
    /// A `Render` job's commands, or a maintenance job's check. All are encrypted, since any of
    /// them may hold a secret.
    pub commands: Vec<ShellCommand>,
}

impl Job {
    /// Returns whether [`Self::seal_secret_settings`] would find anything to encrypt.
    pub fn has_secret_settings(&self) -> bool {
        match self {
            Self::Join(join) => join.settings.keadm.secrets().next().is_some(),
            Self::Render(render) => {
                let settings = &render.settings;
                !settings.commands.is_empty() || settings.keadm.secrets().next().is_some()
            }
            Self::Upgrade(job) => job.maintenance.check.is_some(),
            Self::Reboot(job) => job.maintenance.check.is_some(),
            Self::Patch(job) => job.maintenance.check.is_some(),
            _ => false,
        }
    }

    /// Names the site of each node in a job whose settings are to be encrypted to those sites.
    ///
    /// `sites` has one site for each target, in order.
    pub fn name_sites(&mut self, sites: impl IntoIterator<Item = SiteName>) {
        if let Some((_, nodes)) = self.maintenance_mut() {
            for (node, site) in nodes.iter_mut().zip(sites) {
                node.reach.site = Some(site);
            }
        }
    }

    /// Replaces the settings that may be secret with what `seal` makes of them for each role.
    ///
    /// `seal` is not called if the job has none, or has been sealed before.
    pub fn seal_secret_settings<E>(
        &mut self,
        seal: impl Fn(&Role, &SecretSettings) -> Result<String, E>,
    ) -> Result<(), E> {
        if !self.has_secret_settings() {
            return Ok(());
        }
        let cluster = self.cluster();
        let mut secrets = SecretSettings::default();

        match self {
            Self::Join(join) if join.settings.sealed_settings.is_empty() => {
                secrets.set = join.settings.keadm.take_secrets();

                let sites: BTreeSet<_> = join.hosts.iter().map(|host| join.site_of(host)).collect();
                for site in sites {
                    let sealed = seal(&Role::Site(site.clone()), &secrets)?;
                    join.settings.sealed_settings.insert(site, sealed);
                }
            }
            Self::Render(render) if render.settings.sealed_settings.is_none() => {
                let settings = &mut render.settings;
                secrets.set = settings.keadm.take_secrets();
                secrets.commands = std::mem::take(&mut settings.commands);
                settings.sealed_settings = Some(seal(&Role::Cluster(cluster), &secrets)?);
            }
            _ => {
                let sites: BTreeSet<_> = self.targets().into_iter().map(|it| it.site).collect();
                let Some((settings, _)) = self.maintenance_mut() else {
                    return Ok(());
                };

                secrets.commands.extend(settings.check.take());
                for site in sites {
                    let sealed = seal(&Role::Site(site.clone()), &secrets)?;
                    settings.sealed_settings.insert(site, sealed);
                }
            }
        }
        Ok(())
    }

    fn maintenance_mut(&mut self) -> Option<(&mut MaintenanceSettings, &mut [NodeTarget])> {
        match self {
            Self::Upgrade(job) => Some((&mut job.maintenance, &mut job.nodes)),
            Self::Reboot(job) => Some((&mut job.maintenance, &mut job.nodes)),
            Self::Patch(job) => Some((&mut job.maintenance, &mut job.nodes)),
            _ => None,
        }
    }
}

impl Keadm {
    /// Returns the values for edgecore.yaml that look like secrets, with their paths.
    pub fn secrets(&self) -> impl Iterator<Item = (&SettingKey, &SettingValue)> {
        self.set
            .iter()
            .filter(|(path, value)| value.is_secret(path))
    }

    /// Returns the secret values, and leaves their paths in the job with empty ones.
    fn take_secrets(&mut self) -> BTreeMap<SettingKey, SettingValue> {
        let mut secrets = BTreeMap::new();
        for (path, value) in &mut self.set {
            if value.is_secret(path) {
                secrets.insert(path.clone(), value.take());
            }
        }
        secrets
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use jiff::Timestamp;

    use super::*;
    use crate::wire;

    #[test]
    fn a_task_has_only_its_own_sites_copy_of_the_secret_values() {
        let file = "{apiVersion: muster/v1, kind: Join, \
                    hosts: [{address: a, site: s}, {address: a, site: t}], \
                    keadm: {set: {a.mqttPassword: hunter2, a.url: 'tcp://u:hunter3@h', \
                    a.tlsPrivateKeyFile: /key, a.rotateToken: true}}}";
        let mut job = Job::parse(file.as_bytes()).unwrap();

        let seal = |role: &Role, secrets: &SecretSettings| match role {
            Role::Site(site) => Ok::<_, Infallible>(format!("{} for {site}", secrets.set.len())),
            _ => panic!("a join's secrets are for its sites"),
        };
        job.seal_secret_settings(seal).unwrap();

        let stored = String::from_utf8(wire::json(&job)).unwrap();
        assert!(!stored.contains("hunter") && stored.contains("/key"));
        assert_eq!(Job::parse(stored.as_bytes()).unwrap(), job);

        let work = wire::json(&job.work(1, Timestamp::UNIX_EPOCH));
        let work = String::from_utf8(work).unwrap();
        assert!(work.contains("2 for t") && !work.contains("2 for s"));
    }

    #[test]
    fn a_check_is_encrypted_to_the_site_of_each_node() {
        let file = "{apiVersion: muster/v1, kind: Reboot, check: test hunter2, \
                    nodes: [{name: a}, {name: b}]}";
        let mut job = Job::parse(file.as_bytes()).unwrap();

        job.name_sites(["s", "t"].map(|site| site.parse().unwrap()));
        let seal = |role: &Role, secrets: &SecretSettings| {
            Ok::<_, Infallible>(format!("{} for {role}", secrets.commands.len()))
        };
        job.seal_secret_settings(seal).unwrap();

        let stored = String::from_utf8(wire::json(&job)).unwrap();
        assert!(!stored.contains("hunter"));
        assert_eq!(Job::parse(stored.as_bytes()).unwrap(), job);

        let work = wire::json(&job.work(1, Timestamp::UNIX_EPOCH));
        let work = String::from_utf8(work).unwrap();
        assert!(work.contains("1 for site t") && !work.contains("1 for site s"));
    }
}
