//! With a service, the SSH flags reach the agents inside the job, whatever its kind.

use muster_bus::SealingKey;
use muster_messages::api::RequestKind;
use muster_messages::job::{Job, JobKind};
use muster_messages::sealed::SealedCredential;
use serde_json::json;

use super::scripted_coordinator::{ScriptedCoordinator, sample};
use crate::support::scripted::host_key;
use crate::support::{Muster, sh};

const FLAGS: &str = "--user alice --identity id --known-hosts known_hosts --accept-new-host-keys";
const RECORDED_ADDRESS: &str = "192.0.2.99";

#[test]
fn no_kind_that_logs_in_drops_an_ssh_flag() {
    for kind in JobKind::ALL {
        let mut example = Job::example(kind).unwrap();
        if example.spec_mut().ssh_mut().is_none() {
            continue;
        }
        let site_key = SealingKey::ephemeral();
        let coordinator = coordinator_for(&example, &site_key);
        let user = coordinator.user();
        write_files(&user, &example);

        user.run(&format!("submit -f job.json --detach {FLAGS}"))
            .exits(0);

        let submitted = coordinator.bodies(RequestKind::Submit).remove(0);
        let mut job = Job::parse(submitted.to_string().as_bytes()).unwrap();
        let sealed = job.common().sealed_credentials.values().next();
        let sealed = sealed.unwrap_or_else(|| panic!("{kind} drops --identity"));
        let credential: SealedCredential = site_key.open(sealed).unwrap();
        assert_eq!(credential.keys.len(), 1, "{kind} drops --identity");

        assert!(
            job.accepts_new_host_keys(),
            "{kind} drops --accept-new-host-keys"
        );
        let ssh = job.spec_mut().ssh_mut().unwrap();
        let user_name = ssh.defaults.user.as_deref();
        assert_eq!(user_name, Some("alice"), "{kind} drops --user");
        assert_eq!(ssh.host_keys.len(), example.targets().len(), "{kind}");
        for (_, key) in ssh.host_keys {
            assert_eq!(*key, Some(host_key()), "{kind} drops --known-hosts");
        }
    }
}

/// Scripts a service that knows the site, the host record and the log sources of a job's targets.
fn coordinator_for(job: &Job, site_key: &SealingKey) -> ScriptedCoordinator {
    let mut keys = Vec::new();
    let mut records = Vec::new();
    for target in job.targets() {
        keys.push(json!({"role": "site", "name": target.site, "key": site_key.public()}));

        let mut record = sample("Page<HostRecord>")["items"][0].take();
        record["cluster"] = json!(job.cluster());
        record["name"] = json!(target.node);
        record["site"] = json!(target.site);
        record["address"] = json!(RECORDED_ADDRESS);
        record["port"] = json!(null);
        record["credential"] = json!(null);
        records.push(record);
    }

    let coordinator = ScriptedCoordinator::start();
    coordinator.reply(RequestKind::Agents, json!({"items": []}));
    coordinator.reply(RequestKind::Keys, json!({"items": keys}));
    coordinator.reply(RequestKind::Sealkey, json!({"key": site_key.public()}));
    coordinator.reply(RequestKind::Hosts, json!({"items": records}));
    coordinator.answer(RequestKind::Sources, |job| json!({"items": job["sources"]}));
    coordinator
}

/// Writes the job, a private key, and a known_hosts file with every host of the job.
fn write_files(user: &Muster, job: &Job) {
    user.write("job.json", &json!(job).to_string());
    sh(&format!(
        "ssh-keygen -q -t ed25519 -N '' -f {}",
        user.path("id")
    ));

    let mut addresses = vec![RECORDED_ADDRESS.to_owned()];
    for index in 0..job.targets().len() {
        if let Some(host) = job.spec().host(index, None) {
            addresses.push(host.address.to_string());
        }
    }
    let line = format!("{} {}\n", addresses.join(","), host_key());
    user.write("known_hosts", &line);
}
