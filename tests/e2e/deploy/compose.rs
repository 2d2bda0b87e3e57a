//! docker-compose.yml, on a Docker engine with no registry.
//!
//! Every image is made here. The one that builds Muster is a stand-in, whose cargo hands over the
//! tests' own build.

use std::process::Command;

use crate::support::{
    Cluster, Muster, Process, assert_has, eventually, lab_file, output_of, repository, skip,
    wait_for,
};

/// Builds the images that the Compose file names.
const IMAGES: &str = r#"
    set -e
    lab image tools.tar "$MUSTER_BASE_IMAGE" $(command -v nats-server prometheus socat apt-get)
    docker load -qi tools.tar
    derive() {
        printf 'FROM %s\n%s\n' "$MUSTER_BASE_IMAGE" "$2" >stand-in/Dockerfile
        docker build -qt "$1" stand-in
    }
    mkdir stand-in
    derive "$MUSTER_NATS_IMAGE" 'ENTRYPOINT ["nats-server"]'
    derive "$MUSTER_PROMETHEUS_IMAGE" 'RUN mkdir -m 777 /prometheus
    ENTRYPOINT ["prometheus"]'
    cp "$(command -v muster)" stand-in/
    printf '%s\n' '#!/bin/sh' '[ -e $4/Cargo.toml ] && [ ! -e $4/../deployment ] &&' \
        'mkdir -p $6/bin && cp /muster $6/bin/' >stand-in/cargo
    chmod +x stand-in/cargo
    derive "$MUSTER_BUILDER_IMAGE" 'COPY muster /
    COPY cargo /bin/'
"#;

/// A copy of the project, whose containers and images are removed when this is dropped.
struct Stack(Muster);

impl Stack {
    fn compose(&self, arguments: &str) -> Command {
        let either = "if docker compose version &>/dev/null; then compose='docker compose'; \
             else compose=docker-compose; fi";
        self.0.shell(&format!(
            "{either}; $compose -f docker-compose.yml -f compose-override.yml {arguments}"
        ))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.compose("logs --tail 15").output().unwrap();
            eprintln!("{}", String::from_utf8_lossy(&logs.stdout));
        }
        let _ = self
            .compose("--profile console down --volumes --timeout 2")
            .output();
        let _ = self
            .0
            .shell("docker rmi $MUSTER_IMAGE $MUSTER_{BUILDER,NATS,PROMETHEUS,BASE}_IMAGE")
            .output();
    }
}

#[test]
fn the_stack_comes_up_runs_a_job_and_shows_it_in_prometheus_and_has_a_console() {
    needs_deployment!();
    let has_engine = "docker info && { docker compose version || docker-compose version; }";
    if !Muster::new().succeeds(has_engine) {
        return skip("it needs a Docker engine, and Compose");
    }
    let cluster = Cluster::main();
    let mut home = Muster::new();
    let suffix = home
        .path("")
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let id = format!("muster-test-{suffix}");
    for part in ["", "_BASE", "_BUILDER", "_NATS", "_PROMETHEUS"] {
        home = home.with(&format!("MUSTER{part}_IMAGE"), &format!("{id}:x{part}"));
    }

    // Other stacks may be running on this machine.
    let port = fastrand::u16(20_000..30_000);
    let stack = Stack(
        home.with("MUSTER_NATS_PORT", &port.to_string())
            .with("MUSTER_PROMETHEUS_PORT", &(port + 1).to_string())
            .with("MUSTER_CONSOLE_PORT", &(port + 2).to_string())
            .with("COMPOSE_PROJECT_NAME", &id)
            .with("MUSTER_KUBECONFIG", "./kubeconfig")
            .with("DOCKER_BUILDKIT", "0"),
    );
    let copy = format!(
        "set -e; (cd {0}; tar -c .dockerignore cli deploy docker-compose.yml -C tests/e2e/deploy \
         compose-override.yml) | tar -x; mkdir relay deployment
         sed s/10.77.0.1/kubernetes/ {1} >kubeconfig; chmod 600 kubeconfig; chown 1000 kubeconfig",
        repository().display(),
        cluster.kubeconfig
    );
    let mut prepare = stack.0.shell(&format!("{copy}{IMAGES}"));
    output_of(prepare.env("MUSTER_LAB", lab_file("")));
    let relay = "exec socat UNIX-LISTEN:relay/api,fork TCP:10.77.0.1:6443";
    let _relay = Process::start(&mut stack.0.shell(relay));
    output_of(&mut stack.compose("build init"));
    output_of(&mut stack.compose(
        "--profile console up --detach kubernetes nats coordinator agent prometheus console",
    ));

    let muster = |arguments: &str| {
        let run = r#"docker run --rm -i --network ${COMPOSE_PROJECT_NAME}_default --user 1000 \
            -v "$PWD/deployment/users:/users" $MUSTER_IMAGE"#;
        stack.0.shell(&format!(
            "{run} --nats tls://nats:{port} --creds /users/operator.creds {arguments}"
        ))
    };
    eventually("the agent is online", || {
        String::from_utf8_lossy(&muster("agents").output().unwrap().stdout).contains(" online ")
    });
    assert_has(
        &output_of(&mut muster(
            "submit -f - <<<'{apiVersion: muster/v1, kind: Nodes, selector: none}'",
        )),
        "succeeded",
    );

    let ask = |path: &str| {
        let output = stack
            .compose(&format!(
                "exec -T prometheus wget -qO- 'http://127.0.0.1:9090/api/v1/{path}'"
            ))
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    eventually("Prometheus shows the job", || {
        ask("query?query=muster_jobs_total%3E0").contains(r#""kind":"Nodes","outcome":"succeeded""#)
    });
    assert_has(&ask("rules"), "MusterSiteOffline");

    let login_link = wait_for("the console logs its link", || {
        let log = output_of(&mut stack.compose("--profile console logs console"));
        Some(log.split_once("/login")?.1.lines().next()?.to_owned())
    });
    let fetch = format!(
        "printf 'GET /login{login_link} HTTP/1.0\\r\\nHost: 127.0.0.1\\r\\n\\r\\n' | socat -t 20 - TCP:console:8642,shut-none"
    );
    let response = output_of(&mut stack.compose(&format!(r#"exec -T kubernetes sh -c "{fetch}""#)));
    assert_has(&response, "set-cookie: muster_session_");
    assert_has(&stack.0.run("enroll --list").exits(0).stdout, "viewer");

    let facts = output_of(&mut stack.0.shell(
        "docker inspect -f '{{.Config.User}}' $MUSTER_IMAGE; \
         docker ps -f name=$COMPOSE_PROJECT_NAME --format '{{.Ports}}'",
    ));
    assert!(facts.starts_with("65532:65532"), "{facts}");
    assert_eq!(facts.matches("127.0.0.1:").count(), 3, "{facts}");
    assert!(!facts.contains("0.0.0.0"), "{facts}");
}
