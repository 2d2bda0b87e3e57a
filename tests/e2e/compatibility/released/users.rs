//! Verified users in a deployment that the first release has created.

use rustix::process::Signal;

use crate::access::{Person, audit_rows};
use crate::support::{Deployment, Muster, holder_of};

const SCAN: &str = "hostkeys till=10.9.9.9 --detach";

#[test]
fn released_credentials_stay_unverified_and_new_ones_are_verified_after_one_renewal() {
    let released = released_binary!();
    needs_deployment!();
    let mut deployment = Deployment::start_as(Muster::new().running(&released));
    let old_operator = deployment.operator().with("USER", "old");
    let old_cli = deployment.operator().running(&released);

    deployment.admin.program = Muster::new().program;
    let admin = Person::enroll(&deployment, "ana", "");
    let viewer = Person::enroll(&deployment, "bo", "--role viewer");

    // First the released coordinator runs, and then the current one with the released credentials.
    for program in [&released, &Muster::new().program] {
        let machine = holder_of(&deployment.file("coordinator/coordinator.creds")).running(program);
        let coordinator = machine.start("coordinator").wait_for_log("ready");
        for user in [&old_cli, &old_operator, &admin.cli] {
            user.run(SCAN).exits(0);
        }
        if *program != released {
            admin.run("doctor").stdout_has("audit.unavailable");
        }
        coordinator.signal(Signal::TERM).exits(0);
    }

    let warned = deployment.admin.run("enroll --operator cy --role viewer");
    let renewal = warned.stderr.split('`').nth(1).unwrap();
    assert_eq!(renewal, "muster enroll --coordinator");
    viewer.run("jobs").exits(3).stderr_has(renewal);
    assert!(deployment.admin.succeeds(renewal));
    let _coordinator = deployment.coordinator();

    let new_creds_in_old_cli = holder_of(&admin.creds).running(&released);
    for user in [&old_cli, &old_operator, &new_creds_in_old_cli, &admin.cli] {
        user.run(SCAN).exits(0);
    }
    let rows = audit_rows(&viewer.cli, "");
    let is_verified: Vec<_> = rows.iter().map(|row| !row.contains('?')).collect();
    assert_eq!(is_verified, [false, false, false, true], "{rows:?}");
    assert_eq!(
        old_cli.run("jobs -o jsonl").exits(0).stdout.lines().count(),
        10
    );
}
