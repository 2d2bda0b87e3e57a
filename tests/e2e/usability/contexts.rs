//! Named contexts, and what overrides them.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Fleet, Muster, Process, output_of};

const CONFIG: &str = ".config/muster/config.yaml";

/// Creates a user whose current context, `prod`, is for the cluster `prod` of this service.
fn user_of(fleet: &Fleet) -> Muster {
    let user = Muster::new();
    user.run(&format!(
        "context add prod --nats {} --cluster prod",
        fleet.url
    ))
    .exits(0);
    user
}

/// Runs a command line that submits a job, and returns the job's cluster as `fleet` has it.
#[track_caller]
fn cluster_of_job(user: &Muster, line: &str, fleet: &Fleet) -> String {
    let job = output_of(&mut user.shell(&format!("{line} --detach")));
    let status = fleet.api().status(&job);
    status["cluster"].as_str().unwrap().to_owned()
}

#[test]
fn a_context_is_used_until_the_user_switches_or_removes_it() {
    let fleet = Fleet::start();
    let user = user_of(&fleet);
    let service = format!("mode: service at {} (context prod)", fleet.url);
    let submit = |flags: &str| user.run(&format!("hostkeys a --detach {flags}"));

    submit("").exits(0).stderr_has(&service);
    submit("--use-context embedded")
        .exits(2)
        .stderr_has("mode: embedded");

    user.run("context add dead --nats nats://127.0.0.1:1")
        .exits(0)
        .stdout_has("muster context use dead");
    submit("").exits(0);
    user.run("context use dead").exits(0);
    submit("").exits(3).stderr_has("uses the context dead");
    submit("--use-context prod").exits(0).stderr_has(&service);
    user.run("context use prd")
        .exits(2)
        .stderr_has("the contexts are dead, prod");

    user.run("context remove dead").exits(0);
    submit("").exits(2).stderr_has("mode: embedded");
    user.run("context use prod").exits(0);
    let listed = user.run("context list -o json").exits(0).json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(listed[0]["current"], true);

    user.run("context use embedded").exits(0);
    submit("").exits(2).stderr_has("mode: embedded");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_context() {
    let fleet = Fleet::start();
    let user = user_of(&fleet);
    user.write(
        "job.yaml",
        "{apiVersion: muster/v1, kind: HostKeys, cluster: file, hosts: [{address: a}]}",
    );
    let same_service = format!("NATS_URL={} muster hostkeys a", fleet.url);

    for (line, cluster) in [
        ("muster hostkeys a", "prod"),
        ("MUSTER_CLUSTER= NATS_URL= muster hostkeys a", "prod"),
        (&same_service, "prod"),
        ("MUSTER_CLUSTER=variable muster hostkeys a", "variable"),
        (
            "MUSTER_CLUSTER=variable muster hostkeys a --cluster flag",
            "flag",
        ),
        (
            "MUSTER_CLUSTER=variable NATS_URL=nats://127.0.0.1:1 muster hostkeys a --use-context prod",
            "prod",
        ),
        ("MUSTER_CLUSTER=variable muster submit -f job.yaml", "file"),
        ("muster submit -f job.yaml --cluster flag", "flag"),
    ] {
        assert_eq!(cluster_of_job(&user, line, &fleet), cluster, "{line}");
    }

    let count = |arguments| user.run(arguments).exits(0).stdout.lines().count();
    assert_eq!(count("jobs -o jsonl"), 4);
    assert_eq!(count("jobs -o jsonl --all-clusters"), 8);
    assert_eq!(count("jobs -o jsonl --all-clusters --cluster flag"), 2);
}

#[test]
fn another_service_gets_nothing_from_the_context() {
    let other = Fleet::start();
    let user = Muster::new();
    user.write(
        CONFIG,
        "current: prod\ncontexts:\n  prod: {nats: 'nats://127.0.0.1:1', cluster: prod}",
    );

    let line = format!("NATS_URL={} muster hostkeys a", other.url);
    assert_eq!(cluster_of_job(&user, &line, &other), "default");
}

#[test]
fn services_and_credentials_do_not_depend_on_a_context() {
    let user = Muster::new().with("MUSTER_CLUSTER", "prod");
    user.write(CONFIG, "not: [valid");
    user.run("jobs").exits(2).stderr_has("config.yaml");

    for service in ["coordinator", "agent"] {
        user.run(service).exits(2).stderr_has("needs a NATS server");
    }
    let mut up = user.shell("exec muster up --role site --listen 127.0.0.1:0");
    Process::start(&mut up)
        .wait_for_log("ready")
        .signal(rustix::process::Signal::TERM)
        .exits(0);

    user.run("init").exits(0);
    user.run("enroll --site shop --offline")
        .exits(0)
        .stdout_has("/site-shop.creds");
    user.run("revoke").exits(2).stderr_has("say whom");
    user.run("enroll --site shop --use-context prod").exits(2);
}

#[test]
fn paths_work_from_any_directory_and_only_a_persons_credentials_are_saved() {
    let user = Muster::new();
    user.run("init --cluster prod").exits(0);
    user.run("context add prod --creds deployment/users/operator.creds")
        .exits(0);
    let service_of = |position: usize| {
        let listed = output_of(&mut user.shell("cd / && muster context list -o json"));
        serde_json::from_str::<serde_json::Value>(&listed).unwrap()[position]["nats"].clone()
    };
    assert_eq!(service_of(0), "tls://127.0.0.1:4222");

    for (flags, error) in [
        ("a --creds missing.creds", "missing.creds"),
        (
            "a --creds deployment/coordinator/coordinator.creds",
            "are for coordinator",
        ),
        ("a --nats https://hub", "not a NATS address"),
        ("a --cluster a --kubeconfig b", "can't save --kubeconfig"),
        ("a", "needs the service's address"),
        ("embedded --cluster a", "reserved"),
    ] {
        user.run(&format!("context add {flags}"))
            .exits(2)
            .stderr_has(error);
    }

    user.write(
        CONFIG,
        "contexts:\n  home: {creds: ~/deployment/users/operator.creds}\n  \
         relative: {creds: ../../deployment/users/operator.creds}",
    );
    assert_eq!([service_of(0), service_of(1)], ["tls://127.0.0.1:4222"; 2]);

    user.write(CONFIG, "contexts:\n  prod:\n    cred: a");
    user.run("jobs").exits(2).stderr_has("config.yaml: line 3");
    user.run("context add b --cluster b").exits(2);
    assert!(user.read(CONFIG).contains("cred: a"));
}

#[test]
fn a_password_in_a_url_is_stored_privately_and_never_printed() {
    let user = Muster::new();
    let run = |arguments: &str| {
        let text = user.run(arguments).text();
        assert!(!text.contains("swordfish"), "{text}");
        text
    };

    run("context add lab --nats nats://ana:swordfish@127.0.0.1:1");
    assert!(user.read(CONFIG).contains("swordfish"));
    let mode = std::fs::metadata(user.path(CONFIG)).unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o600);
    for arguments in ["context list", "context list -o json", "hostkeys a"] {
        assert!(run(arguments).contains("nats://127.0.0.1:1"));
    }

    assert!(!run("context list").contains("chmod"));
    assert!(user.succeeds(&format!("chmod 644 {CONFIG}")));
    assert!(run("context list").contains("chmod 600"));
}

#[test]
fn ordinary_mistakes_with_contexts_are_explained() {
    let user = Muster::new();
    user.run("context add prod --nats nats://127.0.0.1:1")
        .exits(0);

    user.run("context add prod --cluster west")
        .exits(2)
        .stderr_has("would remove the service");
    assert!(user.read(CONFIG).contains("127.0.0.1:1"));
    user.run("jobs --context prod")
        .exits(2)
        .stderr_has("use --use-context");

    user.write(CONFIG, "current: Prod\ncontexts:\n  prod: {cluster: a}");
    user.run("context list")
        .exits(0)
        .stderr_has("there is no context named Prod");
}
