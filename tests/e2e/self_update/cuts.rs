//! The power or the link is cut at each step of a change.
//!
//! Each test has one site for each step, whose agent stops itself there. See `runtime/fault.rs` in the
//! agent. A lab host's disk is in memory, so these power cuts lose processes, but no writes.

use super::fixtures::{INSTALLED, Service, sha256, site_machine};
use crate::support::{Host, Site, assert_has, eventually, lab, sh};

/// The calls to the coordinator in an upgrade to a binary of two parts.
const UPGRADE_STEPS: [&str; 10] = [
    "claim",
    "download",
    "part-0",
    "part-1",
    "check",
    "restart",
    "release",
    "claim-again",
    "confirm",
    "done",
];
const RENEWAL_STEPS: [&str; 8] = [
    "claim",
    "fetch",
    "connect",
    "restart",
    "release",
    "claim-again",
    "confirm",
    "done",
];
const COUNTDOWN: &str = "/var/lib/muster-agent/countdown";

/// Cuts the power of one site at each of these steps, and checks what becomes of it.
fn cut_power_at(prefix: &str, steps: &[&str]) {
    let service = Service::start();
    let names: Vec<_> = steps
        .iter()
        .map(|step| format!("{prefix}-{step}"))
        .collect();
    service.write_installers(&Vec::from_iter(names.iter().map(String::as_str)), "");

    let mut machines: Vec<Host> = Vec::new();
    for (name, step) in names.iter().zip(steps) {
        let machine = site_machine(name, &[]);
        let settings = format!("MUSTER_FAULT={COUNTDOWN}\nMUSTER_FLAGS=--stats-via off");
        machine.write("/etc/default/muster-agent", &settings);
        service.install(name, &machine);
        service.wait_until_online(name);

        let number = UPGRADE_STEPS.iter().position(|it| it == step).unwrap() + 1;
        machine.sh(&format!(
            "echo {number} >{COUNTDOWN}; chmod 666 {COUNTDOWN}"
        ));
        machines.push(machine);
    }
    let old = service.agent_of(&names[0])["binarySha256"].clone();
    let new = service.stand_in("new", INSTALLED, "");

    let job = service
        .upgrade(&format!("--all --binary {new} --detach"))
        .exits(0)
        .job();
    for machine in &machines {
        eventually("the agent has stopped", || {
            machine.sh("pgrep -c -r T || true") == "1"
        });
        machine.reboot();
    }
    let progress = service.run(&format!("watch {job}")).stderr;
    assert_has(&progress, "resuming the download at byte 393216");

    let status = service.run(&format!("jobs {job} -o json")).json();
    for (name, step) in names.iter().zip(steps) {
        let mut tasks = status["tasks"].as_array().unwrap().iter();
        let task = tasks.find(|task| task["target"] == **name).unwrap();
        let running = service.wait_until_online(name)["binarySha256"].clone();

        if ["release", "claim-again", "confirm"].contains(step) {
            assert_eq!(running, old, "{step}");
            assert_eq!(task["failure"]["code"], "agent.reverted", "{task}");
            assert_has(&task["message"].to_string(), "a restart of its machine");
        } else {
            assert_eq!(running, sha256(&new), "{step}");
            assert_eq!(task["state"], "succeeded", "{task}");
        }
    }
}

#[test]
fn a_power_cut_interrupts_a_download_and_reverts_an_unconfirmed_upgrade() {
    needs_deployment!();
    cut_power_at("cut", &["part-1", "confirm"]);
}

#[test]
#[ignore = "slow"]
fn a_power_cut_at_each_step_of_an_upgrade_leaves_the_site_online() {
    needs_deployment!();
    cut_power_at("off", &UPGRADE_STEPS);
}

#[test]
#[ignore = "slow"]
fn a_renewal_ends_with_one_valid_credential_wherever_the_link_is_cut() {
    needs_deployment!();
    let service = Service::start();
    let mut sites = Vec::new();
    for (step, number) in RENEWAL_STEPS.iter().zip(1..) {
        let name = format!("link-{step}");
        let mut site = Site::enroll(&service.deployment, &name);
        let countdown = site.machine.write("countdown", &format!("{number}"));
        site.machine.env.push(("MUSTER_FAULT".into(), countdown));
        site.start_as("muster supervise agent", "--stats-via off");
        sites.push((name, site));
    }
    service.deployment.wait_for_agents(sites.len());

    let job = service.renew("--all --detach").exits(0).job();
    for (name, _) in &sites {
        let processes = format!("$(ip netns pids {name}-box)");
        let stopped = format!(
            "ps -o pid=,state= -p \"$(echo {processes})\" | awk '$2 == \"T\" {{ print $1 }}'"
        );
        eventually("the agent has stopped", || !sh(&stopped).is_empty());
        lab(&["link", &format!("site:{name}"), "down"]);
        sh(&format!("kill -CONT $({stopped})"));
    }

    // Only the last agent has confirmed its credential, whichever NATS has seen connected.
    let try_to_revoke = || {
        service.run("agents renew --all --finish").exits(1);
        for (name, _) in &sites[..sites.len() - 1] {
            service
                .run(&format!("revoke --site {name} --keep-latest"))
                .exits(2);
            assert_eq!(service.valid_credentials(name).len(), 2, "{name}");
        }
    };
    try_to_revoke();
    eventually("every claim has expired", || {
        !service.states(&job).contains("running")
    });
    try_to_revoke();

    for (name, _) in &sites {
        lab(&["link", &format!("site:{name}"), "up"]);
    }
    service.run(&format!("watch {job}")).exits(0);
    eventually("the old connections have closed", || {
        service.run("agents renew --all --finish").status == Some(0)
    });
    for (name, _) in &sites {
        let in_use = service.wait_until_online(name)["credentialId"].clone();
        assert_eq!(service.valid_credentials(name), [in_use], "{name}");
    }
}
