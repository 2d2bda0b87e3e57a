//! Runs a job on a service, whose agents can't read this machine's files.

use muster_client::{Client, SshTarget};
use muster_messages::job::{Host, Job};
use muster_messages::task::{QueueScope, Role};
use muster_messages::value::{ClusterName, HostKey};
use muster_ssh::KnownHosts;

use super::cluster_query::choose_cluster;
use super::follow::Follower;
use super::handler::JobHandler;
use super::options::JobOptions;
use super::unknown_targets::{refuse_unknown_nodes, warn_of_unknown_sites};
use crate::display::OrWarn;
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, SshFlags};
use crate::service;

/// Submits a job to the service's agents, and follows it unless `--detach` is given.
pub(super) async fn run(
    mut job: Job,
    handler: &dyn JobHandler,
    options: &JobOptions,
    global: &GlobalFlags,
) -> Result<Status> {
    refuse_local_only(options.sources.local_only_flag())?;

    service::with_client(global, async |client| {
        prepare(&mut job, client, handler, &options.run.ssh).await?;
        let submitted = client.submit(&job, &QueueScope::shared()).await?;

        if options.run.submit.detach {
            handler.print_submitted(&submitted, global.output);
            return Ok(Status::Success);
        }

        let id = &submitted.job;
        let advice = format!(
            "the job keeps running; follow it with `muster watch {id}`, or stop it with \
             `muster cancel {id}`"
        );
        Follower::new(client, handler, global.output)
            .follow_submitted(&submitted, &advice)
            .await
    })
    .await
}

/// Chooses the job's cluster, and adds what its agents need from this machine.
async fn prepare(
    job: &mut Job,
    client: &Client,
    handler: &dyn JobHandler,
    ssh: &SshFlags,
) -> Result<()> {
    let agents = client.agents_of(&QueueScope::shared()).await?.or_warn();
    let common = job.common_mut();
    common.cluster = choose_cluster(common.cluster.take(), &agents)?;

    let sealing_key = |cluster: &ClusterName| {
        let role = Role::Cluster(cluster.clone());
        agents.sealing_key(&role).map(str::to_owned)
    };
    client.upload_manifests(job, sealing_key).await?;

    // An agent outside the user's scope would look missing.
    let sees_all_agents = !client.has_limited_scope();
    let targets = client.ssh_targets(job).await?.or_warn();
    if sees_all_agents {
        refuse_unknown_nodes(job, &targets, &agents)?;
    }

    if job.has_secret_settings() {
        job.name_sites(targets.iter().map(|target| target.site.clone()));
        match agents.seal_settings(job, &client.keys().await?.or_warn()) {
            Err(error) if client.has_limited_scope() => {
                let hint = "a node outside your scope seems to be in the default site";
                return Err(Error::from(error).with_hint(hint));
            }
            result => result?,
        }
    }
    client.seal_command(job).await?;

    if sees_all_agents {
        handler.warn_of_missing_agents(job, &agents);
    }

    if targets.is_empty() {
        return Ok(());
    }
    if sees_all_agents {
        warn_of_unknown_sites(&targets, &agents);
    }
    refuse_local_only(ssh.local_only_flag())?;

    if let Some(credential) = ssh.credential_to_seal()? {
        let last_known_keys = client.keys().await?.or_warn();
        agents.seal_credential(job, &credential, &targets, &last_known_keys)?;
    }
    write_host_keys(job, &targets, ssh)
}

/// Fails if a flag is given that only an agent on this machine could use.
pub(crate) fn refuse_local_only(flag: Option<&str>) -> Result<()> {
    match flag {
        Some(flag) => Err(Error::bad_input(format!(
            "with a service, {flag} has no effect on this command; pass it to the site's \
             agent instead"
        ))),
        None => Ok(()),
    }
}

/// Writes `--accept-new-host-keys` and the keys in `--known-hosts` into the job.
fn write_host_keys(job: &mut Job, targets: &[SshTarget], ssh: &SshFlags) -> Result<()> {
    let Some(settings) = job.spec_mut().ssh_mut() else {
        return Ok(());
    };
    *settings.accept_new_host_keys |= ssh.accept_new_host_keys;

    let Some(known_hosts) = ssh.known_hosts()? else {
        return Ok(());
    };
    // Both lists have the targets that the job logs in to, in order.
    for ((_, host_key), target) in settings.host_keys.into_iter().zip(targets) {
        if host_key.is_none()
            && let Some(host) = &target.host
        {
            *host_key = preferred_key(&known_hosts, host)?;
        }
    }
    Ok(())
}

/// Returns a host's known Ed25519 key, or else its first known key. A job has room for only one.
pub(crate) fn preferred_key(known_hosts: &KnownHosts, host: &Host) -> Result<Option<HostKey>> {
    let (_, port) = host.place();
    let keys = known_hosts.keys_of(&host.address, port)?;

    let ed25519 = keys.iter().find(|key| key.starts_with("ssh-ed25519"));
    Ok(ed25519.or(keys.first()).and_then(|key| key.parse().ok()))
}
