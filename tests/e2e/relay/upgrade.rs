//! Sessions on a deployment of the first release.

use super::Shop;
use crate::support::{Deployment, Muster, eventually, holder_of};

#[test]
fn each_error_on_a_released_deployment_names_the_next_step_of_its_upgrade() {
    let released = released_binary!();
    needs_deployment!();
    let mut deployment = Deployment::start_as(Muster::new().running(&released));
    let mut east = Shop::new("old", "east", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let old_operator = deployment.operator();
    let ssh = format!("ssh {} -- hostname", east.till());
    let wait_for_error = |user: &Muster, fix: &str| {
        eventually(&format!("the error says {fix}"), || {
            user.run(&ssh).exits(3).stderr.contains(fix)
        });
    };

    let old_agent = east.agent_as(holder_of(&east.creds).running(&released), "");
    east.pin_till(&old_operator);
    wait_for_error(&old_operator, "is too old to relay sessions; upgrade it");
    drop(old_agent);

    // With its old credentials, the new agent does everything else.
    let (agent, _machine) = east.agent("");
    wait_for_error(
        &old_operator,
        "issue new credentials with `muster enroll --site east`",
    );
    east.pin_till(&old_operator);
    let log = agent.stderr();
    assert!(!log.contains("WARN") && !log.contains("session"), "{log}");
    drop(agent);

    let old_creds = deployment.admin.read("deployment/users/operator.creds");
    let old_operator = holder_of(&deployment.admin.write("old.creds", &old_creds));
    deployment.admin.program = Muster::new().program;
    east.creds = deployment.enroll("--site east --offline");
    let _agent = east.agent("");
    wait_for_error(
        &old_operator,
        "issue new ones with `muster enroll --operator NAME`",
    );

    let ana = holder_of(&deployment.enroll("--operator ana"));
    wait_for_error(
        &ana,
        "run `muster init` in it again and restart nats-server",
    );

    // The coordinator still has its first credentials.
    deployment.admin.run("init").exits(0);
    deployment.restart_server();
    eventually("the session works", || {
        ana.run(&ssh).stdout.trim() == east.till.name
    });
}
