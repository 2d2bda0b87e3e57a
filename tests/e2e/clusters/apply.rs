//! `muster apply`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Cluster, Fleet, Muster, Run, assert_has, assert_no_file_has, eventually, sh};

/// Returns the result of each object in one task, separated by spaces.
fn results(run: &Run, task: usize) -> String {
    let objects = run.json()["tasks"][task]["objects"]
        .as_array()
        .cloned()
        .unwrap();
    objects
        .iter()
        .map(|object| object["result"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

fn config_map(name: &str, value: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, \
         data: {{key: {value}}}}}\n"
    )
}

/// Returns a CRD for the kind Till in `GROUP.example.com`, which allows any field.
fn till_crd(group: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: tills.{group}.example.com}}
spec:
  group: {group}.example.com
  scope: Namespaced
  names: {{kind: Till, plural: tills}}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}"
    )
}

#[test]
fn a_crd_a_namespace_and_their_object_apply_in_either_order_and_then_are_unchanged() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    for (group, is_reversed) in [("first", false), ("last", true)] {
        let mut documents = [
            till_crd(group),
            format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {group}}}}}"),
            format!(
                "{{apiVersion: {group}.example.com/v1, kind: Till, metadata: {{name: a, \
                 namespace: {group}}}, spec: {{lane: 1}}}}"
            ),
        ];
        if is_reversed {
            documents.reverse();
        }
        let text = documents.join("\n---\n");
        muster.write("all.yaml", &text);
        let dry_run = muster.run("apply -f all.yaml --dry-run -o json").exits(0);
        assert_eq!(results(&dry_run, 0), "created created created");
        assert_eq!(
            cluster.kubectl(&format!("get namespace {group} --ignore-not-found")),
            ""
        );
        assert_eq!(
            results(&muster.run("apply -f all.yaml -o json").exits(0), 0),
            "created created created"
        );

        let till = format!("-n {group} tills.{group}.example.com/a");
        let metadata = json!({"labels": {"a": "theirs"}, "finalizers": ["example.com/keep"]});
        cluster.patch(
            &format!("{till} --type merge"),
            &json!({"metadata": metadata}),
        );
        assert_eq!(
            results(&muster.run("apply -f - -o json <all.yaml").exits(0), 0),
            "unchanged unchanged unchanged"
        );

        muster.write("all.yaml", &text.replace("lane: 1", "lane: 2"));
        muster
            .run("apply -f all.yaml --dry-run")
            .exits(0)
            .stdout_has("+  lane: 2");
        muster
            .run("apply -f all.yaml")
            .exits(0)
            .stdout_has(&format!("Till {group}/a configured"));
        let kept = cluster.kubectl(&format!(
            "get {till} -o jsonpath='{{.spec.lane}} {{.metadata.labels.a}} \
             {{.metadata.finalizers[0]}}'"
        ));
        assert_eq!(kept, "2 theirs example.com/keep");
    }
}

#[test]
fn one_bad_object_of_ten_leaves_nine_applied() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    cluster.kubectl("create namespace nine");
    for number in 0..10 {
        muster.write(
            &format!("directory/{number}.yaml"),
            &config_map(&format!("m{number}"), if number == 4 { "[a]" } else { "a" }),
        );
    }
    let run = muster.run("apply -f directory -n nine -o json").exits(1);
    assert_eq!(
        results(&run, 0),
        "created created created created failed created created created created created"
    );
    assert_eq!(
        cluster.kubectl("-n nine get configmaps -o name | grep -c /m"),
        "9"
    );

    let unselected = muster
        .run("apply -f directory/4.yaml -l app=till -o json")
        .exits(1);
    assert_eq!(results(&unselected, 0), "skipped");
}

