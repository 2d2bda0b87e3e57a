//! User-data through a service: as a Secret, or encrypted to the CLI.

use serde_json::{Value, json};

use super::{parsed, text_in};
use crate::support::{Cluster, Fleet, Muster, assert_has, assert_no_file_has, sh};

fn token_in(user_data: &str) -> String {
    user_data.split(r#""token":""#).nth(1).unwrap()[..23].to_owned()
}

impl Cluster {
    fn secret_text(&self, namespace: &str, name: &str, key: &str) -> String {
        let template = format!(r#"{{{{index .data "{key}" | base64decode}}}}"#);
        self.kubectl(&format!(
            "-n {namespace} get secret {name} -o go-template='{template}'"
        ))
    }
}

#[test]
fn a_plain_client_gets_a_secret_the_cli_gets_files_and_no_token_is_kept() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start();
    let (agent, agents_home) = fleet.cluster_agent(&cluster, "prod");
    cluster.kubectl(
        "create namespace machines; kubectl -n machines create secret generic taken \
         --from-literal=value=theirs",
    );
    let job = "{apiVersion: muster/v1, kind: Render, cluster: prod, profile: kubeadm, \
               namespace: machines, tokenTtl: 2h, \
               machines: [{name: capi-1}, {name: taken}]}";
    let submitted = Fleet::python_client(&fleet.url, &["run", job]);
    let tasks = &submitted["status"]["tasks"];
    assert_eq!(tasks[0]["state"], "succeeded");
    assert_eq!(tasks[1]["failure"]["code"], "render.secret");
    assert_eq!(cluster.secret_text("machines", "taken", "value"), "theirs");
    assert_eq!(
        cluster.tokens_of(submitted["status"]["job"].as_str().unwrap()),
        1
    );

    let secret: Value =
        serde_json::from_str(&cluster.kubectl("-n machines get secret capi-1 -o json")).unwrap();
    assert_eq!(secret["type"], "cluster.x-k8s.io/secret");
    assert_eq!(
        cluster.secret_text("machines", "capi-1", "format"),
        "cloud-config"
    );

    let stored = token_in(&cluster.secret_text("machines", "capi-1", "value"));
    let expiry = cluster.secret_text(
        "kube-system",
        &format!("bootstrap-token-{}", &stored[..6]),
        "expiration",
    );
    let minutes: u32 = sh(&format!(
        "echo $(( ($(date -d {expiry} +%s) - $(date +%s)) / 60 ))"
    ))
    .parse()
    .unwrap();
    assert!((110..=120).contains(&minutes), "{expiry}");

    let user = fleet.user();
    user.write("license", "a-license-key-of-the-user");
    let run = user
        .run("render --name one two --out out --file /etc/license=license -o jsonl")
        .exits(0);
    let [one, two] = ["one", "two"].map(|name| parsed(&user.path(&format!("out/{name}.yaml"))));
    assert_eq!(text_in(&two, "/etc/license"), "a-license-key-of-the-user");

    let [one, two] = [one, two].map(|user_data| token_in(&text_in(&user_data, "join.sh")));
    assert_ne!(one, two);
    let output = [
        submitted.to_string(),
        run.text(),
        agent.stderr(),
        fleet.coordinator.as_ref().unwrap().stderr(),
    ]
    .concat();
    for secret in [
        &stored[7..],
        &one[7..],
        &two[7..],
        "a-license-key",
        "#cloud-config",
    ] {
        assert!(!output.contains(secret), "{secret} is in {output}");
        assert_no_file_has(&fleet.admin.path(""), secret);
        assert_no_file_has(&agents_home.path(""), secret);
    }
}

/// The lab has no OpenShift, so its Secrets are made here, as its sources describe them.
#[test]
fn the_openshift_profiles_take_their_inputs_from_the_cluster() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster).with("OPENSHIFT_DOCKER_CFG", r#"{"auths": {"quay.io": {}}}"#);
    muster
        .run("render --profile openshift --name w")
        .exits(1)
        .stderr_has("--config-server");

    let old = json!({"ignition": {
        "version": "2.2.0",
        "config": {"append": [{"source": "https://api-int.c:22623/config/worker"}]},
        "security": {"tls": {"certificateAuthorities": [{"source": "data:,ca"}]}},
    }});
    cluster.kubectl(&format!(
        "create namespace openshift-machine-api
         kubectl -n openshift-machine-api create secret generic worker-user-data \
           --from-literal=userData='{old}'"
    ));
    let ignition = &muster
        .run("render --profile openshift --name w")
        .exits(0)
        .json()["ignition"];
    assert_eq!(
        ignition["config"]["merge"],
        old["ignition"]["config"]["append"]
    );
    assert_eq!(ignition["security"], old["ignition"]["security"]);

    muster
        .run("render --profile openshift-legacy --version 4.1.7 --name old --out .")
        .exits(0);
    let kubeconfig = muster.write(
        "bootstrap",
        &text_in(&parsed(&muster.path("old.yaml")), "kubeconfig"),
    );
    assert_has(
        &Cluster::at(kubeconfig).kubectl("auth whoami"),
        "system:bootstrap:",
    );
}
