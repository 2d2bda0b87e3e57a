//! Renewing agents' credentials.

use muster_bus::{Signer, seal_bytes};
use muster_messages::job::{AgentRenewSettings, AgentTarget};
use muster_messages::sealed::Secret;
use muster_messages::self_update::Renewal;
use muster_messages::task::Role;
use rustix::process::Signal;
use serde_json::json;

use super::bad_binaries::plain_client;
use super::fixtures::Service;
use crate::support::{Muster, Site, assert_has, assert_no_file_has, eventually, lab, serve, sh};

#[test]
fn an_old_credential_is_revoked_once_its_agent_has_switched_and_not_before() {
    needs_deployment!();
    let service = Service::start();
    let sites = ["celle", "dorum"].map(|name| {
        let mut site = Site::enroll(&service.deployment, name);
        site.start_as("muster supervise agent", "");
        site
    });
    service.deployment.wait_for_agents(2);
    let first = service.agent_of("celle")["credentialId"].clone();
    assert_eq!(
        service.valid_credentials("celle"),
        [first.as_str().unwrap()]
    );

    service.renew("--all --dry-run").exits(0);
    let nothing = service.renew("--all --expiring-within 700").exits(0);
    nothing.stderr_has("no credential expires within 700 days");
    assert_eq!(service.valid_credentials("celle").len(), 1);

    lab(&["link", "site:dorum", "down"]);
    service.deployment.wait_for_agents(1);
    let renewal = service
        .admin()
        .start("agents renew --all -y --soak 0 --days 100");
    eventually("celle has switched", || {
        service.agent_of("celle")["credentialId"] != first
    });
    let interrupted = renewal.signal(Signal::INT).exits(130);
    interrupted.stderr_has("revoked 1 old credential");
    interrupted.stderr_has("the old credentials of site-dorum stay valid");

    let renewed = service.agent_of("celle");
    let id = renewed["credentialId"].as_str().unwrap();
    assert_eq!(service.valid_credentials("celle"), [id]);
    service.run("agents").stdout_has(id);
    service.run("sites").stdout_has(id);
    let expires: jiff::Timestamp = renewed["credentialExpires"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    service.coordinator.0.wait_for_metric(&format!(
        "muster_agent_credential_expiry_timestamp_seconds{{role=\"site\",site=\"celle\",credential=\"{id}\"}} {}",
        expires.as_second()
    ));

    service.run("revoke --site dorum --keep-latest").exits(2);
    service.run("agents renew --all --finish").exits(1);
    assert_eq!(service.valid_credentials("dorum").len(), 2);
    lab(&["link", "site:dorum", "up"]);
    service.run("watch").exits(0);
    eventually("the old connection has closed", || {
        service.run("agents renew --all --finish").status == Some(0)
    });
    assert_eq!(service.valid_credentials("dorum").len(), 1);

    let secrets = sites[0].machine.path("state/supervisor/secrets");
    let seed = sh(&format!("grep -h ^SU {secrets}/*"));
    assert_no_file_has(&service.deployment.file("nats"), &seed);

    // The file that the agent is started with is revoked by now, so the state must not get lost.
    let [mut celle, _dorum] = sites;
    celle.agent.take().unwrap().signal(Signal::TERM).exits(0);
    celle.machine.write("state/supervisor/state.json", "");
    celle.start_as("muster supervise agent", "");
    assert_eq!(service.wait_until_online("celle")["credentialId"], id);
}

#[test]
fn a_spare_machine_that_is_switched_off_keeps_its_credential_until_that_is_forced() {
    needs_deployment!();
    let mut service = Service::start();
    let creds = service.deployment.enroll("--site shop");
    let (spare, _spare_machine) = serve(&creds, "supervise agent");
    let _main = serve(&creds, "supervise agent");
    service.deployment.wait_for_agents(2);
    spare.signal(Signal::TERM).exits(0);
    service.restart_coordinator();
    service.deployment.wait_for_agents(1);

    let renewal = service.renew("--all").exits(1);
    renewal.stderr_has("it is offline, and another agent has its role");
    renewal.stderr_has("the old credentials of site-shop stay valid");
    service.run("revoke --site shop --keep-latest").exits(2);

    service
        .run("revoke --site shop --keep-latest --force")
        .exits(0);
    service.renew("--all").exits(0);
}

#[test]
fn the_supervisor_and_its_agent_take_flags_from_either_side_of_the_word_agent() {
    needs_deployment!();
    let service = Service::start();
    let creds = service.deployment.enroll("--site shop");

    let machine = Muster::new();
    for (flags, directory) in [
        (format!("--creds {creds} agent --state-dir one"), "one"),
        (format!("agent --state-dir=two --creds {creds}"), "two"),
        (format!("--state-dir three agent --creds {creds}"), "three"),
    ] {
        let command = format!("supervise {flags} --metrics-listen 127.0.0.1:0");
        let agent = machine.start(&command).wait_for_log("ready");
        agent.signal(Signal::TERM).exits(0);
        assert_has(
            &machine.read(&format!("{directory}/supervisor/state.json")),
            "installed",
        );
        assert!(machine.succeeds(&format!("test -d {directory}/cache")));
    }
}

#[test]
fn a_credential_that_cannot_connect_is_not_used() {
    needs_deployment!();
    let mut service = Service::start();
    let (agent, _machine) = service.supervised_site("shop");
    let old = service.wait_until_online("shop")["credentialId"].clone();

    // A renewal takes its settings from the latest credential. NATS has not opened this port yet.
    service.run("init --websocket-port 14191").exits(0);
    service
        .deployment
        .enroll("--site shop --transport websocket");
    assert_has(
        &service.renew("--all").fails_with("agent.credential"),
        "14191",
    );
    assert!(!agent.stderr().contains("trying the change"));
    assert_eq!(service.valid_credentials("shop")[0], old);

    service.deployment.restart_server();
    eventually("the service is back", || {
        service.run("agents").status == Some(0)
    });
    service.renew("--all").exits(0);
    let new = service.agent_of("shop")["credentialId"].clone();
    assert_eq!(service.valid_credentials("shop"), [new]);
}

#[test]
fn an_admin_without_the_root_key_cannot_give_an_agent_other_credentials() {
    needs_deployment!();
    let service = Service::start();
    let _site = service.supervised_site("shop");
    let agent = service.wait_until_online("shop");

    let coordinator = service
        .admin()
        .read("deployment/coordinator/coordinator.creds");
    let enrollment = muster_bus::Enrolment::within(&coordinator)
        .unwrap()
        .unwrap();
    let signer: Signer = enrollment.signing_key.unwrap().parse().unwrap();
    let credentials = std::fs::read_to_string(service.deployment.enroll("--site shop")).unwrap();
    let signed = signer.sign(&Renewal::new(Secret::new(credentials), None));
    let sealed = seal_bytes(agent["sealingKey"].as_str().unwrap(), &signed).unwrap();

    let mut settings = AgentRenewSettings::default();
    settings.renewals = "t1".parse().ok();
    let part = settings.part_for(&AgentTarget::new(Role::Site("shop".parse().unwrap()), None));
    let api = plain_client(&service);
    api.with_header("Muster-Part", &json!(part).to_string())
        .request_bytes("upload", sealed);
    let job = api
        .submit("{apiVersion: muster/v1, kind: AgentRenew, renewals: t1, agents: [{site: shop}]}");

    let failure = &api.wait_for_end(&job)["tasks"][0]["failure"];
    assert_eq!(failure["code"], "agent.signature");
    assert_eq!(
        service.agent_of("shop")["credentialId"],
        agent["credentialId"]
    );
}

#[test]
fn no_order_of_enroll_renew_and_revoke_cuts_a_site_off() {
    needs_deployment!();
    let service = Service::start();
    let (agent, machine) = service.supervised_site("shop");
    let mut agent = Some(agent);
    service.wait_until_online("shop");

    let mut random = fastrand::Rng::with_seed(21);
    let mut history = Vec::new();
    for _ in 0..40 {
        let commands = [
            "enroll --site shop --out latest.creds",
            "agents renew --all -y --soak 1s --detach",
            "agents renew --all --finish",
            "revoke --site shop --keep-latest",
            "install the latest enrolled file",
            "switch the machine off or on",
        ];
        let command = random.choice(commands).unwrap();
        history.push(command);

        if command.starts_with("install") {
            service.admin().succeeds("cp latest.creds shop.creds");
        } else if !command.starts_with("switch") {
            service.run(command);
        } else if let Some(running) = agent.take() {
            running.signal(Signal::TERM);
        } else {
            agent = Some(machine.start("supervise agent"));
        }

        let needed = service.agent_of("shop")["credentialId"].clone();
        let is_valid = service.valid_credentials("shop").contains(&needed);
        assert!(is_valid, "{needed} is revoked after {history:#?}");
    }

    if let Some(running) = agent {
        running.signal(Signal::TERM);
    }
    let _agent = machine.start("supervise agent").wait_for_log("ready");
    service.renew("--all").exits(0);
}
