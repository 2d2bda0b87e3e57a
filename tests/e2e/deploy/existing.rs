//! A NATS server that `muster init` did not set up.

use super::Deployment;
use crate::support::{Cluster, Fleet, Host, Muster, Process, assert_has, eventually, sh};

#[test]
fn a_host_joins_through_an_account_with_only_the_printed_permissions() {
    needs_deployment!();
    let cluster = Cluster::main();
    let host = Host::new("guest");
    let admin = Muster::new();
    let certificates = Deployment::start();

    admin.write(
        "muster.conf",
        &admin
            .run("init --existing-nats --cluster prod --site shop --js-domain hub")
            .exits(0)
            .stdout,
    );
    let pem = certificates.file("nats/server.pem");
    let ca = certificates.file("users/ca.crt");
    let seed = sh(&format!(
        "grep ^SU {}",
        certificates.file("users/operator.creds")
    ));
    let public = sh(&format!(
        r#"python -c "import nkeys; print(nkeys.from_seed(b'{seed}').public_key.decode())""#
    ));
    let users = ["coordinator", "cluster-prod", "site-shop", "nodes-prod"]
        .map(|name| format!("{{user: {name}, password: 'p@ss', permissions: $muster-{name}}}"));
    admin.write(
        "nats.conf",
        &format!(
            "include 'muster.conf'\nlisten: '10.77.0.1:15222'\n\
             tls {{cert_file: '{pem}', key_file: '{pem}'}}
             jetstream {{store_dir: '.', domain: hub}}
             accounts {{
               theirs {{ jetstream: enabled, users: [{{user: other, password: other, \
                 permissions: $muster-subscriber}}] }}
               ours {{ jetstream {{max_file: 50MB, max_bytes_required: true}}, users: [{}, \
                 {{nkey: {public}, permissions: $muster-operator}}] }}
             }}",
            users.join(", ")
        ),
    );
    let server = Process::start(&mut admin.shell("exec nats-server --config nats.conf"))
        .wait_for_log("Server is ready");
    let machine = |login: &str| {
        let machine = Muster::new()
            .with("NATS_URL", &format!("tls://{login}10.77.0.1:15222"))
            .with("NATS_CA", &ca);
        machine.with("MUSTER_JS_DOMAIN", "hub")
    };
    let [hub, prod, shop] = ["coordinator", "cluster-prod", "site-shop"]
        .map(|name| machine(&format!("{name}:p%40ss@")));

    hub.run("coordinator").exits(3).stderr_has("max bytes");
    drop(
        hub.start("coordinator --max-bytes 5MiB")
            .wait_for_log("ready"),
    );
    let coordinator = hub
        .start("coordinator --max-bytes 10MiB")
        .wait_for_log("ready");
    assert_eq!(
        sh(&format!(
            r#"cat {}/jetstream/ours/streams/*/meta.inf | grep -o '"max_bytes":10485760' | wc -l"#,
            admin.path("")
        )),
        "5"
    );

    // The agents trust two keys, as they do while one key replaces another.
    let keys = sh(&format!(
        "cat {}; grep -o 'V[A-Z0-9]\\{{55\\}}' {}",
        hub.path("state/coordinator.pub"),
        certificates.enroll("--site any")
    ));
    let agent = format!("agent --coordinator-key {}", admin.write("keys", &keys));
    let _agents = [
        prod.start(&format!(
            "{agent} --role cluster --cluster prod --kubeconfig {}",
            cluster.kubeconfig
        ))
        .wait_for_log("ready"),
        shop.start(&format!(
            "{agent} --role site --site shop {}",
            Muster::ssh_flags()
        ))
        .wait_for_log("ready"),
    ];
    let operator = machine("").with("NATS_NKEY", &admin.write("operator.nk", &seed));
    eventually("the agents are online", || {
        let agents = operator.run("agents").exits(0).stdout;
        agents.matches(" online ").count() == 2
    });
    operator
        .run(&format!("join --site shop --approve-csrs {}", host.arg()))
        .exits(0);
    cluster.assert_joined(&host);

    for command in [
        "doctor",
        "nodes -l none",
        "csrs",
        "hosts",
        "ssh guest -- true",
        "leave guest --yes",
    ] {
        operator.run(command).exits(0);
    }
    assert!(
        !server.stderr().contains("Violation"),
        "{}",
        server.stderr()
    );
    assert!(
        !coordinator.stderr().contains("WARN"),
        "{}",
        coordinator.stderr()
    );
}

#[test]
fn a_weaker_server_gets_a_warning() {
    needs_lab!();
    let fleet = Fleet::start();
    for text in [
        fleet.coordinator.as_ref().unwrap().stderr(),
        fleet.user().run("doctor").stdout,
    ] {
        assert_has(&text, "NATS requires no login");
        assert_has(&text, "is not encrypted");
    }
}

#[test]
fn a_client_certificate_goes_with_enrolled_credentials() {
    needs_deployment!();
    let mut deployment = Deployment::start();
    let conf = deployment.file("nats/nats.conf");
    let certificate = deployment.file("own.crt");
    let key = deployment.file("own.key");

    sh(&format!(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=own -out {certificate} -keyout {key} \
         2>&1
         sed -i 's|^tls *{{|& verify: true, ca_file: \"{certificate}\",|' {conf}"
    ));
    deployment.restart_server();
    deployment.operator().run("jobs").exits(3);
    let identity = format!("--tlscert {certificate} --tlskey {key}");
    let _coordinator = super::serve(
        &deployment.file("coordinator/coordinator.creds"),
        &format!("coordinator {identity}"),
    );
    deployment
        .operator()
        .run(&format!("jobs {identity}"))
        .exits(0);
}
