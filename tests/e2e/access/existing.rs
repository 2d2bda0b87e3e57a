//! Verified users on a NATS server that `muster init` did not set up.

use super::audit_rows;
use crate::support::{Fleet, Muster, Process};

#[test]
fn the_printed_permissions_verify_a_user_who_logs_in_with_a_password() {
    let admin = Muster::new();
    let print = |flags: &str| {
        admin
            .run(&format!("init --existing-nats {flags}"))
            .exits(0)
            .stdout
    };
    let ana_block = print("--operator ana.b --role operator --sites 'shop-*'");
    let prefix = ana_block.split("--subject-prefix ").nth(1).unwrap();
    let prefix = prefix.lines().next().unwrap();

    let users = [
        "coordinator",
        "operator",
        "subscriber",
        "cluster-default",
        "nodes-default",
        "site-default",
        "user-ana-b",
    ]
    .map(|name| format!("{{user: {name}, password: p, permissions: $muster-{name}}}"));
    admin.write(
        "nats.conf",
        &format!(
            "{}\n{ana_block}\nlisten: '127.0.0.1:-1'\njetstream {{store_dir: '.'}}
             accounts {{ours {{jetstream: enabled, users: [{}]}}}}",
            print(""),
            users.join(", ")
        ),
    );
    let server = Process::start(&mut admin.shell("exec nats-server --config nats.conf"))
        .wait_for_log("Server is ready");
    let log = server.stderr();
    let address = log.split("client connections on ").nth(1).unwrap();
    let url = |name: &str| format!("nats://{name}:p@{}", address.lines().next().unwrap());
    let login = |name: &str| Muster::new().with("NATS_URL", &url(name));

    let hub = login("coordinator");
    let _coordinator = hub.start("coordinator").wait_for_log("ready");
    let ana = login("user-ana-b").with("MUSTER_SUBJECT_PREFIX", prefix.trim_matches('\''));

    let scan = |site: &str| format!("hostkeys till=10.9.9.9 --site {site} --detach");
    ana.run(&scan("shop-1")).exits(0);
    ana.run(&scan("depot"))
        .exits(2)
        .stderr_has("access to the site depot");
    assert!(
        !server.stderr().contains("Violation"),
        "{}",
        server.stderr()
    );

    let lost = login("user-ana-b").run("jobs").exits(2);
    lost.stderr_has("pass the --subject-prefix");
    let mistyped = admin.run("init --existing-nats --operator bo --cluster prod");
    mistyped.exits(2).stderr_has("use --clusters");

    // The permissions of `operator` also allow the usual inbox, which most clients use.
    let verified = "muster.v1.users.operator.admin.cancel";
    let job = ana.run("jobs -o json").json()[0]["job"].take();
    Fleet::python_client(
        &url("operator"),
        &["request", verified, &format!("job: {job}")],
    );

    assert_eq!(
        audit_rows(&login("operator"), ""),
        [
            "ana.b hostkeys canceled till",
            "ana.b hostkeys refused till",
            "operator cancel succeeded till",
        ]
    );
}
