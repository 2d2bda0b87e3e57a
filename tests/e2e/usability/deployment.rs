//! From `muster init` to a working command, with nothing but what Muster prints.

use std::net::TcpListener;

use crate::support::{Muster, Process, output_of, skip, sync_setting};

/// Has `admin` create a deployment on loopback, and returns the commands that `init` prints.
fn init(admin: &Muster) -> Vec<String> {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let run = admin.run(&format!("init --cluster prod --port {port}"));
    run.exits(0).stdout.lines().map(str::to_owned).collect()
}

fn serve(admin: &Muster, command: &str) -> Process {
    Process::start(&mut admin.shell(&format!("exec {command}"))).wait_for_log("ready")
}

#[test]
fn the_next_steps_of_init_and_enroll_can_be_pasted() {
    if sync_setting().is_empty() {
        return skip("it needs nats-server 2.10");
    }
    let admin = Muster::new();
    let steps = init(&admin);
    let [nats, coordinator, agent, context] = &steps[..] else {
        panic!("{steps:?}");
    };

    let _nats = serve(&admin, nats);
    let _coordinator = serve(&admin, coordinator);
    // The cluster role would need a kubeconfig.
    let _agent = serve(&admin, &format!("{agent} --role site"));
    output_of(&mut admin.shell(context));
    admin
        .run("doctor")
        .exits(1)
        .stdout_has("cluster prod\n  failed");

    let enrolled = admin.run("enroll --subscriber grafana").exits(0);
    let reader = Muster::new();
    output_of(&mut reader.shell(enrolled.stderr.lines().last().unwrap()));

    reader.run("clusters").exits(0);
    let report = reader.run("doctor").exits(1);
    report.stdout_has("no cluster agent is online");
    assert!(!report.stdout.contains("default"), "{}", report.stdout);
    for query in ["nodes", "csrs"] {
        let answer = reader.run(&format!("{query} -o json")).json();
        assert_eq!(answer["error"]["code"], "cluster.unreachable");
    }

    for refused in [
        "doctor --cloudcore 127.0.0.1:1",
        "hostkeys a",
        "jobs j000000000000000 --settings",
    ] {
        reader.run(refused).exits(2).stderr_has("use an operator's");
    }
}

#[test]
fn a_subscriber_of_the_first_release_is_told_how_to_get_the_new_permissions() {
    let Some(released) = std::env::var_os("MUSTER_RELEASED") else {
        return skip("it needs MUSTER_RELEASED; see docs/internals/testing.md");
    };
    if sync_setting().is_empty() {
        return skip("it needs nats-server 2.10");
    }
    let admin = Muster::new().running(released.as_ref());
    let steps = init(&admin);
    let admin = admin.running(&Muster::new().program);
    let start = || [serve(&admin, &steps[0]), serve(&admin, &steps[1])];

    let service = start();
    let as_old = "--creds deployment/users/subscriber.creds";
    admin.run(&format!("jobs {as_old}")).exits(0);
    admin
        .run(&format!("clusters {as_old}"))
        .exits(2)
        .stderr_has("run `muster init` again");

    admin.run("init").exits(0);
    drop(service);
    let _service = start();
    let renewed = admin.run("enroll --subscriber grafana").exits(0).stdout;
    admin
        .run(&format!("clusters --creds {}", renewed.trim()))
        .exits(0);
}
