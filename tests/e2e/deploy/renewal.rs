//! Renewing a site's credentials without taking it offline.

use rustix::process::Signal;

use crate::support::{Deployment, eventually, serve};

const REVOKE: &str = "revoke --site shop --keep-latest";

fn revoked_count(deployment: &Deployment) -> usize {
    deployment.enroll("--list").matches("revoked").count()
}

#[test]
fn older_credentials_are_revoked_only_once_the_site_uses_the_newest() {
    needs_deployment!();
    let mut deployment = Deployment::start();
    let coordinator = deployment.coordinator();
    let first = serve(&deployment.enroll("--site shop --days 10"), "agent");
    deployment.wait_for_agents(1);
    let renewed = deployment.enroll("--site shop --days 20");

    let refused = deployment.admin.run(REVOKE).exits(2);
    refused.stderr_has("site-shop is still connected with the credentials that were issued at");

    // A shop that is switched off at night still has the old file in the morning.
    first.0.signal(Signal::TERM);
    deployment.wait_for_agents(0);
    let refused = deployment.admin.run(REVOKE).exits(2);
    refused.stderr_has("of site shop was last seen with earlier credentials");

    drop(coordinator);
    let refused = deployment.admin.run(REVOKE).exits(3);
    refused.stderr_has("nothing was revoked");

    deployment.server = None;
    let refused = deployment.admin.run(REVOKE).exits(3);
    refused.stderr_has("nothing was revoked");
    assert_eq!(revoked_count(&deployment), 0);

    deployment.restart_server();
    let _coordinator = deployment.coordinator();
    let second = serve(&renewed, "agent");
    deployment.wait_for_agents(1);
    deployment.admin.run(REVOKE).exits(0);
    assert_eq!(revoked_count(&deployment), 1);
    deployment.wait_for_agents(1);

    deployment.enroll("--site shop");
    deployment.admin.run(&format!("{REVOKE} --force")).exits(0);
    eventually("the agent logs the revocation", || {
        second.0.stderr().contains("Revoked")
    });
}

#[test]
fn the_credentials_of_a_site_that_has_never_connected_can_be_replaced() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    deployment.enroll("--site shop");
    deployment.enroll("--site shop");

    deployment.admin.run(REVOKE).exits(0);
    assert_eq!(revoked_count(&deployment), 1);
}

#[test]
fn an_agent_says_why_it_cannot_reconnect_with_revoked_credentials() {
    needs_deployment!();
    let deployment = Deployment::start();
    let _coordinator = deployment.coordinator();
    let (agent, _machine) = serve(&deployment.enroll("--site shop"), "agent");

    deployment.admin.run("revoke --site shop").exits(0);
    agent.wait_for_log("NATS refuses the credentials");
}