#[test]
fn a_conflict_names_its_manager_and_can_be_forced() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    cluster.kubectl("create configmap contested --from-literal key=theirs --field-manager someone");
    muster.write("map.yaml", &config_map("contested", "ours"));
    let failure = muster
        .run("apply -f map.yaml -o json")
        .fails_with("apply.conflict");
    for part in ["someone", ".data.key", "--force-conflicts"] {
        assert_has(&failure, part);
    }

    muster.run("apply -f map.yaml --force-conflicts").exits(0);
    assert_eq!(
        cluster.kubectl("get configmap contested -o jsonpath={.data.key}"),
        "ours"
    );
}

#[test]
fn large_manifests_with_a_secret_reach_two_clusters_and_are_never_stored_or_shown() {
    needs_lab!();
    let clusters = [Cluster::main(), Cluster::edge()];
    let fleet = Fleet::start();
    let _agents = [
        fleet.cluster_agent(&clusters[0], "a"),
        fleet.cluster_agent(&clusters[1], "b"),
    ];
    let user = fleet.user();
    let secret = |value| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: hush, \
             annotations: {{copy: {value}}}}}, stringData: {{key: {value}}}}}\n"
        )
    };
    let noise = (0..4).map(|number| {
        config_map(
            &format!("big-{number}"),
            &sh("printf x; head -c 300000 /dev/urandom | od -An -tx1 | tr -d ' \\n'"),
        )
    });

    user.write(
        "all.yaml",
        &(noise.collect::<String>() + &secret("swordfish-1")),
    );

    let run = user
        .run("apply -f all.yaml --cluster a --cluster b -o json")
        .exits(0);
    for (task, cluster) in clusters.iter().enumerate() {
        assert_eq!(
            results(&run, task),
            "created created created created created"
        );
        assert_eq!(
            cluster.kubectl("get secret hush -o jsonpath={.data.key} | base64 -d"),
            "swordfish-1"
        );
    }

    user.write("secret.yaml", &secret("swordfish-2"));
    let diff = user
        .run("apply -f secret.yaml --cluster a --dry-run")
        .exits(0)
        .text();
    assert_has(&diff, "Secret default/hush configured");
    // The second is the start of either value in base64.
    assert!(!diff.contains("swordfish"), "{diff}");
    assert!(!diff.contains("c3dvcmRmaXNo"), "{diff}");

    let job = json!({
        "apiVersion": "muster/v1",
        "kind": "Apply",
        "cluster": "a",
        "manifests": secret("swordfish-3"),
    });
    let reply = fleet.python_request("submit", &job.to_string());
    let job = reply["body"]["job"].as_str().unwrap();
    user.run(&format!("watch {job}")).exits(0);
    assert_eq!(
        clusters[0].kubectl("get secret hush -o jsonpath={.data.key} | base64 -d"),
        "swordfish-3"
    );

    let store = fleet.admin.path("jetstream");
    sh(&format!("grep -rq Apply {store}"));
    assert_no_file_has(&store, "swordfish");
    assert_no_file_has(&store, "c3dvcmRmaXNo");
}

#[test]
fn manifests_are_kept_while_their_job_waits_for_longer_than_transfers_last() {
    needs_lab!();
    let cluster = Cluster::main();
    let fleet = Fleet::start_server(Muster::new());
    let coordinator = fleet.admin.start("coordinator --keep-transfers 20s");
    let _coordinator = coordinator.wait_for_log("ready");
    let (agent, _machine) = fleet.cluster_agent(&cluster, "a");
    let user = fleet.user();
    user.write("late.yaml", &config_map("applied-late", "x"));
    eventually("the agent is online", || {
        user.run("agents").stdout.contains(" online ")
    });

    agent.send(Signal::STOP);
    let submitted = user.run("apply -f late.yaml --cluster a --detach -o json");
    let job = submitted.exits(0).job();
    std::thread::sleep(std::time::Duration::from_secs(25));
    agent.send(Signal::CONT);

    user.run(&format!("watch {job}")).exits(0);
    cluster.kubectl("get configmap applied-late");
}
